"""The recipe's rules, checked against the data's columns and applied to one asset or to the market."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Array, Bars, Calendar, StreamRows
from event_panel.dataset.events import firing
from event_panel.dataset.events.expressions import Node, Type, condition, parse
from event_panel.dataset.events.timeline import Sources, Timeline
from event_panel.dataset.sequences import Events, ordered_events
from event_panel.recipe import Rule
from event_panel.sources.cells.headers import column_key
from event_panel.sources.streams import PERIOD


@dataclass(frozen=True)
class Vocabulary:
    """The columns that rules may name."""

    prices: Collection[str]
    streams: Mapping[str, Mapping[str, Type] | None]  # None for a stream that could not be read

    def column(self, stream: str | None, name: str) -> Node:
        if stream is None:
            if name not in self.prices:
                others = [f"{each}.{column}" for each, columns in self.streams.items() for column in columns or ()]
                raise Refusal(f"there is no column {name!r}. {suggest(name, [*self.prices, *others])}")
            return Node(name, "number", column=(None, name))
        columns = self.stream(stream)
        if columns is None:
            raise Refusal()  # the stream's own faults are reported
        if (key := column_key(name)) not in columns:
            raise Refusal(f"the stream {stream!r} has no column {name!r}. {suggest(name, columns)}")
        return Node(f"{stream}.{key}", columns[key], column=(stream, key))

    def stream(self, name: str) -> Mapping[str, Type] | None:
        if name not in self.streams:
            raise Refusal(f"there is no stream {name!r} that this rule may use. {suggest(name, self.streams)}")
        return self.streams[name]


@dataclass(frozen=True)
class CompiledRule:
    key: Key  # its place in the recipe
    spec: Rule
    inputs: tuple[Node, ...]  # the condition, the two series that cross, or the state; a release's `when`, if any
    value: Node | None

    @property
    def name(self) -> str:
        return str(self.key[-1])

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for root in (*self.inputs, self.value) if root for node in root.walk()]

    @cached_property
    def streams(self) -> list[str]:
        named = {node.column[0] for node in self.nodes if node.column} | {self.spec.release}
        return sorted(name for name in named if name is not None)

    @cached_property
    def latest(self) -> set[tuple[str | None, str]]:
        """The columns whose latest known value it reads: all but those of the stream that it is released by."""
        columns = {node.column for node in self.nodes if node.column}
        return {column for column in columns if column[0] is None or column[0] != self.spec.release}

    @cached_property
    def meaning(self) -> dict[str, object]:
        """All that decides the rule's events, whatever its spacing and brackets."""
        texts = [node.text for node in self.inputs]
        settings: dict[str, object] = {
            "release": self.spec.release,
            "when" if self.spec.release else self.spec.kind: texts,
            "value": self.value and self.value.text,
            "edges": self.spec.edges and list(self.spec.edges),
            "names": self.spec.names and list(self.spec.names),
            "code": sorted({node.identity for node in self.nodes if node.identity}),
        }
        return {name: setting for name, setting in settings.items() if setting}

    def firings(self, timeline: Timeline) -> firing.Firings:
        series = [timeline.series(node) for node in self.inputs]
        match self.spec.kind:
            case "when":
                return firing.turns_true(*series)
            case "cross":
                return firing.crossings(*series)
            case "state" if self.spec.edges and self.spec.names:
                return firing.band_changes(series[0], self.spec.edges, self.spec.names)
            case "state":
                return firing.state_changes(series[0], self.inputs[0].type == "condition")
        return firing.is_true(*series) if series else {None: np.arange(len(timeline.known_at))}


def compile_rules(rules: Mapping[str, Rule], vocabulary: Vocabulary, key: Key) -> tuple[CompiledRule, ...]:
    faults = Faults()
    compiled = tuple(_compile(rules[name], vocabulary, (*key, name), faults) for name in sorted(rules))
    faults.refuse()
    return compiled


