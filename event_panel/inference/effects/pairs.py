"""Ordered pairs: B after A against B alone. They are chosen on the earlier returns, and tested on the later."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.returns import Returns
from event_panel.inference.effects.calendar_time import LEAST_SPELLS, event_windows, tested
from event_panel.inference.effects.occurrences import Occurrences
from event_panel.inference.mean_test import MeanTest
from event_panel.recipe import Effects

SHORTLIST, MOST_PAIRS = 40, 10


class Pair(NamedTuple):
    first: Occurrences
    second: Occurrences
    earlier: dict[int, MeanTest]  # by horizon, the difference for which it was chosen


def follows(first: Array, second: Array, within: int) -> Array:
    """Whether each of the second rows comes 1 to `within` sessions after one of the first, which rise."""
    latest = np.append(0, first)[np.searchsorted(first, second)]
    return np.asarray((latest > 0) & (second - latest <= within))


def candidates(returns: Returns, types: Sequence[Occurrences], spec: Effects, split: int, alpha: float) -> list[Pair]:
    """The pairs that differ most clearly in event windows that end before the day `split`, the clearest first."""
    scores = sorted(_rough_scores(returns, types, spec, split), reverse=True)[:SHORTLIST]
    pairs = []
    for _, first, second in scores:
        earlier = {}
        for horizon in spec.horizons:
            rows = types[second].rows[_ends_before(returns, types[second].rows, horizon, split)]
            is_after = follows(np.sort(types[first].rows), rows, spec.within)
            after, alone = (event_windows(returns, rows[own], horizon).estimate() for own in (is_after, ~is_after))
            earlier[horizon] = tested(after.less(alone), alpha)
        pairs.append(Pair(types[first], types[second], earlier))
    return sorted((pair for pair in pairs if _least_p(pair) <= alpha), key=_least_p)[:MOST_PAIRS]


def _least_p(pair: Pair) -> float:
    return float(np.nanmin([1, *(each.p_value for each in pair.earlier.values())]))


def _ends_before(returns: Returns, rows: Array, horizon: int, split: int) -> Array:
    return np.asarray(returns.is_whole(rows, horizon) & (returns.day[rows] + horizon < split))


def _rough_scores(
    returns: Returns, types: Sequence[Occurrences], spec: Effects, split: int
) -> Iterator[tuple[float, int, int]]:
    """For each pair of types, its largest t statistic as if events were independent. That only draws up a shortlist."""
    rising = [np.sort(each.rows) for each in types]
    for second, all_rows in enumerate(rising):
        rows = all_rows[returns.can_start[all_rows] & (returns.day[all_rows] < split)]
        is_after = np.array([follows(first, rows, spec.within) for first in rising])
        best = np.zeros(len(types))
        for horizon in spec.horizons:
            counts = _ends_before(returns, rows, horizon, split)
            summed, chosen = returns.summed(rows[counts], horizon)[1], is_after[:, counts]
            after, total = chosen.sum(axis=1), len(summed)
            enough = (after >= LEAST_SPELLS) & (total - after >= LEAST_SPELLS)
            if enough.any() and (spread := summed.std()) > 0:
                gap = chosen[enough] @ (summed - summed.mean())
                score = np.abs(gap) / spread / np.sqrt(after[enough] * (1 - after[enough] / total))
                best[enough] = np.maximum(best[enough], score)
        yield from ((float(best[first]), int(first), second) for first in np.flatnonzero(best))
