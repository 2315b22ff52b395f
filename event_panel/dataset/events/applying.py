"""Applies compiled rules to one asset, or to the market."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array, Bars, Calendar, StreamRows
from event_panel.dataset.events.expressions import Node
from event_panel.dataset.events.functions import QUANTILES, SINCE
from event_panel.dataset.events.rules import CompiledRule
from event_panel.dataset.events.timeline import Context, Sources, Timeline
from event_panel.dataset.sequences import Events, ordered_events
from event_panel.sources.periods import PERIOD


class AssetRules:
    """The rules on one asset's data. `shared` has, by a node's text, its values from the cross-section."""

    def __init__(
        self,
        rules: Sequence[CompiledRule],
        bars: Bars,
        calendar: Calendar,
        streams: Mapping[str, StreamRows],
        shared: Mapping[str, Array],
    ) -> None:
        self.rules, self.bars, self.calendar = {rule.name: rule for rule in rules}, bars, calendar
        self.streams, self.shared, self.session = streams, shared, calendar.index(bars.date)
        self.prices = StreamRows(calendar.close[self.session], bars.columns)
        self._counted_from: dict[str, Array] = {}

    def events(self, names: Iterable[str] | None = None) -> Events:
        """Those of the named rules, or of all."""
        return _events(self.timelines(names), macro=False)

    def timelines(self, names: Iterable[str] | None = None) -> Iterator[tuple[CompiledRule, Timeline]]:
        """Each rule with what it is evaluated on: its stream's rows, or every unbroken stretch of bars."""
        rules = [self.rules[name] for name in (self.rules if names is None else names)]
        for timeline in self._stretches():
            yield from ((rule, timeline) for rule in rules if rule.spec.release is None)
        yield from _releases(rules, _sources(self.streams, self.prices), self._in_context)

    def at_closes(self, node: Node) -> Array:
        """One value a bar."""
        return np.concatenate([timeline.series(node) for timeline in self._stretches()])

    def latest_bar(self, instants: Array) -> Array:
        """The row of the last bar that is known at each instant, or -1."""
        return np.searchsorted(self.prices.known_at, instants, "right") - 1

    def _stretches(self) -> Iterator[Timeline]:
        for own in map(self.prices.take, self.bars.stretches(self.session)):
            yield Timeline(own.known_at, _sources(self.streams, own), own, self._in_context)

    def _in_context(self, node: Node, instants: Array) -> Array:
        if node.context == SINCE:
            return self._since(node.event, instants)
        if node.context == QUANTILES:
            return self.shared[node.text]
        return np.append(self.shared[node.text], np.nan)[self.latest_bar(instants)]

    def _since(self, event: str, instants: Array) -> Array:
        """Sessions since the last such event known by each instant. Both count from the close at or after them."""
        if event not in self._counted_from:
            self._counted_from[event] = self.events([event.partition(".")[0]]).named([event]).known_at
        known_at, close = self._counted_from[event], self.calendar.close
        sessions = np.append(np.nan, np.searchsorted(close, known_at))
        return np.asarray(np.searchsorted(close, instants) - sessions[np.searchsorted(known_at, instants, "right")])


def market_timelines(
    rules: Sequence[CompiledRule], streams: Mapping[str, StreamRows]
) -> Iterator[tuple[CompiledRule, Timeline]]:
    """A macro rule is evaluated whenever one of its streams has a row."""
    sources = _sources(streams)
    for rule in rules:
        if rule.spec.release is None:
            instants = np.unique(np.concatenate([streams[name].known_at for name in rule.streams]))
            yield rule, Timeline(instants, sources)
    yield from _releases(rules, sources)


def _sources(streams: Mapping[str, StreamRows], bars: StreamRows | None = None) -> Sources:
    sources: dict[str | None, StreamRows] = {} if bars is None else {None: bars}
    sources.update(streams.items())
    return sources


def _releases(
    rules: Sequence[CompiledRule], sources: Sources, context: Context | None = None
) -> Iterator[tuple[CompiledRule, Timeline]]:
    for rule in rules:
        if rule.spec.release is not None:
            rows = sources[rule.spec.release]
            if PERIOD in rows.columns:  # a release is one event, about the latest period. Revising an older one is none
                rows = rows.take(_latest_periods(rows))
            yield rule, Timeline(rows.known_at, {**sources, rule.spec.release: rows}, rows, context)


def _latest_periods(rows: StreamRows) -> Array:
    """Whether each row is for the latest period that is known at its instant."""
    last = np.searchsorted(rows.known_at, rows.known_at, "right") - 1
    return np.asarray(rows.columns[PERIOD] == np.maximum.accumulate(rows.columns[PERIOD])[last])


def passing_rows(rule: CompiledRule, stream: str, rows: StreamRows) -> Array:
    """Whether a `when` rule's condition is true, at each of a stream's instants at which it is known."""
    passes = Timeline(np.unique(rows.known_at), {stream: rows}).series(rule.inputs[0])
    return np.abs(passes[~np.isnan(passes)]) > 0


def market_events(rules: Sequence[CompiledRule], streams: Mapping[str, StreamRows]) -> Events:
    return _events(market_timelines(rules, streams), macro=True)


def _events(timelines: Iterator[tuple[CompiledRule, Timeline]], macro: bool) -> Events:
    names: list[str] = []
    known_at: list[Array] = [np.empty(0, "datetime64[us]")]
    values: list[Array] = [np.empty(0)]
    for rule, timeline in timelines:
        try:
            for state, rows in rule.firings(timeline).items():
                if len(rows):
                    names.append(rule.name if state is None else f"{rule.name}.{state}")
                    known_at.append(timeline.known_at[rows])
                    values.append(timeline.series(rule.value)[rows] if rule.value else np.full(len(rows), np.nan))
        except Refusal as refusal:
            raise Refusal(Fault(str(refusal), key=rule.key)) from None
    code = np.repeat(np.arange(len(names)), [len(each) for each in values[1:]]) if names else np.empty(0, int)
    return ordered_events(names, code, np.concatenate(known_at), np.concatenate(values), np.full(len(code), macro))
