"""The calendar-time test: sum the abnormal returns of all open events for each day, and take that series' variance.

The standard error is a HAC one (equal-weighted cosine) on a rescaled time axis, the clock. It advances with the number
of open events, so days without any take no time, and a busy month counts for as much as it weighs in the mean.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.returns import Market

SPELL = 20  # sessions, or the window's length if that is longer
LEAST_SPELLS = 10
TICKS = 1024  # of the clock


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
        return nothing(len(sums))
    mean, share = sums.sum() / events, open_events(opening, length) / events
    return Estimate(mean, sums / events - share * (mean / length), share / events, count_spells(opening, length))


def market_estimate(returns: Array, usual: Array, opening: Array, length: int) -> Estimate:
    """The mean over events of a series' summed return, less what it gives over as many usual days.

    `usual` has the weight of each day in that comparison.
    """
    if not (events := opening.sum()) or not usual.any():
        return nothing(len(returns))
    usual = usual / usual.sum()
    weight = open_events(opening, length) / events - length * usual
    mean, clock = weight @ returns, weight**2
    residual = returns - usual @ returns - weight * (mean / (clock.sum() or 1))
    return Estimate(mean, weight * residual, clock, count_spells(opening, length))


class Test(NamedTuple):
    """A mean with its interval and its test, which are NaN where there is too little data."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    t_value: float = math.nan


def tested(estimate: Estimate, alpha: float) -> Test:
    """A two-sided t-test of the mean, with an interval of level 1 - alpha. It needs LEAST_SPELLS."""
    from scipy.fft import dct
    from scipy.special import stdtr, stdtrit

    mean, clock = float(estimate.mean), estimate.clock
    if estimate.spells < LEAST_SPELLS:
        return Test(mean)
    terms = min(estimate.spells - 1, math.floor(0.4 * (SPELL * estimate.spells) ** (2 / 3)), TICKS // 4)
    tick = ((clock.cumsum() - clock / 2) * (TICKS / (clock.sum() or 1))).astype(np.intp).clip(max=TICKS - 1)
    cosines = dct(np.bincount(tick, estimate.shocks, TICKS), norm="ortho")[1 : terms + 1]
    freedom = terms - 1 if estimate.is_difference else terms  # the second mean uses one up
    # The floor keeps the rounding in returns that cancel exactly from passing as a steady effect.
    error = max(math.sqrt(TICKS * (cosines @ cosines) / freedom), 1e-9)
    margin = float(stdtrit(freedom, 1 - alpha / 2)) * error
    return Test(mean, mean - margin, mean + margin, 2 * float(stdtr(freedom, -abs(mean) / error)), mean / error)


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's false-discovery rate at which each test is a discovery. NaN is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    result = np.full(len(p_values), np.nan)
    result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result


def nothing(days: int) -> Estimate:
    return Estimate(math.nan, np.zeros(days), np.zeros(days), 0)


@dataclass(frozen=True)
class EventWindows:
    """The abnormal returns in event windows of one length, by day. Those of separate events add and subtract."""

    length: int
    opening: Array  # by day, how many have it as their first
    sums: Array  # by day, the abnormal returns in all that are open
    usual: Array | float = 0.0  # for macro events: by day, how many would be open if their dates were random
    panel: Market | None = None  # for macro events

    @property
    def count(self) -> int:
        return int(self.opening.sum())

    def __add__(self, other: "EventWindows") -> "EventWindows":
        opening, sums, usual = self.opening + other.opening, self.sums + other.sums, self.usual + other.usual
        return replace(self, opening=opening, sums=sums, usual=usual)

    def __sub__(self, other: "EventWindows") -> "EventWindows":
        return self + replace(other, opening=-other.opening, sums=-other.sums, usual=-other.usual)

    def of_panel(self, panel: Market, possible: Array | None = None) -> "EventWindows":
        """These as macro events, compared with windows that open on any of the `possible` days, or on any day."""
        usual = panel.is_known * (1.0 if possible is None else open_events(possible * 1.0, self.length))
        return replace(self, usual=usual * (self.count * self.length / (usual.sum() or 1)), panel=panel)

    def estimate(self) -> Estimate:
        if self.panel:
            return market_estimate(self.panel.corrected, np.asarray(self.usual), self.opening, self.length)
        return asset_estimate(self.sums, self.opening, self.length)


def alpha_estimate(legs: Sequence[EventWindows], factors: Array) -> Estimate:
    """The intercept of a calendar-time portfolio's regression on the factors, times the length of the windows.

    Each day the portfolio holds the open events of the first leg in equal weights, and is short those of any second.
    `sums` are of returns less the risk-free rate, and `factors` is (factors, days).
    """
    length, held = legs[0].length, np.array([open_events(leg.opening, leg.length) for leg in legs])
    days, (shocks, clock) = np.flatnonzero(held.min(axis=0) > 0), np.zeros((2, held.shape[1]))
    if len(days) <= len(factors) + 1:
        return nothing(held.shape[1])
    long, *short = (leg.sums[days] / count[days] for leg, count in zip(legs, held, strict=True))
    returns, design = long - sum(short), np.vstack([np.ones(len(days)), factors[:, days]]).T
    solver = np.linalg.pinv(design)
    weight = length * solver[0]
    shocks[days] = weight * (returns - design @ (solver @ returns))
    clock[days] = weight**2 * (1 / held[:, days]).sum(axis=0)
    return Estimate(weight @ returns, shocks, clock, min(count_spells(leg.opening, length) for leg in legs))
