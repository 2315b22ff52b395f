"""The values in rules that depend on other assets: `cs_rank`, `cs_mean`, and a release's place for its quantiles."""

from dataclasses import dataclass

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.events import AssetRules, CompiledRule
from event_panel.dataset.events.expressions import Node
from event_panel.dataset.events.firing import earlier_places
from event_panel.dataset.events.functions import QUANTILES, SINCE
from event_panel.dataset.events.operators import tied
from event_panel.dataset.events.rules import in_order
from event_panel.dataset.inputs import Inputs

# An asset's columns: the session or instant, the value, whether it is a member then, and any attribute.
Observations = tuple[Array, ...]


@dataclass(frozen=True)
class CrossSections:
    values: Array  # all series, end to end
    places: dict[str, dict[str, list[int]]]  # by asset and a node's text, where its series starts and stops

    def of(self, asset: str) -> dict[str, Array]:
        """By a node's text, its value at each of the asset's bars or, for quantiles, at each of its releases."""
        return {text: self.values[start:stop] for text, (start, stop) in self.places.get(asset, {}).items()}


def cross_sections(inputs: Inputs) -> CrossSections:
    shared: dict[str, dict[str, Array]] = {asset: {} for asset in inputs.histories}
    for nodes in _passes(inputs.rules):
        observed: dict[Node, list[Observations]] = {node: [] for node in nodes}
        for asset, own in shared.items():
            applied = inputs.rules_on(inputs.bars(asset), own)
            for node, rule in nodes.items():
                observed[node].append(_observations(applied, node, rule))
        for node, pieces in observed.items():
            values = _across(node, nodes[node], *map(np.concatenate, zip(*pieces, strict=True)))
            borders = np.cumsum([len(piece[0]) for piece in pieces])[:-1]
            for own, series in zip(shared.values(), np.split(values, borders), strict=True):
                own[node.text] = series
    places: dict[str, dict[str, list[int]]] = {}
    stop = 0
    for asset, own in shared.items():
        for text, series in own.items():
            places.setdefault(asset, {})[text] = [stop, stop := stop + len(series)]
    return CrossSections(np.concatenate([[], *(each for own in shared.values() for each in own.values())]), places)


def _passes(rules: tuple[CompiledRule, ...]) -> list[dict[Node, CompiledRule]]:
    """Group the nodes into passes over the assets, so that each needs only earlier passes. Each has its rule."""
    passes: dict[int, dict[Node, CompiledRule]] = {}
    needed: dict[str, int] = {}  # by rule, the passes before its events are known

    def depth(node: Node, rule: CompiledRule) -> int:
        if node.context == SINCE:
            return needed[node.event.partition(".")[0]]
        below = max((depth(each, rule) for each in node.inputs), default=0)
        if not node.context:
            return below
        passes.setdefault(below, {})[node] = rule
        return below + 1

    for rule in in_order(rules):
        roots = filter(None, (*rule.inputs, rule.place or rule.value))
        needed[rule.name] = max((depth(root, rule) for root in roots), default=0)
    return [passes[number] for number in sorted(passes)]


def _observations(applied: AssetRules, node: Node, rule: CompiledRule) -> Observations:
    if node.context == QUANTILES:
        ((_, timeline),) = applied.timelines([rule.name])
        is_member = np.append(applied.bars.member, False)[applied.latest_bar(timeline.known_at)]
        return timeline.known_at, rule.passing_values(timeline), is_member
    values, *attribute = map(applied.at_closes, node.inputs)
    return applied.session, values, applied.bars.member, *attribute


def _across(node: Node, rule: CompiledRule, time: Array, values: Array, is_member: Array, *attribute: Array) -> Array:
    import pandas as pd

    if node.context == QUANTILES:
        return earlier_places(time, values, rule.spec.quantiles or 0, is_member)
    level = pd.factorize(attribute[0])[0] if attribute else np.zeros(len(time), int)
    group = pd.factorize(level * (time.max() + 1) + time)[0]
    counts = is_member & ~np.isnan(values) & (level >= 0)
    size = np.bincount(group, counts)
    if node.context == "cs_mean":
        return np.asarray(np.bincount(group, np.where(counts, values, 0)) / np.where(size > 0, size, np.nan))[group]
    places = pd.Series(np.where(counts, tied(values), np.nan)).groupby(group).rank().to_numpy()
    return np.asarray(places / np.where(size > 1, size, np.nan)[group])
