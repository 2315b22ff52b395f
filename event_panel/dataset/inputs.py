"""A study's validated data and rules. The bars stay in the store until they are asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.core.series import Array, Bars, Calendar, StreamRows
from event_panel.core.store import Store
from event_panel.dataset.events import AssetRules, CompiledRule, Vocabulary
from event_panel.dataset.events.expressions import ATTRIBUTES
from event_panel.sources import MacroTable, StreamTable


@dataclass(frozen=True)
class History:
    """Where an asset's bars are in the store, and what they span."""

    key: str  # the digest of the bars
    first: str
    last: str
    days: int
    columns: list[str]

    @classmethod
    def keep(cls, bars: Bars, store: Store) -> Self:
        return cls(store.put(None, bars), str(bars.date[0]), str(bars.date[-1]), len(bars.date), [*bars.columns])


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

    store: Store
    panel: PanelSummary
    histories: Mapping[str, History]  # by asset, sorted
    calendar: Calendar
    streams: Mapping[str, StreamTable]
    announced: MacroTable | None
    rules: tuple[CompiledRule, ...]
    macro_rules: tuple[CompiledRule, ...]
    read_again: Callable[[], object]
    attributes: StreamTable | None
    vocabulary: Vocabulary
    frozen: str | None = None  # the last day that the study's lock has frozen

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
        key = self.histories[asset].key
        if (bars := self.store.get(Bars, key)) is None:
            self.read_again()
            if (bars := self.store.get(Bars, key)) is None:
                raise Refusal(f"the prices of {asset!r} changed while they were in use. Run again")
        return bars

    @cached_property
    def tables(self) -> dict[str, StreamTable]:
        """The streams, and among them the attributes."""
        return dict(self.streams) | ({ATTRIBUTES: self.attributes} if self.attributes else {})

    def stream_rows(self, asset: str | None, names: Iterable[str] | None = None) -> dict[str, StreamRows]:
        """Of the named `tables`, or of all."""
        return {name: self.tables[name].rows_for(asset) for name in (self.tables if names is None else names)}

    def rules_on(self, bars: Bars, shared: Mapping[str, Array]) -> AssetRules:
        return AssetRules(self.rules, bars, self.calendar, self.stream_rows(bars.asset), shared)

    def with_bars(self, panel: Iterable[Bars], store: Store | None = None) -> Self:
        """These inputs with other bars: in place of all of them if `store` is given, or else of their assets'."""
        histories = {} if store else dict(self.histories)
        histories |= {bars.asset: History.keep(bars, store or self.store) for bars in panel if len(bars.date)}
        return replace(self, store=store or self.store, histories=dict(sorted(histories.items())))
