"""Ordered pairs: what B adds soon after A, beyond the separate effects of the two.

Pairs are chosen on the earlier returns, and tested on the later. Both use the return less the market's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import LEAST_SPELLS, Estimate, Test, count_spells, nothing, tested
from event_panel.inference.effects.models import Model
from event_panel.inference.effects.occurrences import Occurrences
from event_panel.recipe import Effects

SHORTLIST, MOST_PAIRS = 20, 10


class Pair(NamedTuple):
    first: Occurrences
    second: Occurrences
    earlier: dict[int, Test]  # by horizon, what it added in the returns on which it was chosen


def lags(first: Array, rows: Array, within: int) -> Array:
    """For each row, the sessions since the last of the rows `first` before it. 0 if that is more than `within`."""
    first = np.sort(first)
    latest = np.append(0, first)[np.searchsorted(first, rows)]
    return np.where((latest > 0) & (rows - latest <= within), rows - latest, 0)


class Period:
    """The assets' abnormal returns on the days from `start` to before `stop`, each less the asset's mean over them."""

    def __init__(self, model: Model, spec: Effects, start: int, stop: int) -> None:
        returns, self.within = model.returns, spec.within
        day = returns.day[: returns.starts[-2]]
        self.rows = rows = np.flatnonzero((day >= start) & (day < stop + max(spec.horizons)))  # with room for windows
        self.day, self.days = day[rows], returns.days
        is_held = returns.is_member if spec.members_only else returns.is_listed
        self.counts = (is_held & returns.is_known & model.is_known)[rows] & (self.day < stop)
        _, self.starts, self.sizes = np.unique(np.searchsorted(returns.starts, rows, "right"), True, False, True)
        self.totals = np.add.reduceat(self.counts * 1.0, self.starts).clip(1)
        self.abnormal = self._less_means((returns.corrected - model.by_row(model.market.corrected[0]))[rows])

    def _less_means(self, values: Array) -> Array:
        means = np.add.reduceat(values * self.counts, self.starts) / self.totals
        return np.asarray((values - np.repeat(means, self.sizes)) * self.counts)

    def places(self, events: Occurrences) -> Array:
        """Where the events that count lie among the period's rows."""
        places = np.searchsorted(self.rows, events.seen).clip(max=len(self.rows) - 1)
        return places[(self.rows[places] == events.seen) & self.counts[places]]

    def ahead(self, horizon: int) -> Array:
        """The abnormal return over the sessions after each row."""
        return np.roll(bn.move_sum(self.abnormal, min(horizon, len(self.rows)), min_count=1), -horizon)

    def added(self, first: Occurrences, second: Occurrences, horizons: Sequence[int]) -> Iterator[Estimate]:
        """What B adds after A at each horizon, by a regression of daily returns on counts of open windows.

        The counts are of B after A; of every B; of every day after A; and of the Bs that are expected on those days at
        their distance from A. The last two take up A's own effect, whatever its shape.
        """
        lag, places = lags(first.seen, self.rows, self.within) * self.counts, self.places(second)
        rate = np.bincount(lag[places], minlength=self.within + 1) / np.bincount(lag, None, self.within + 1).clip(1)
        every, is_after = np.bincount(places, minlength=len(lag)), lag > 0
        opened = np.roll(np.array([every * is_after, every, is_after, rate[lag] * is_after]), 1, axis=1)
        paired = is_after[places]
        openings = [np.bincount(self.day[places[own]], minlength=self.days) for own in (paired, ~paired)]
        for horizon in horizons:
            design = bn.move_sum(opened, min(horizon, len(lag)), min_count=1)
            design *= self.counts
            sums = np.add.reduceat(design, self.starts, axis=1)
            gram = design @ design.T - sums / self.totals @ sums.T
            weight = self._less_means(np.append(1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], 1e-10)[0]) @ design)
            if (size := weight @ weight) <= 1e-6 * gram[0, 0]:  # B never comes without A, or A never without B
                yield nothing(self.days)
                continue
            shares, clock = (np.bincount(self.day, weight * each, self.days) / size for each in (self.abnormal, weight))
            mean, spells = shares.sum(), min(count_spells(opening, horizon) for opening in openings)
            yield Estimate(horizon * mean, horizon * (shares - mean * clock), clock, spells, is_difference=True)


def candidates(period: Period, types: Sequence[Occurrences], horizons: Sequence[int], alpha: float) -> list[Pair]:
    """The pairs that add most clearly in a period, the clearest first."""
    pairs = []
    for _, first, second in sorted(_rough_scores(period, types, horizons), reverse=True)[:SHORTLIST]:
        tests = [tested(each, alpha) for each in period.added(types[first], types[second], horizons)]
        pairs.append(Pair(types[first], types[second], dict(zip(horizons, tests, strict=True))))
    return sorted((pair for pair in pairs if _least_p(pair) <= alpha), key=_least_p)[:MOST_PAIRS]


def _least_p(pair: Pair) -> float:
    return float(np.nanmin([1, *(each.p_value for each in pair.earlier.values())]))


def _rough_scores(
    period: Period, types: Sequence[Occurrences], horizons: Sequence[int]
) -> Iterator[tuple[float, int, int]]:
    """For each pair of types, its largest t statistic as if events were independent. That only draws up a shortlist."""
    ahead, places = np.array(list(map(period.ahead, horizons))) * period.counts, list(map(period.places, types))
    summed = [ahead[:, own] for own in places]
    for first, events in enumerate(types):
        lag = lags(events.seen, period.rows, period.within)
        usual = np.array([np.bincount(lag, each) for each in ahead]) / np.bincount(lag, period.counts).clip(1)
        for second, own in enumerate(places):
            is_after = lag[own] > 0
            if LEAST_SPELLS <= (after := is_after.sum()) <= len(own) - LEAST_SPELLS:
                excess = summed[second] - usual[:, lag[own]]
                gaps = np.abs(excess @ (is_after - after / len(own))) / excess.std(axis=1).clip(1e-12)
                yield float(gaps.max() / np.sqrt(after * (1 - after / len(own)))), first, second
