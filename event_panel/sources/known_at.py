"""When each row of a stream became known: by a column, a session flag or a publication lag."""

import re

import numpy as np

from event_panel.core.series import Array, Calendar
from event_panel.recipe import Stream
from event_panel.sources.cells.dates import LAST_MOMENT, Stamps, in_utc, read_stamps
from event_panel.sources.cells.headers import SPELLINGS, squeezed
from event_panel.sources.cells.table import Table, distinct_texts
from event_panel.sources.exchanges import sessions

_BEFORE_OPEN = re.compile(r"bmo|bo|am|pre(market|open)?|before(the)?(market)?(open|bell)?")
_LATER = re.compile(
    r"amc|ac|pm|post(market|close)?|after(the)?(market)?(close|bell|hours)?|dmh|dmt|during(market)?(hours)?"
    r"|tns|(time)?notsupplied|unknown|none|null|na|"
)


def known_at(table: Table, spec: Stream, calendar: Calendar, market_wide: bool) -> tuple[Array, list[int]]:
    """The instants, and the columns that they came from."""
    column = _clock_column(table, spec)
    stamps = read_stamps(table, column)
    if spec.lag:
        stamps = Stamps(_after_lag(stamps.day, spec.lag, calendar.exchange))
    timezone = zone(table, stamps, spec.timezone or (None if market_wide else calendar.timezone))
    instants = stamps.instants(timezone)
    if spec.session is None:
        return instants, [column]
    flags = table.named(spec.session, "session")
    return np.where(stamps.has_time, instants, _by_session(table, flags, stamps.day, calendar)), [column, flags]


def zone(table: Table, stamps: Stamps, timezone: str | None) -> str:
    if timezone is None and stamps.needs_zone.any():
        raise table.refusal(
            f"it applies to every asset, and its dates or times have no zone. Set {table.setting('timezone')} "
            "to where they were published, such as America/New_York"
        )
    return timezone or "UTC"


def _clock_column(table: Table, spec: Stream) -> int:
    if spec.lag:
        found = table.named(spec.period, "period") if spec.period else table.role("period")
        if found is None and (found := table.role("date")) is None:
            raise table.refusal(f"name the column that the lag counts from with {table.setting('period')}")
        return found
    column = table.named(spec.known_at, "known_at") if spec.known_at else table.role("known_at")
    remedy = (
        f"Name the column of publication dates with {table.setting('known_at')}. For a series that is never "
        "revised you may instead give period: HEADER, lag: 45d and unrevised: true"
    )
    if column is None:
        raise table.refusal(f"nothing says when a row became known; the columns are {table.listed()}. {remedy}")
    # FRED's older files have DATE and one series.
    is_series = table.names[0] == "DATE" and len(table.names) == 2 and column == 0
    if is_series or squeezed(table.names[column]) in SPELLINGS["period"]:
        raise table.refusal(f"{table.names[column]!r} is the period described, not when it became known. {remedy}")
    return column


def _after_lag(day: Array, lag: str, exchange: str) -> Array:
    import pandas as pd

    count, unit = int(lag[:-1]), lag[-1]
    known = day[~np.isnat(day)]
    if unit == "d" or not count or not len(known):
        return np.asarray(day + count)
    if unit == "m":  # the end of a month stays the end of a month
        return np.asarray(pd.DatetimeIndex(day + 1) + pd.DateOffset(months=count)).astype("M8[D]") - 1
    days = sessions(exchange, known.min(), known.max() + 2 * count).calendar.date
    later = np.searchsorted(days, day, "right") + count - 1
    return np.where(later < len(days), days.take(later, mode="clip"), day + 2 * count + 7)


def _by_session(table: Table, column: int, day: Array, calendar: Calendar) -> Array:
    """Before the open is known at the opening bell. Anything else is known at the end of the day."""
    texts, place = distinct_texts(table.text(column))
    early, later = (
        np.array([bool(pattern.fullmatch(squeezed(text))) for text in texts], bool)[place]
        for pattern in (_BEFORE_OPEN, _LATER)
    )
    table.flag(~early & ~later, lambda row: f"{table.cell(column, row)}. Write pre-market, post-market, or nothing")
    day_end = in_utc(day + LAST_MOMENT, calendar.timezone)
    if not (known := day[~np.isnat(day)]).size:
        return day_end
    exchange = sessions(calendar.exchange, known.min(), known.max())
    session = np.minimum(exchange.calendar.index(day), len(exchange.open) - 1)
    is_open = exchange.calendar.date[session] == day
    after_close = np.where(is_open, np.maximum(day_end, exchange.calendar.close[session]), day_end)
    return np.where(early & is_open, exchange.open[session], after_close)
