"""An exchange's sessions, and their opening and closing times."""

import threading
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

import numpy as np

from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.series import Array, Calendar

AHEAD = 740  # days past the last price, for the end dates of labels that are still open
Holidays = tuple[date, ...]  # the recipe's own
_building = threading.Lock()


@dataclass(frozen=True)
class Sessions:
    calendar: Calendar
    open: Array
    first: np.datetime64  # the days for which the holidays are known
    last: np.datetime64


def sessions(exchange: str, first: np.datetime64, last: np.datetime64, holidays: Holidays = ()) -> Sessions:
    """Sessions that cover these days, as far as the holidays are known. Most requests share one answer."""
    years = (int(day.astype("M8[Y]").astype(int)) + 1970 for day in (first - 14, last + AHEAD))
    with _building:
        return _sessions(exchange, min(next(years), 1985) // 15 * 15, max(next(years), 2034) // 5 * 5 + 4, holidays)


def trading_calendar(exchange: str, first: np.datetime64, last: np.datetime64, holidays: Holidays = ()) -> Calendar:
    whole = sessions(exchange, first, last, holidays).calendar
    rows = slice(whole.index(first - 14), whole.index(last + AHEAD))
    return Calendar(whole.exchange, whole.timezone, whole.date[rows], whole.close[rows])


def timezone_of(exchange: str) -> str:
    with _building:
        return str(_calendar_class(exchange).tz)


@cache
def _calendar_class(exchange: str) -> Any:
    """The library's class for an exchange. It has the zone and the years covered before a calendar is built."""
    import exchange_calendars

    names = exchange_calendars.get_calendar_names()
    if exchange not in names:
        message = f"{exchange!r} is not an exchange's code, such as XNYS, XLON or 24/7. {suggest(exchange, names)}"
        raise Refusal(Fault(message, key=("prices", "exchange")))
    kinds = [exchange_calendars.ExchangeCalendar]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return next(kind for kind in kinds if kind.name == exchange_calendars.resolve_alias(exchange))


@cache
def _sessions(exchange: str, first_year: int, last_year: int, holidays: Holidays) -> Sessions:
    import pandas as pd

    kind = _calendar_class(exchange)
    known_through = kind.bound_max()
    if known_through and holidays:
        known_through = max(known_through, pd.Timestamp(max(holidays).year, 12, 31))
        kind = type(kind.__name__, (kind,), {"bound_max": classmethod(lambda _: known_through)})
    first = max(filter(None, (pd.Timestamp(first_year, 1, 1), kind.bound_min())))
    last = min(filter(None, (pd.Timestamp(last_year, 12, 31), known_through)))
    built = kind(start=first, end=last)
    opens, closes = (np.asarray(times.dt.tz_convert(None), "M8[us]") for times in (built.opens, built.closes))
    days = np.asarray(built.sessions).astype("M8[D]")
    is_open = ~np.isin(days, np.array(holidays, "M8[D]"))
    # pandas applies holiday rules from 1970 on, unless it is given a start.
    if first.year < 1970 and built.regular_holidays is not None:
        is_open &= ~np.isin(days, np.asarray(built.regular_holidays.holidays(first, "1969-12-31")).astype("M8[D]"))
    calendar = Calendar(built.name, str(built.tz), days[is_open], closes[is_open])
    return Sessions(calendar, opens[is_open], np.datetime64(first.date()), np.datetime64(last.date()))
