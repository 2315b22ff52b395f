"""Daily returns, of an asset and of the market.

Labels and the control use one-day returns alone, and `market_returns` averages them. The event study and the audit of
early stamps use the table `Returns`, which also spans short gaps and holds delisting returns, as a label does.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from event_panel.core.series import Array, Bars, Calendar

BOUNCE = 3  # standard errors by which the autocorrelation of a bouncing asset's returns lies below 0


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


class Market(NamedTuple):
    """What returns are measured against. A return is 0 where it is unknown."""

    plain: Array
    corrected: Array  # for bid-ask bounce
    is_known: Array
    is_priced: Array  # whether a window may start or end here


@dataclass(frozen=True)
class Returns:
    """Series laid end to end, one row a session: each asset's, and last the panel's mean return.

    Each has rows to spare at both ends, so no window reaches the next. Row 0 is such a row.
    """

    starts: Array  # the first row of each series, and then the number of rows
    before: int  # the rows to spare ahead of each series
    last_day: int
    day: Array  # the session's number in the calendar, plus `before`
    own: Array  # from the last close. 0 on a day without a price, after the last price, and where it is unknown
    corrected: Array  # the same, corrected for bid-ask bounce
    is_known: Array
    is_priced: Array  # whether a window may start or end here
    is_listed: Array  # from the first price to the last, or to the delisting return
    is_member: Array  # as at the last price

    @property
    def panel(self) -> int:
        """The number of the panel's series."""
        return len(self.starts) - 2

    @property
    def days(self) -> int:
        return int(self.starts[-1] - self.starts[-2])

    def rows(self, series: Array | int, sessions: Array) -> Array:
        """The row of each session in a series, or 0 if the series does not reach it."""
        start = self.starts[series]
        rows = start + sessions + self.before - self.day[start]
        return np.where((rows >= start) & (rows < self.starts[series + 1]), rows, 0)

    def by_day(self, series: int) -> Market:
        """One series as a market, with a value for each day."""
        rows = slice(self.starts[series], self.starts[series + 1])
        first = self.day[rows.start]
        columns = (self.own, self.corrected, self.is_known & self.is_listed, self.is_priced)
        return Market(*(np.pad(each[rows], (first, self.days - first - len(each[rows]))) for each in columns))

    @cached_property
    def panel_days(self) -> Market:
        return self.by_day(self.panel)

    def other_members(self) -> Market:
        """For each row, the mean return of that day's other members."""
        shares = _shares(self.own, self.corrected, self.is_known, self.is_priced, self.is_member)
        assets = slice(self.starts[-2])
        return _mean(*(np.bincount(self.day[assets], each[assets], self.days)[self.day] - each for each in shares))


class _Series(NamedTuple):
    day: Array
    own: Array
    corrected: Array
    is_known: Array
    is_priced: Array
    is_listed: Array
    is_member: Array


def daily_returns(
    panel: Iterable[Bars],
    calendar: Calendar,
    last_day: np.datetime64,
    before: int,
    after: int,
    outside: Collection[str] = (),
) -> Returns:
    """Returns through `last_day`, for windows that reach so many sessions before and after any price.

    The tickers `outside` are no members.
    """
    last = int(calendar.index(last_day))
    series = [_series(bars, calendar, last, before, after, bars.asset in outside) for bars in panel]
    totals = np.zeros((4, before + last + 1 + after))
    for each in series:
        shares = _shares(each.own, each.corrected, each.is_known, each.is_priced, each.is_member)
        totals[:, each.day[0] : each.day[-1] + 1] += shares
    mean, day = _mean(*totals), np.arange(totals.shape[1])
    has_members = mean.is_known | np.roll(mean.is_known, -1)
    series.append(_Series(day, mean.plain, mean.corrected, mean.is_known, mean.is_priced, has_members, has_members))
    starts = np.cumsum([0, *(len(each.day) for each in series)])
    return Returns(starts, before, before + last, *map(np.concatenate, zip(*series, strict=True)))


def _series(whole: Bars, calendar: Calendar, last: int, before: int, after: int, is_outside: bool) -> _Series:
    """An asset whose prices end is held to its last price, and then to its delisting return if one is recorded."""
    count = np.searchsorted(whole.date, calendar.date[last], "right")
    close, session = whole.close[:count], calendar.index(whole.date[:count])
    first, final = (int(session[0]), int(session[-1])) if count else (0, 0)
    end = final
    if whole.delisted_on is not None and whole.delisting_return is not None and count:
        delisted = max(int(calendar.index(whole.delisted_on)), final + 1)
        end = delisted if delisted <= last else final
    day = np.arange(first, before + end + 1 + after)
    own, weight, rows = np.zeros(len(day)), np.ones(len(day)), session - first + before
    is_known, is_priced, is_listed, is_member = np.zeros((4, len(day)), bool)
    if count:
        for stretch in whole.stretches(session):
            at = rows[stretch]
            if len(at) > 1:
                own[at[1:]] = moves = np.diff(close[stretch]) / close[stretch][:-1]
                weight[at[2:]] = 1 + moves[:-1]
                is_known[at[0] + 1 : at[-1] + 1] = True
        ended, stop = before + end - first, before + last + 1 - first
        is_known[rows[-1] + 1 : stop] = is_priced[ended:stop] = is_priced[rows] = is_listed[before : ended + 1] = True
        is_member[before:] = np.repeat(whole.member[:count] & (not is_outside), np.diff(rows, append=len(day)))
    corrected = own * weight if _bounces(own[rows]) else own
    if end > final:
        own[ended] = corrected[ended] = whole.delisting_return
    return _Series(day, own, corrected, is_known, is_priced, is_listed, is_member & is_listed)


def _bounces(returns: Array) -> bool:
    """Whether an asset's returns reverse from one price to the next far more than chance would have them.

    Such noise in prices inflates the mean of simple returns. Weighting each by the gross return before it removes that.
    """
    logs = np.log1p(returns)
    return bool(logs[1:] @ logs[:-1] * np.sqrt(len(logs)) < -BOUNCE * (logs @ logs))


def _shares(own: Array, corrected: Array, is_known: Array, is_priced: Array, is_member: Array) -> tuple[Array, ...]:
    """What each row adds to its day's mean: its two returns, whether it has a price, and whether it is held at all."""
    is_held = is_member & is_known
    return own * is_held, corrected * is_held, is_held & is_priced, is_held


def _mean(*totals: Array) -> Market:
    """The mean's value is known on a day when something in it has a price, or nothing is held."""
    plain, corrected, priced, held = totals
    count = np.maximum(priced, 1)
    return Market(plain / count, corrected / count, held > 0, (priced > 0) | (held == 0))
