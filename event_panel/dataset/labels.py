"""Outcome labels (6.3): the only code that looks forward."""

from dataclasses import dataclass, replace

import bottleneck as bn
import numpy as np

from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.series import Array, Bars, Calendar, stretches
from event_panel.dataset.inputs import Inputs, TickerInputs
from event_panel.dataset.returns import market_returns, simple_returns
from event_panel.recipe import Label

CLASSES = {-1: "down", 0: "flat", 1: "up"}  # by label. Arms call a class by its place here, the label plus one
# Why a day has no label, by code. Code 0 is a day that has one.
REASONS = (
    *(None, "past_end_of_data", "no_end_price", "delisted", "long_gap", "no_volatility", "no_benchmark"),
    "no_label_in_recipe",
)
PAST_END, NO_END_PRICE, DELISTED, LONG_GAP, NO_VOLATILITY, NO_BENCHMARK, NOT_ASKED = range(1, len(REASONS))

# 0.95 / 1 - 1 and 19 / 20 - 1 fall on different sides of -0.05 in floating point. Both are moves.
_SLACK = 1e-12


@dataclass(frozen=True)
class Labels:
    """One row for each of an asset's bars."""

    date: Array
    end_date: Array  # NaT where the exchange's calendar does not reach that far
    forward_return: Array  # less the benchmark's, if there is one; NaN where it is unknown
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


def make_labels(spec: Label, own: TickerInputs, benchmark: Benchmark) -> Labels:
    """Return the label of each of a ticker's bars, or the reason why it has none."""
    bars, calendar, is_relative = own.bars, own.calendar, spec.relative_to != "none"
    session = calendar.index(bars.date)
    returns, reason = _forward_returns(bars, session, spec.horizon, calendar, own.last_day)
    if is_relative:
        returns = returns - benchmark.forward[session]
        if bars.asset == spec.benchmark:
            returns[:] = np.nan
        reason[(reason == 0) & np.isnan(returns)] = NO_BENCHMARK
    unit: Array | float = 1.0
    if spec.scale == "volatility":
        daily = simple_returns(bars, session) - (benchmark.daily[session] if is_relative else 0)
        unit = _volatility(daily, session, spec.volatility_window) * np.sqrt(spec.horizon)
        reason[(reason == 0) & np.isnan(unit)] = NO_VOLATILITY
    returns[reason != 0] = np.nan
    if not spec.is_given:
        reason[:] = NOT_ASKED
    label = (returns >= spec.up * unit - _SLACK).astype(np.int8) - (returns <= spec.down * unit + _SLACK)
    end_date = np.append(calendar.date, np.datetime64("NaT", "D")).take(session + spec.horizon, mode="clip")
    return Labels(bars.date, end_date, returns, label, reason, bars.member)


def make_benchmark(spec: Label, inputs: Inputs) -> Benchmark:
    """Return the benchmark's returns, or else the mean of at least two members. Under `relative_to: none`, neither."""

    def forward_returns(bars: Bars, session: Array) -> Array:
        returns = _forward_returns(bars, session, spec.horizon, inputs.calendar, inputs.last_day)[0]
        return np.where(session + spec.horizon > inputs.calendar.index(inputs.last_day), np.nan, returns)

    if spec.relative_to == "none":
        return Benchmark(np.empty(0), np.empty(0))
    if spec.benchmark is None:
        panel = map(inputs.bars, inputs.histories)
        return Benchmark(*market_returns(panel, inputs.calendar, forward_returns, simple_returns, least=2))
    if spec.benchmark not in inputs.histories:
        message = f"{spec.benchmark!r} is not among the prices. {suggest(spec.benchmark, inputs.histories)}"
        raise Refusal(Fault(message, key=("label", "benchmark")))
    bars = inputs.bars(spec.benchmark)
    sole_member = replace(bars, member=np.ones_like(bars.member))
    return Benchmark(*market_returns([sole_member], inputs.calendar, forward_returns, simple_returns))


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


def _volatility(daily: Array, session: Array, window: int) -> Array:
    """Return the standard deviation of the last one-day returns, the day's own included. NaN if all were 0."""
    result = np.full(len(daily), np.nan)
    for stretch in stretches(session):
        rows = stretch.start + np.flatnonzero(~np.isnan(daily[stretch]))
        if len(rows) >= window:
            moved = bn.move_max(np.abs(daily[rows]), window) > _SLACK
            result[rows] = np.where(moved, bn.move_std(daily[rows], window, ddof=1), np.nan)
    return np.where(result > _SLACK, result, np.nan)
