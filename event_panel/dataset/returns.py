"""Daily returns, of an asset and of the market.

Labels and the control use one-day returns alone, and `market_returns` averages them. The event study and the audit of
early stamps use the table `Returns`, which also spans short gaps and holds delisting returns, as a label does.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import bottleneck as bn
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from event_panel.core.series import Array, Bars, Calendar

BEFORE = 20  # sessions that a window may reach back
BETA_WINDOW, BETA_LEAST = 250, 120  # sessions. They end BEFORE sessions ahead of the event


def simple_returns(bars: Bars, session: Array) -> Array:
    """Return each bar's return from the session before, or NaN where that session has no price."""
    return np.append(np.nan, np.where(np.diff(session) == 1, np.diff(bars.close) / bars.close[:-1], np.nan))


def log_returns(bars: Bars, session: Array) -> Array:
    """Return each bar's log return from the session before, or NaN where that session has no price."""
    return np.append(np.nan, np.where(np.diff(session) == 1, np.log(bars.close[1:] / bars.close[:-1]), np.nan))


def market_returns(
    panel: Iterable[Bars], calendar: Calendar, *kinds: Callable[[Bars, Array], Array], least: int = 1
) -> Array:
    """Return each kind of return's mean over each session's members. It is NaN with fewer than `least` of them."""
    total, count = np.zeros((2, len(kinds), len(calendar.date)))
    for bars in panel:
        session = calendar.index(bars.date)
        for row, kind in enumerate(kinds):
            returns = kind(bars, session)
            counted = bars.member & ~np.isnan(returns)
            total[row, session[counted]] += returns[counted]
            count[row, session[counted]] += 1
    return total / np.where(count >= least, count, np.nan)


@dataclass(frozen=True)
class Returns:
    """Series laid end to end, one row a session: each asset's, and last the panel's mean return.

    Each has rows to spare at both ends, so no window reaches the next. Row 0 is such a row.
    """

    starts: Array  # the first row of each series, and then the number of rows
    day: Array  # the session's number in the calendar, plus BEFORE
    own: Array  # from the last close. 0 on a day without a price, and where it is unknown
    market: Array  # 0 where it is unknown, after a delisting, and in the panel's series
    is_priced: Array  # whether a window may end here
    can_start: Array  # whether an event that is first seen here is measured
    stretch: Array  # rises at each unknown return
    beta: Array | None  # for an event that is first seen here

    @property
    def panel(self) -> int:
        """The number of the panel's series."""
        return len(self.starts) - 2

    @cached_property
    def days(self) -> int:
        return int(self.day.max()) + 1

    def rows(self, series: Array | int, sessions: Array) -> Array:
        """The row of each session in a series, or 0 if the series does not reach it."""
        start = self.starts[series]
        rows = start + sessions + BEFORE - self.day[start]
        return np.where((rows >= start) & (rows < self.starts[series + 1]), rows, 0)

    def is_whole(self, rows: Array, offset: int) -> Array:
        """Whether the return is known between each row and the one `offset` later, or earlier if it is negative."""
        priced, stretch = (each.take(rows + offset, mode="clip") for each in (self.is_priced, self.stretch))
        return np.asarray(self.can_start[rows] & priced & (self.stretch[rows] == stretch))

    def is_clear(self, rows: Array, first: int, last: int) -> Array:
        """Whether every session from `first` to `last` after each row has a price and a known return."""
        return np.asarray(np.searchsorted(self._flawed, rows + first) == np.searchsorted(self._flawed, rows + last + 1))

    def abnormal(self, rows: Array, first: int, count: int) -> Array:
        """(rows, count) abnormal returns, from `first` sessions after each row on."""
        if self.beta is None:
            return np.asarray(sliding_window_view(self._excess, count)[rows + first])
        own, market = (sliding_window_view(each, count)[rows + first] for each in (self.own, self.market))
        return np.asarray(own - self.beta[rows, None] * market)

    def summed(self, rows: Array, horizon: int) -> tuple[Array, Array]:
        """The asset's own return and its abnormal return, summed over the sessions after each row."""
        own, market = (each[rows + horizon] - each[rows] for each in self._running)
        return own, own - market * (1 if self.beta is None else self.beta[rows])

    @cached_property
    def panel_days(self) -> tuple[Array, Array]:
        """By day: the panel's mean return, and whether it is known."""
        rows = np.arange(self.starts[-2], self.starts[-1])
        mean, is_known = np.zeros(self.days), np.zeros(self.days, bool)
        mean[self.day[rows]], is_known[self.day[rows]] = self.own[rows], self.stretch[rows] == self.stretch[rows - 1]
        return mean, is_known

    @cached_property
    def _flawed(self) -> Array:
        return np.flatnonzero(~self.is_priced[1:] | (self.stretch[1:] != self.stretch[:-1])) + 1

    @cached_property
    def _excess(self) -> Array:
        return np.asarray(self.own - self.market)

    @cached_property
    def _running(self) -> tuple[Array, Array]:
        return self.own.cumsum(), self.market.cumsum()


class _Series(NamedTuple):
    days: slice
    own: Array  # NaN where it is unknown
    is_priced: Array
    is_member: Array  # as at the last price
    is_listed: Array  # false after the delisting return