def _compile(spec: Rule, vocabulary: Vocabulary, key: Key, faults: Faults) -> CompiledRule:
    def resolve(stream: str | None, name: str) -> Node:
        # In a release's `when` and `value` a bare name is the stream's column, unless only the prices have it.
        columns = vocabulary.streams.get(spec.release or "") or ()
        is_released = column_key(name) in columns or name not in vocabulary.prices
        if stream is None and spec.release in vocabulary.streams and is_released:
            stream = spec.release
        return vocabulary.column(stream, name)

    inputs: list[Node] = []
    value = None
    with faults.gather(), _at((*key, spec.kind)):
        if spec.release is not None:
            vocabulary.stream(spec.release)
        else:
            inputs = [parse(text, resolve) for text in spec.cross or [getattr(spec, spec.kind)]]
            _check_inputs(spec, inputs)
    with faults.gather(), _at((*key, "when")):
        if spec.when is not None and spec.release in vocabulary.streams:
            inputs = [condition(parse(spec.when, resolve))]
    with faults.gather(), _at((*key, "value")):
        if spec.value is not None and (spec.release is None or spec.release in vocabulary.streams):
            value = parse(spec.value, resolve)
            if value.type == "text":
                raise Refusal(f"{value.text} is text, and a value is a number. Use it in a state rule")
    return CompiledRule(key, spec, tuple(inputs), value)


def _check_inputs(spec: Rule, inputs: list[Node]) -> None:
    if spec.kind == "when":
        condition(inputs[0])
    if (spec.cross or spec.edges) and any(node.type == "text" for node in inputs):
        raise Refusal("text cannot cross or have edges. Use it as a state without edges")
    if not any(node.column for root in inputs for node in root.walk()):
        raise Refusal("names no column, so it can never fire. Name a price or stream column")


@contextmanager
def _at(key: Key) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(*(replace(fault, key=key) for fault in refusal.faults)) from None


def asset_timelines(
    rules: Sequence[CompiledRule], bars: Bars, calendar: Calendar, streams: Mapping[str, StreamRows]
) -> Iterator[tuple[CompiledRule, Timeline]]:
    """Each rule with what it is evaluated on: its stream's rows, or every unbroken stretch of bars."""
    session = calendar.index(bars.date)
    prices = StreamRows(calendar.close[session], bars.columns)
    for stretch in bars.stretches(session):
        own = prices.take(stretch)
        timeline = Timeline(own.known_at, _sources(streams, own), own)
        yield from ((rule, timeline) for rule in rules if rule.spec.release is None)
    yield from _releases(rules, _sources(streams, prices))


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


def _releases(rules: Sequence[CompiledRule], sources: Sources) -> Iterator[tuple[CompiledRule, Timeline]]:
    for rule in rules:
        if rule.spec.release is not None:
            rows = sources[rule.spec.release]
            if PERIOD in rows.columns:  # a release of several periods is one event, about the latest
                rows = rows.take(_latest_periods(rows))
            yield rule, Timeline(rows.known_at, {**sources, rule.spec.release: rows}, rows)


def _latest_periods(rows: StreamRows) -> Array:
    """Whether each row is for the latest period of its instant."""
    last = np.searchsorted(rows.known_at, rows.known_at, "right") - 1
    return np.asarray(rows.columns[PERIOD] == rows.columns[PERIOD][last])


def passing_rows(rule: CompiledRule, stream: str, rows: StreamRows) -> Array:
    """For each instant at which a stream settles a `when` rule's condition, whether it is true."""
    passes = Timeline(np.unique(rows.known_at), {stream: rows}).series(rule.inputs[0])
    return np.abs(passes[~np.isnan(passes)]) > 0


def asset_events(
    rules: Sequence[CompiledRule], bars: Bars, calendar: Calendar, streams: Mapping[str, StreamRows]
) -> Events:
    return _events(asset_timelines(rules, bars, calendar, streams), macro=False)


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
