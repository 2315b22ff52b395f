"""A study's validated data and rules. The bars are loaded when they are asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.series import Array, Bars, Calendar, StreamRows
from event_panel.dataset.events import AssetRules, CompiledRule, Vocabulary
from event_panel.dataset.events.expressions import ATTRIBUTES
from event_panel.sources import FactorTable, MacroTable, StreamTable


@dataclass(frozen=True)
class History:
    """The digest of an asset's bars, and what they span."""

    key: str
    first: str
    last: str
    days: int
    columns: list[str]

    @classmethod
    def of(cls, bars: Bars, key: str) -> Self:
        return cls(key, str(bars.date[0]), str(bars.date[-1]), len(bars.date), [*bars.columns])


@dataclass(frozen=True)
class PanelSummary:
    """What reading the price files gave."""

    histories: dict[str, dict[str, Any]]  # History's fields, by asset
    calendar: str  # its key in the store
    left_out: tuple[dict[str, Any], ...]  # asset, reason, count
    spells: tuple[dict[str, Any], ...]  # asset, start, end, delisting_return, has_prices


@dataclass(frozen=True)
class Inputs:
    """Validated data and rules. `replace` gives altered inputs, which the leak probes rely on."""

    panel: PanelSummary
    histories: Mapping[str, History]  # by asset, sorted
    bars_by_key: Mapping[str, Bars]
    calendar: Calendar
    streams: Mapping[str, StreamTable]
    announced: MacroTable | None
    rules: tuple[CompiledRule, ...]
    macro_rules: tuple[CompiledRule, ...]
    attributes: StreamTable | None
    vocabulary: Vocabulary
    frozen: str | None = None  # the last day that the study's lock has frozen
    factors: FactorTable | None = None

    @cached_property
    def first_day(self) -> np.datetime64:
        return np.datetime64(min(history.first for history in self.histories.values()))

    @cached_property
    def last_day(self) -> np.datetime64:
        return np.datetime64(max(history.last for history in self.histories.values()))

    @cached_property
    def last_known(self) -> np.datetime64:
        """The last close. Whatever became known later is not yet part of the study."""
        return self.calendar.close_of(self.last_day)

    @cached_property
    def macro_through(self) -> np.datetime64 | None:
        """The last day that all the macro calendars cover. None without a calendar, or if none states an end."""
        covered = self.announced and self.announced.covers_through
        return np.datetime64(covered, "D") if covered else None

    @cached_property
    def span_key(self) -> str:
        """A digest of the calendar and the last day, which all assets share."""
        return digest(self.calendar, self.last_day)

    def bars(self, asset: str) -> Bars:
        return self.bars_by_key[self.histories[asset].key]

    @cached_property
    def tables(self) -> dict[str, StreamTable]:
        """The streams, and among them the attributes."""
        return dict(self.streams) | ({ATTRIBUTES: self.attributes} if self.attributes else {})

    def stream_rows(self, asset: str | None, names: Iterable[str] | None = None) -> dict[str, StreamRows]:
        """Of the named `tables`, or of all."""
        return {name: self.tables[name].rows_for(asset) for name in (self.tables if names is None else names)}

    def rules_on(self, bars: Bars, shared: Mapping[str, Array]) -> AssetRules:
        return AssetRules(self.rules, bars, self.calendar, self.stream_rows(bars.asset), shared)

    def with_bars(self, panel: Iterable[Bars]) -> Self:
        """Return these inputs with other bars in the place of all of theirs. They are held in memory."""
        by_key = {digest(bars): bars for bars in sorted(panel, key=lambda bars: bars.asset) if len(bars.date)}
        histories = {bars.asset: History.of(bars, key) for key, bars in by_key.items()}
        return replace(self, histories=histories, bars_by_key=by_key)

    def of_ticker(self, ticker: str) -> "TickerInputs":
        streams = self.stream_rows(ticker)
        return TickerInputs(self.bars(ticker), streams, self.calendar, self.rules, self.last_day, self.last_known)

    def content(self, ticker: str | None) -> Any:
        """Return what tells these inputs from others: all of them, or what `of_ticker` gives."""
        if ticker is not None:
            return self.span_key, self.histories[ticker].key, self.stream_rows(ticker)
        rules = [(rule.name, rule.spec) for rule in (*self.rules, *self.macro_rules)]
        return self.span_key, self.histories, self.panel, self.tables, self.announced, self.factors, rules


@dataclass(frozen=True)
class TickerInputs:
    """One ticker's share of the inputs. It is sent to the worker that builds the ticker."""

    bars: Bars
    streams: dict[str, StreamRows]
    calendar: Calendar
    rules: tuple[CompiledRule, ...]
    last_day: np.datetime64
    last_known: np.datetime64
