"""Ordered pairs: what B adds soon after A, beyond the separate effects of the two.

Pairs are chosen on the earlier returns, and tested on the later. Both use the return less the market's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import (
    LEAST_SPELLS,
    Estimate,
    Test,
    asset_estimate,
    count_spells,
    nothing,
    open_events,
    tested,
)
from event_panel.inference.effects.models import Model
from event_panel.inference.effects.occurrences import Occurrences
from event_panel.recipe import Effects

SHORTLIST, MOST_PAIRS = 40, 10


class Pair(NamedTuple):
    first: Occurrences
    second: Occurrences
    earlier: dict[int, Test]  # by horizon, what it added in the returns on which it was chosen


def lags(first: Occurrences, rows: int, within: int) -> Array:
    """For each row of the returns, the sessions since the last of these events before it, up to `within`, or else 0."""
    lag, seen = np.zeros(rows, np.int16), np.sort(first.seen[first.seen > 0])
    for distance in range(within, 0, -1):
        lag[seen + distance] = distance
    return lag


class Period:
    """The assets' abnormal returns on the days from `start` to before `stop`, each less the asset's mean over them."""

    def __init__(self, model: Model, spec: Effects, start: int, stop: int) -> None:
        returns, self.within = model.returns, spec.within
        day = returns.day[: returns.starts[-2]]
        self.rows = rows = np.flatnonzero((day >= start) & (day < stop + max(spec.horizons)))  # with room for windows
        self.day, self.days, self.all_rows = day[rows], returns.days, len(returns.day)
        is_held = returns.is_member if spec.members_only else returns.is_listed
        self.counts = (is_held & returns.is_known & model.is_known)[rows] & (self.day < stop)
        self.starts = np.unique(np.searchsorted(rows, returns.starts[:-1]))[:-1]  # of the assets that have any
        self.sizes = np.diff(self.starts, append=len(rows))
        self.totals = np.add.reduceat(self.counts * 1.0, self.starts).clip(1)
        self.abnormal = self._less_means((returns.corrected - model.by_row(model.market.corrected[0]))[rows])

    def _less_means(self, values: Array) -> Array:
        means = np.add.reduceat(values * self.counts, self.starts) / self.totals
        return np.asarray((values - np.repeat(means, self.sizes)) * self.counts)

    def lags(self, events: Occurrences) -> Array:
        return lags(events, self.all_rows, self.within)[self.rows].astype(np.intp)

    def places(self, events: Occurrences) -> Array:
        """Where the events that count lie among the period's rows."""
        seen = np.sort(events.seen)
        places = np.searchsorted(self.rows, seen).clip(max=len(self.rows) - 1)
        return places[(self.rows[places] == seen) & self.counts[places]]

    def ahead(self, horizon: int) -> Array:
        """The abnormal return over the sessions after each row."""
        return np.roll(bn.move_sum(self.abnormal, min(horizon, len(self.rows)), min_count=1), -horizon)

    def _doubling(self, opened: Array, longest: int) -> Array:
        """On the rows that count, how many windows of 1, 2, 4, ... sessions are open, given how many open on each."""
        steps, running = np.empty((longest.bit_length(), *opened.shape)), opened.astype(np.int32)
        for at, step in enumerate(steps):
            np.multiply(running, self.counts, out=step)
            running[:, 2**at :] += running[:, : -(2**at)]
        return steps.reshape(-1, len(self.rows))

    def added(self, first: Occurrences, second: Occurrences, horizons: Sequence[int]) -> Iterator[Estimate]:
        """What B adds after A at each horizon, by a regression of daily returns on counts of open windows.

        The windows of the horizon's length are those of B after A; of every B; of every day after A; and of the Bs that
        are expected on those days at their distance from A. Windows of 1, 2, 4, ... sessions after every A and every B
        take up the shape of each one's own effect.
        """
        lag, places = self.lags(first) * self.counts, self.places(second)
        rate = np.bincount(lag[places], minlength=self.within + 1) / np.bincount(lag, None, self.within + 1).clip(1)
        every, is_after = np.bincount(places, minlength=len(lag)), lag > 0
        opened = np.roll(np.array([every * is_after, every, is_after, rate[lag] * is_after]), 1, axis=1)
        paired = is_after[places]
        openings = [np.bincount(self.day[places[own]], minlength=self.days) for own in (paired, ~paired)]
        alone = np.array([np.roll(np.bincount(self.places(first), minlength=len(lag)), 1), opened[1]])
        steps = self._doubling(alone[first is second :], max(horizons) + self.within)
        step_sums, step_gram = np.add.reduceat(steps, self.starts, axis=1), steps @ steps.T
        for horizon in horizons:
            design = bn.move_sum(opened, min(horizon, len(lag)), min_count=1)
            design *= self.counts
            sums, across = np.vstack([np.add.reduceat(design, self.starts, axis=1), step_sums]), design @ steps.T
            gram = np.block([[design @ design.T, across], [across.T, step_gram]]) - sums / self.totals @ sums.T
            slopes = np.append(1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], 1e-10)[0])
            weight = self._less_means(slopes[: len(design)] @ design + slopes[len(design) :] @ steps)
            if (size := weight @ weight) <= 1e-6 * gram[0, 0]:  # B never comes without A, or A never without B
                yield nothing(self.days)
                continue
            shares, clock = (np.bincount(self.day, weight * each, self.days) / size for each in (self.abnormal, weight))
            mean, spells = shares.sum(), min(count_spells(opening, horizon) for opening in openings)
            yield Estimate(horizon * mean, horizon * (shares - mean * clock), clock, spells, is_difference=True)


