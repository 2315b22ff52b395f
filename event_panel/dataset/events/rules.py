"""The recipe's rules, checked against the data's columns and against each other."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Array
from event_panel.core.text import matching
from event_panel.dataset.events import firing
from event_panel.dataset.events.expressions import ATTRIBUTES, Node, Type, condition, parse
from event_panel.dataset.events.functions import ACROSS_ASSETS, QUANTILES
from event_panel.dataset.events.timeline import Timeline
from event_panel.recipe import Rule
from event_panel.sources.cells.headers import column_key

MAX_CHAIN = 20  # rules that each count from the next


@dataclass(frozen=True)
class Vocabulary:
    """The columns that rules may name."""

    prices: Collection[str]
    streams: Mapping[str, Mapping[str, Type] | None]  # None for a stream that could not be read
    market_wide: Collection[str] = ()  # of the streams
    attributes: Mapping[str, Type] | None = field(default_factory=dict)
    would_back_fill: bool = False  # whether a rule that read an attribute would put today's values into the past

    def is_attribute(self, name: str) -> bool:
        return name not in self.prices and (self.attributes is None or column_key(name) in self.attributes)

    def column(self, stream: str | None, name: str) -> Node:
        if (stream is None and self.is_attribute(name)) or (stream == "attributes" and stream not in self.streams):
            return self._attribute(name)
        if stream is None:
            if name not in self.prices:
                others = [f"{each}.{column}" for each, columns in self.streams.items() for column in columns or ()]
                raise Refusal(
                    f"there is no column {name!r}. {suggest(name, [*self.prices, *others, *(self.attributes or ())])}"
                )
            return Node(name, "number", column=(None, name))
        columns = self.stream(stream)
        if columns is None:
            raise Refusal()  # the stream's own faults are reported
        if (key := column_key(name)) not in columns:
            raise Refusal(f"the stream {stream!r} has no column {name!r}. {suggest(name, columns)}")
        return Node(f"{stream}.{key}", columns[key], column=(stream, key))

    def _attribute(self, name: str) -> Node:
        if self.attributes is None:
            raise Refusal()  # the file's own faults are reported
        if (key := column_key(name)) not in self.attributes:
            raise Refusal(f"there is no attribute {name!r}. {suggest(name, self.attributes)}")
        if self.would_back_fill:
            raise Refusal(
                f"the attribute {name} has rows without a start, so this rule would put what is known today into the"
                " past (6.2.1). Give each row a start or, if they never changed, set attributes.unchanging: true"
            )
        return Node(f"attributes.{key}", self.attributes[key], column=(ATTRIBUTES, key))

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
    place: Node | None = None  # of a release's value among the earlier rows of all assets, if it is binned so

    @property
    def name(self) -> str:
        return str(self.key[-1])

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for root in (*self.inputs, self.place or self.value) if root for node in root.walk()]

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
            "quantiles": self.spec.quantiles,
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
            case "release" if self.spec.edges and self.spec.names:
                return firing.in_bands(self.passing_values(timeline), self.spec.edges, self.spec.names)
            case "release" if count := self.spec.quantiles:
                return firing.in_bands(
                    self._places(timeline), [at / count for at in range(1, count)], self.spec.states or ()
                )
        return firing.is_true(*series) if series else {None: np.arange(len(timeline.known_at))}

    def passing_values(self, timeline: Timeline) -> Array:
        """A release's value in each row, unknown where the row does not pass its `when`."""
        assert self.value is not None
        passes = np.abs(timeline.series(self.inputs[0])) > 0 if self.inputs else True
        return np.where(passes, timeline.series(self.value), np.nan)

    def _places(self, timeline: Timeline) -> Array:
        if self.place:
            return timeline.series(self.place)
        return firing.earlier_places(timeline.known_at, self.passing_values(timeline), self.spec.quantiles or 0)


def rule_of(event: str, rules: Mapping[str, Rule]) -> str:
    """The name of the rule that gives an event, or the events of a pattern. Refuses if none does."""
    name = event.partition(".")[0]
    known = [*rules, *(f"{each}.{state}" for each, rule in rules.items() for state in rule.states or ())]
    if name not in rules or not (rules[name].states is None or matching([event], known)):
        raise Refusal(f"no rule in `events` gives the event {event!r}. {suggest(event, known)}")
    return name


