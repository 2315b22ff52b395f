"""Outcome labels (6.3): the only code that looks forward."""

from collections.abc import Iterable
from dataclasses import dataclass

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array, Bars, Calendar, stretches
from event_panel.recipe import Label

CLASSES = ("down", "flat", "up")  # a label is -1, 0 or 1, and the label plus one is its place here
# Why a day has no label, by code. Code 0 is a day that has one.
REASONS = (None, "past_end_of_data", "no_end_price", "delisted", "long_gap", "no_volatility", "no_benchmark")
PAST_END, NO_END_PRICE, DELISTED, LONG_GAP, NO_VOLATILITY, NO_BENCHMARK = range(1, len(REASONS))

# 0.95 / 1 - 1 and 19 / 20 - 1 fall on different sides of -0.05 in floating point. Both are moves.
_SLACK = 1e-12


@dataclass(frozen=True)
class Labels:
    """One row for each of an asset's bars."""

    date: Array
    end_date: Array  # NaT where the exchange's calendar does not reach that far
    forward_return: Array  # less the benchmark's, if there is one; NaN without a label
    label: Array  # int8: -1, 0 or 1. Meaningless unless `reason` is 0
    reason: Array  # int8 index into REASONS
    member: Array

    @property
    def resolved(self) -> Array:
        return np.asarray(self.reason == 0)


@dataclass(frozen=True)
class Benchmark:
    """What returns are measured against, for each session of the calendar. NaN where it is unknown."""

    forward: Array  # over the horizon
    daily: Array  # from the session before


def make_labels(
    spec: Label, bars: Bars, calendar: Calendar, last_day: np.datetime64, benchmark: Benchmark | None = None
) -> Labels:
    """`last_day` is the panel's."""
    session = calendar.index(bars.date)
    returns, reason = _forward_returns(bars, session, spec.horizon, calendar, last_day)
    if benchmark is not None:
        returns = returns - benchmark.forward[session]
        if bars.asset == spec.benchmark:
            returns[:] = np.nan
        reason[(reason == 0) & np.isnan(returns)] = NO_BENCHMARK
    unit: Array | float = 1.0
    if spec.scale == "volatility":
        daily = _daily_returns(bars, session) - (0 if benchmark is None else benchmark.daily[session])
        unit = _volatility(daily, session, spec.volatility_window) * np.sqrt(spec.horizon)
        reason[(reason == 0) & np.isnan(unit)] = NO_VOLATILITY
    returns[reason != 0] = np.nan
    label = (returns >= spec.up * unit - _SLACK).astype(np.int8) - (returns <= spec.down * unit + _SLACK)
    end_date = np.append(calendar.date, np.datetime64("NaT", "D")).take(session + spec.horizon, mode="clip")
    return Labels(bars.date, end_date, returns, label, reason, bars.member)


def make_benchmark(spec: Label, panel: Iterable[Bars], calendar: Calendar, last_day: np.datetime64) -> Benchmark:
    """The benchmark's returns, or the equal-weighted mean of the day's members, of which it takes two."""
    last = calendar.index(last_day)
    total, count = np.zeros((2, 2, len(calendar.date)))
    for bars in panel:
        session = calendar.index(bars.date)
        forward = _forward_returns(bars, session, spec.horizon, calendar, last_day)[0]
        forward[session + spec.horizon > last] = np.nan
        for row, returns in enumerate((forward, _daily_returns(bars, session))):
            counted = ~np.isnan(returns) & (bars.member | (spec.benchmark is not None))
            total[row, session[counted]] += returns[counted]
            count[row, session[counted]] += 1
    return Benchmark(*(total / np.where(count >= (1 if spec.benchmark else 2), count, np.nan)))


def _forward_returns(
    bars: Bars, session: Array, horizon: int, calendar: Calendar, last_day: np.datetime64
) -> tuple[Array, Array]:
    end, last = session + horizon, calendar.index(last_day)
    end_row = np.minimum(np.searchsorted(session, end), len(session) - 1)
    end_price = bars.close[end_row]
    reason = np.where(session[end_row] == end, 0, NO_END_PRICE).astype(np.int8)
    beyond = end > session[-1]
    reason[beyond] = np.where(end[beyond] <= last, DELISTED, PAST_END)
    if bars.delisted_on is not None:
        delisted = calendar.index(np.datetime64(bars.delisted_on))
        # A delisting well after the data ends says nothing of the days between.
        gone = beyond & (end >= delisted) & (delisted <= last + 1)
        reason[gone] = DELISTED if bars.delisting_return is None else 0
        end_price[gone] *= 1 + (bars.delisting_return or 0)
    for stretch in bars.stretches(session)[:-1]:
        reason[stretch][end_row[stretch] >= stretch.stop] = LONG_GAP
    return np.where(reason == 0, (end_price - bars.close) / bars.close, np.nan), reason


def _daily_returns(bars: Bars, session: Array) -> Array:
    returns = np.where(np.diff(session) == 1, np.diff(bars.close) / bars.close[:-1], np.nan)
    return np.append(np.nan, returns)


def _volatility(daily: Array, session: Array, window: int) -> Array:
    """The deviation of the last one-day returns, up to and including the day's own. NaN if none moved."""
    result = np.full(len(daily), np.nan)
    for stretch in stretches(session):
        rows = stretch.start + np.flatnonzero(~np.isnan(daily[stretch]))
        if len(rows) >= window:
            moved = bn.move_max(np.abs(daily[rows]), window) > _SLACK
            result[rows] = np.where(moved, bn.move_std(daily[rows], window, ddof=1), np.nan)
    return np.where(result > _SLACK, result, np.nan)