def candidates(period: Period, types: Sequence[Occurrences], horizons: Sequence[int], alpha: float) -> list[Pair]:
    """The pairs that add most clearly in a period, the clearest first.

    This needs only a rough measure: each B's return, less that of all days at the same distance from A.
    """
    ahead, places = np.array(list(map(period.ahead, horizons))) * period.counts, list(map(period.places, types))
    summed, shortlist = [ahead[:, own] for own in places], list[tuple[float, int, int, Array, Array]]()
    for first, events in enumerate(types):
        lag = period.lags(events)
        usual = np.array([np.bincount(lag, each) for each in ahead]) / np.bincount(lag, period.counts).clip(1)
        for second, own in enumerate(places):
            is_after = lag[own] > 0
            if LEAST_SPELLS <= (after := is_after.sum()) <= len(own) - LEAST_SPELLS:
                excess = summed[second] - usual[:, lag[own]]
                gaps = np.abs(excess @ (is_after - after / len(own))) / excess.std(axis=1).clip(1e-12)
                score = gaps.max() / np.sqrt(after * (1 - after / len(own)))  # as if events were independent
                shortlist.append((score, first, second, is_after, excess))
        shortlist = sorted(shortlist, key=lambda each: -each[0])[:SHORTLIST]
    pairs = []
    for _, first, second, is_after, excess in shortlist:
        day, tests = period.day[places[second]], {}
        for horizon, returns in zip(horizons, excess, strict=True):
            after, alone = (_mean(day[own], returns[own], horizon, period.days) for own in (is_after, ~is_after))
            tests[horizon] = tested(after.less(alone), alpha)
        pairs.append(Pair(types[first], types[second], tests))
    return sorted((pair for pair in pairs if _least_p(pair) <= alpha), key=_least_p)[:MOST_PAIRS]


def _mean(day: Array, returns: Array, horizon: int, days: int) -> Estimate:
    """The mean of some events' returns, each spread evenly over its window."""
    sums = open_events(np.bincount(day, returns, days), horizon) / horizon
    return asset_estimate(sums, np.bincount(day, minlength=days), horizon)


def _least_p(pair: Pair) -> float:
    return float(np.nanmin([1, *(each.p_value for each in pair.earlier.values())]))