def daily_returns(
    panel: Iterable[Bars],
    calendar: Calendar,
    last_day: np.datetime64,
    reach: int,
    market: str | None = None,
    with_beta: bool = False,
    outside: Collection[str] = (),
) -> Returns:
    """Returns through `last_day`, for windows of up to `reach` sessions.

    The market is the ticker `market`, or else the day's other members. The tickers `outside` are no members.
    """
    last = int(calendar.index(last_day))
    series = {bars.asset: _series(bars, calendar, last, reach, bars.asset in outside) for bars in panel}
    days = max(each.days.stop for each in series.values())
    members = np.zeros((3, days))
    for each in series.values():
        members[:, each.days] += _share(each, each.is_member)
    benchmark = np.zeros((3, days))
    if market is not None:
        benchmark[:, series[market].days] = _share(series[market], series[market].is_listed)
    pieces = []
    for each in series.values():
        others = benchmark[:, each.days] if market else members[:, each.days] - _share(each, each.is_member)
        pieces.append(_beside_market(each, others, with_beta))
    pieces.append(_panel_mean(members, with_beta))
    day, own, against, is_priced, can_start, beta = map(np.concatenate, zip(*pieces, strict=True))
    stretch = np.isnan(own + against).cumsum(dtype=np.int32)
    starts = np.cumsum([0, *(len(piece[0]) for piece in pieces)])
    own, against = (np.where(np.isnan(each), 0, each) for each in (own, against))
    return Returns(starts, day, own, against, is_priced, can_start, stretch, beta if with_beta else None)


def _series(whole: Bars, calendar: Calendar, last: int, reach: int, is_outside: bool) -> _Series:
    bars = whole.take(slice(np.searchsorted(whole.date, calendar.date[last], "right")))
    session = calendar.index(bars.date)
    first, final = (int(session[0]), int(session[-1])) if len(session) else (0, 0)
    delisted = last + 1
    if bars.delisted_on is not None and bars.delisting_return is not None and len(session):
        delisted = min(max(int(calendar.index(bars.delisted_on)), final + 1), delisted)
    length = BEFORE + max(final, delisted if delisted <= last else 0) + 1 - first + reach
    own, rows = np.full(length, np.nan), session - first + BEFORE
    is_priced, is_member, is_listed = np.zeros(length, bool), np.zeros(length, bool), np.ones(length, bool)
    if len(rows):
        for stretch in bars.stretches(session):
            at, close = rows[stretch], bars.close[stretch]
            own[at[0] + 1 : at[-1]] = 0
            own[at[1:]] = np.diff(close) / close[:-1]
        is_priced[rows] = True
        is_member[rows[0] :] = np.repeat(bars.member & (not is_outside), np.diff(rows, append=length))
    if delisted <= last:
        at, stop = delisted - first + BEFORE, last + 1 - first + BEFORE
        own[rows[-1] + 1 : stop], is_priced[at:stop] = 0, True
        own[at], is_listed[at + 1 :] = bars.delisting_return, False
    return _Series(slice(first, first + length), own, is_priced, is_member & is_listed, is_listed)


def _share(series: _Series, counts: Array) -> Array:
    """What a series adds to each day's market: its return, whether it has a price, and whether it is held at all."""
    is_held = counts & ~np.isnan(series.own)
    return np.stack([np.where(is_held, series.own, 0), counts & series.is_priced & is_held, is_held])


def _mean(shares: Array) -> Array:
    total, priced, held = shares
    return np.where(held > 0, total / np.maximum(priced, 1), np.nan)


def _is_marked(shares: Array) -> Array:
    """Whether the market's value is known on each day: something in it has a price, or nothing is held."""
    _, priced, held = shares
    return np.asarray((priced > 0) | (held == 0))


def _beside_market(series: _Series, others: Array, with_beta: bool) -> tuple[Array, ...]:
    market = np.where(series.is_listed, _mean(others), 0)
    is_priced = series.is_priced & (_is_marked(others) | ~series.is_listed)
    can_start, beta = is_priced & series.is_member, np.empty(0)
    if with_beta:
        beta = _trailing_beta(series.own, market, is_priced)
        can_start &= ~np.isnan(beta)
    day = np.arange(series.days.start, series.days.stop, dtype=np.int32)
    return day, series.own, market, is_priced, can_start, beta


def _panel_mean(members: Array, with_beta: bool) -> tuple[Array, ...]:
    days, is_priced = members.shape[1], _is_marked(members)
    can_start = is_priced & np.append(members[2, 1:] > 0, False)
    beta = np.zeros(days if with_beta else 0)
    return np.arange(days, dtype=np.int32), _mean(members), np.zeros(days), is_priced, can_start, beta


def _trailing_beta(own: Array, market: Array, is_priced: Array) -> Array:
    """The least-squares slope of one-day returns on the market's. NaN with too few of them."""
    counts = is_priced & np.append(False, is_priced[:-1]) & ~np.isnan(own + market)
    x, y = np.where(counts, market, 0), np.where(counts, own, 0)
    window = min(BETA_WINDOW, len(own))
    n, sum_x, sum_y, sum_xx, sum_xy = (bn.move_sum(each, window, 1) for each in (counts * 1.0, x, y, x * x, x * y))
    spread = n * sum_xx - sum_x**2
    spread[(n < BETA_LEAST) | (spread < 1e-12)] = np.nan
    return np.append(np.full(BEFORE, np.nan), ((n * sum_xy - sum_x * sum_y) / spread)[:-BEFORE])