def in_order(rules: Sequence[CompiledRule]) -> list[CompiledRule]:
    """Each rule after those whose events it counts from."""
    named, depth = {rule.name: rule for rule in rules}, dict[str, int]()
    needs = {rule.name: {node.event.partition(".")[0] for node in rule.nodes if node.event} for rule in rules}
    try:
        for name in TopologicalSorter(needs).static_order():
            depth[name] = 1 + max((depth[other] for other in needs[name]), default=0)
            if depth[name] > MAX_CHAIN:
                raise Refusal(Fault(f"ends a chain of over {MAX_CHAIN} since(). Shorten it", key=named[name].key))
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"depends on its own events: {' counts from '.join(circle)}. Count from a rule that does not"
        raise Refusal(Fault(message, key=named[circle[0]].key)) from None
    return [named[name] for name in depth]


def compile_rules(rules: Mapping[str, Rule], vocabulary: Vocabulary, key: Key) -> tuple[CompiledRule, ...]:
    faults = Faults()
    compiled = tuple(_compile(rules[name], vocabulary, (*key, name), faults) for name in sorted(rules))
    for rule in compiled:
        with _gathered(faults, rule.key):
            _check_contexts(rule, rules, is_macro=not vocabulary.prices)
    faults.refuse()
    in_order(compiled)
    return compiled


def _compile(spec: Rule, vocabulary: Vocabulary, key: Key, faults: Faults) -> CompiledRule:
    def resolve(stream: str | None, name: str) -> Node:
        # In a release's `when` and `value` a bare name is the stream's column, unless only the prices have it.
        columns = vocabulary.streams.get(spec.release or "") or ()
        is_released = column_key(name) in columns or not (name in vocabulary.prices or vocabulary.is_attribute(name))
        if stream is None and spec.release in vocabulary.streams and is_released:
            stream = spec.release
        return vocabulary.column(stream, name)

    inputs: list[Node] = []
    value = None
    with _gathered(faults, (*key, spec.kind)):
        if spec.release is not None:
            vocabulary.stream(spec.release)
        else:
            inputs = [parse(text, resolve) for text in spec.cross or [getattr(spec, spec.kind)]]
            _check_inputs(spec, inputs)
    with _gathered(faults, (*key, "when")):
        if spec.when is not None and spec.release in vocabulary.streams:
            inputs = [condition(parse(spec.when, resolve))]
    with _gathered(faults, (*key, "value")):
        if spec.value is not None and (spec.release is None or spec.release in vocabulary.streams):
            value = parse(spec.value, resolve)
            if value.type == "text":
                raise Refusal(f"{value.text} is text, and a value is a number. Use it in a state rule")
    place = None
    if spec.quantiles and value and spec.release not in vocabulary.market_wide:
        place = Node(f"quantiles({key[-1]!r})", "number", inputs=(value, *inputs), context=QUANTILES)
    return CompiledRule(key, spec, tuple(inputs), value, place)


def _check_contexts(rule: CompiledRule, rules: Mapping[str, Rule], is_macro: bool) -> None:
    for node in rule.nodes:
        if node.context and is_macro:
            raise Refusal(f"{node.text} is about an asset, and a macro rule has none. Move the rule to `events`")
        if node.event:
            rule_of(node.event, rules)
        released = (each.column[0] == rule.spec.release for each in node.walk() if each.column)
        if node.context in ACROSS_ASSETS and rule.spec.release and any(released):
            raise Refusal(
                f"{node.text} is taken at the last close, before this row was out. To compare a release with others,"
                " use quantiles"
            )


def _check_inputs(spec: Rule, inputs: list[Node]) -> None:
    if spec.kind == "when":
        condition(inputs[0])
    if (spec.cross or spec.edges) and any(node.type == "text" for node in inputs):
        raise Refusal("text cannot cross or have edges. Use it as a state without edges")
    if not any(node.column or node.event for root in inputs for node in root.walk()):
        raise Refusal("names no column, so it can never fire. Name a price or stream column")


@contextmanager
def _gathered(faults: Faults, key: Key) -> Iterator[None]:
    """Keeps the faults of a refusal in the block, as faults of this key of the recipe."""
    try:
        yield
    except Refusal as refusal:
        faults.extend(replace(fault, key=key) for fault in refusal.faults)
