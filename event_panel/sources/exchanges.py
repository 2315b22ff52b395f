"""An exchange's sessions, and their opening and closing times."""

import threading
from dataclasses import dataclass
from functools import cache

import numpy as np

from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.series import Array, Calendar

AHEAD = 740  # days past the last price, for the end dates of labels that are still open
_building = threading.Lock()


@dataclass(frozen=True)
class Sessions:
    calendar: Calendar
    open: Array
    first: np.datetime64  # the days for which the holidays are known
    last: np.datetime64


def sessions(exchange: str, first: np.datetime64, last: np.datetime64) -> Sessions:
    """Sessions that cover these days, as far as the library knows them. Most requests share one answer."""
    years = (int(day.astype("M8[Y]").astype(int)) + 1970 for day in (first - 14, last + AHEAD))
    with _building:
        return _sessions(exchange, min(next(years), 1985) // 15 * 15, max(next(years), 2034) // 5 * 5 + 4)


def trading_calendar(exchange: str, first: np.datetime64, last: np.datetime64) -> Calendar:
    whole = sessions(exchange, first, last).calendar
    rows = slice(whole.index(first - 14), whole.index(last + AHEAD))
    return Calendar(whole.exchange, whole.timezone, whole.date[rows], whole.close[rows])


@cache
def _sessions(exchange: str, first_year: int, last_year: int) -> Sessions:
    import exchange_calendars
    import pandas as pd
    from exchange_calendars.calendar_utils import global_calendar_dispatcher

    names = exchange_calendars.get_calendar_names()
    if exchange not in names:
        message = f"{exchange!r} is not an exchange's code, such as XNYS, XLON or 24/7. {suggest(exchange, names)}"
        raise Refusal(Fault(message, key=("prices", "exchange")))
    # The bounds are needed before a calendar is built, and only its class has them.
    kind = global_calendar_dispatcher._calendar_factories[exchange_calendars.resolve_alias(exchange)]
    first = max(filter(None, (pd.Timestamp(first_year, 1, 1), kind.bound_min())))
    last = min(filter(None, (pd.Timestamp(last_year, 12, 31), kind.bound_max())))
    built = kind(start=first, end=last)
    opens, closes = (np.asarray(times.dt.tz_convert(None), "M8[us]") for times in (built.opens, built.closes))
    days = np.asarray(built.sessions).astype("M8[D]")
    # pandas applies holiday rules from 1970 on, unless it is given a start.
    if first.year < 1970 and built.regular_holidays is not None:
        is_open = ~np.isin(days, np.asarray(built.regular_holidays.holidays(first, "1969-12-31")).astype("M8[D]"))
        days, opens, closes = days[is_open], opens[is_open], closes[is_open]
    calendar = Calendar(built.name, str(built.tz), days, closes)
    return Sessions(calendar, opens, np.datetime64(first.date()), np.datetime64(last.date()))
