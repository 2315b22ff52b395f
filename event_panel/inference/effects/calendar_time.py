"""The calendar-time test: sum the abnormal returns of all open events for each day, and take that series' variance.

The standard error is a HAC one (equal-weighted cosine) on a rescaled time axis, the clock. It advances with the number
of open events, so days without any take no time, and a busy month counts for as much as it weighs in the mean.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.returns import BEFORE, Returns
from event_panel.inference.mean_test import MeanTest

SPELL = 20  # sessions, or the window's length if that is longer
LEAST_SPELLS = 10
TICKS = 1024  # of the clock
BLOCK = 2**16  # returns that are gathered at a time


@dataclass(frozen=True)
class Estimate:
    """A mean abnormal return, with the daily series from which its standard error is found."""

    mean: float
    shocks: Array  # each day's share of the error in the mean
    clock: Array  # in proportion to the variance expected of each day's shock
    spells: int
    is_difference: bool = False

    def less(self, other: "Estimate") -> "Estimate":
        shocks, clock = self.shocks - other.shocks, self.clock + other.clock
        return Estimate(self.mean - other.mean, shocks, clock, min(self.spells, other.spells), is_difference=True)


def open_events(opening: Array, length: int) -> Array:
    """How many event windows of that length are open on each day, given how many open on each."""
    return np.asarray(bn.move_sum(opening, min(length, len(opening)), min_count=1))


def count_spells(opening: Array, length: int) -> int:
    """The effective number of independent periods. Overlapping event windows and a dominant burst both lower it."""
    length = max(length, SPELL)
    busy = open_events(np.append(opening, np.zeros(length)), length)
    return round(busy.sum() ** 2 / ((busy @ busy) or 1) / length)


def asset_estimate(sums: Array, opening: Array, length: int) -> Estimate:
    """The mean over events of the summed abnormal return. `sums` has each day's total over the open events."""
    if not (events := opening.sum()):
        return _nothing(len(sums))
    mean, share = sums.sum() / events, open_events(opening, length) / events
    return Estimate(mean, sums / events - share * (mean / length), share / events, count_spells(opening, length))


def market_estimate(returns: Array, is_known: Array, opening: Array, length: int) -> Estimate:
    """The mean over events of a series' summed return, less what it gives over as many days on average."""
    if not (events := opening.sum()):
        return _nothing(len(returns))
    weight = (open_events(opening, length) / events - length / is_known.sum()) * is_known
    mean, clock = weight @ returns, weight**2
    residual = returns - returns[is_known].mean() - weight * (mean / (clock.sum() or 1))
    return Estimate(mean, weight * residual, clock, count_spells(opening, length))


def tested(estimate: Estimate, alpha: float) -> MeanTest:
    """A two-sided t-test of the mean, with an interval of level 1 - alpha. It needs LEAST_SPELLS."""
    from scipy.fft import dct
    from scipy.special import stdtr, stdtrit

    mean, clock = float(estimate.mean), estimate.clock
    if estimate.spells < LEAST_SPELLS:
        return MeanTest(mean)
    terms = min(estimate.spells - 1, math.floor(0.4 * (SPELL * estimate.spells) ** (2 / 3)), TICKS // 4)
    tick = ((clock.cumsum() - clock / 2) * (TICKS / (clock.sum() or 1))).astype(np.intp).clip(max=TICKS - 1)
    cosines = dct(np.bincount(tick, estimate.shocks, TICKS), norm="ortho")[1 : terms + 1]
    freedom = terms - 1 if estimate.is_difference else terms  # the second mean uses one up
    # The floor keeps the rounding in returns that cancel exactly from passing as a steady effect.
    error = max(math.sqrt(TICKS * (cosines @ cosines) / freedom), 1e-9)
    margin = float(stdtrit(freedom, 1 - alpha / 2)) * error
    return MeanTest(mean, mean - margin, mean + margin, 2 * float(stdtr(freedom, -abs(mean) / error)))


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's false-discovery rate at which each test is a discovery. NaN is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    result = np.full(len(p_values), np.nan)
    result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result


def _nothing(days: int) -> Estimate:
    return Estimate(math.nan, np.zeros(days), np.zeros(days), 0)


@dataclass(frozen=True)
class EventWindows:
    """The abnormal returns in event windows of one length, by day. Those of separate events add and subtract."""

    returns: Returns
    length: int
    is_macro: bool
    opening: Array  # by day, how many have it as their first
    sums: Array  # by day, the abnormal returns in all that are open

    @property
    def count(self) -> int:
        return int(self.opening.sum())

    def __add__(self, other: "EventWindows") -> "EventWindows":
        return replace(self, opening=self.opening + other.opening, sums=self.sums + other.sums)

    def __sub__(self, other: "EventWindows") -> "EventWindows":
        return replace(self, opening=self.opening - other.opening, sums=self.sums - other.sums)

    def estimate(self) -> Estimate:
        if self.is_macro:
            return market_estimate(*self.returns.panel_days, self.opening, self.length)
        return asset_estimate(self.sums, self.opening, self.length)


def event_windows(returns: Returns, rows: Array, horizon: int, is_macro: bool = False) -> EventWindows:
    """The event windows of `horizon` sessions after each row, without those that lack a return."""
    rows = rows[returns.is_whole(rows, horizon)]
    opening = np.bincount(returns.day[rows] + 1, minlength=returns.days)
    return EventWindows(returns, horizon, is_macro, opening, _day_sums(returns, rows, 1, horizon))


def path_event_windows(returns: Returns, rows: Array, reach: int, is_macro: bool) -> Iterator[tuple[int, EventWindows]]:
    """For each session from -BEFORE to `reach` except 0, the complete event windows between it and each row."""
    rows = rows[returns.can_start[rows]]
    by_start, starts = _by_start(returns, rows, reach), np.bincount(returns.day[rows], minlength=returns.days)
    doubtful = rows[~returns.is_clear(rows, -BEFORE, reach)]
    for offsets in (range(-1, -BEFORE - 1, -1), range(1, reach + 1)):
        running = np.zeros(returns.days)
        for offset in offsets:
            first, length, latest = min(offset, 0) + 1, abs(offset), offset if offset > 0 else offset + 1
            running += np.roll(by_start[:, latest + BEFORE - 1], latest)
            broken = doubtful[~returns.is_whole(doubtful, offset)]
            opening = np.roll(starts - np.bincount(returns.day[broken], minlength=returns.days), first)
            sums = running - _day_sums(returns, broken, first, length)
            yield offset, EventWindows(returns, length, is_macro, opening, sums)


def _by_start(returns: Returns, rows: Array, reach: int) -> Array:
    """(days, BEFORE + reach): the total abnormal return at each session around the rows of each day."""
    totals, rows = np.zeros((returns.days, BEFORE + reach)), rows[np.argsort(returns.day[rows])]
    for block in _blocks(rows, BEFORE + reach):
        days, firsts = np.unique(returns.day[block], return_index=True)
        totals[days] += np.add.reduceat(returns.abnormal(block, 1 - BEFORE, BEFORE + reach), firsts)
    return totals


def _day_sums(returns: Returns, rows: Array, first: int, length: int) -> Array:
    sums = np.zeros(returns.days)
    for block in _blocks(rows, length):
        days = returns.day[block, None] + np.arange(first, first + length)
        sums += np.bincount(days.ravel(), returns.abnormal(block, first, length).ravel(), returns.days)
    return sums


def _blocks(rows: Array, length: int) -> Iterator[Array]:
    return (rows[at : at + BLOCK // length] for at in range(0, len(rows), BLOCK // length))
