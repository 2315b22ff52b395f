"""When each row of a stream became known: by a column, a time or a session flag beside it, or a publication lag."""

import re
from dataclasses import replace

import numpy as np

from event_panel.core.series import Array, Calendar
from event_panel.recipe import Stream
from event_panel.sources.cells.dates import LAST_MOMENT, Stamps, in_utc, read_stamps, read_times
from event_panel.sources.cells.headers import squeezed
from event_panel.sources.cells.table import Table, distinct_texts
from event_panel.sources.exchanges import Holidays, sessions
from event_panel.sources.periods import refuse_if_period

_BEFORE_OPEN = re.compile(r"(time)?(b[mt]?o|am|pre(market|open)?|before(the)?(market)?(open(s|ing)?|bell|hours)?)")
_AFTER_CLOSE = re.compile(r"(time)?(a[mt]?c|pm|post(market|close)?|after(the)?(market)?(clos(es?|ing)|bell|hours)?)")
_ANY_TIME = re.compile(
    r"(time)?(dm[ht]|during(the)?(market|trading)?(hours)?|intraday|tas|tns|tb[ad]|notsupplied|unknown|none|null|nan?|nat|)"
)
# A column that is 1 where a flag says so. Such a row is known when a date alone is, and has a later day 0.
AFTER_CLOSE = "@after_close"


def known_at(
    table: Table, spec: Stream, calendar: Calendar, holidays: Holidays, market_wide: bool
) -> tuple[Array, Array, list[int]]:
    """The instants, which rows are flagged as after the close, and the columns that say so, the date's first."""
    column = _date_column(table, spec)
    stamps = read_stamps(table, column)
    if spec.lag:
        stamps = Stamps.of_days(_after_lag(stamps.day, spec.lag, calendar.exchange, holidays))
    elif not spec.trust_known_at:
        refuse_if_period(table, column, stamps)
    timezone = spec.timezone or (None if market_wide else calendar.timezone)
    stamps = stamps.without_false_times(timezone)
    headers = {"session": spec.session, "columns.time": spec.headers.get("time")}
    beside = [table.named(header, key) for key, header in headers.items() if header]
    is_early, is_late = flags = np.zeros((2, len(table)), bool)
    for at in beside:
        time, offset = read_times(table, at)
        flags |= _flags(table, at, spec, is_time=~np.isnat(time))
        stamps = _with_times(stamps, time, offset)
    instants = placed(table, stamps, timezone)
    if spec.session or is_early.any():
        instants = np.where(stamps.has_time, instants, _by_session(stamps.day, is_early, calendar, holidays))
    return instants, is_late, [column, *beside]


def placed(table: Table, stamps: Stamps, timezone: str | None) -> Array:
    """The instant of each stamp. Refuses if that needs a zone and there is none."""
    if timezone is None and stamps.needs_zone:
        raise table.refusal(
            f"it applies to every asset, and its dates or times have no zone. Set {table.setting('timezone')} "
            "to where they were published, such as America/New_York"
        )
    return stamps.instants(timezone)


def _date_column(table: Table, spec: Stream) -> int:
    if spec.lag:
        found = table.named(spec.period, "period") if spec.period else table.role("period")
        if found is None and (found := table.role("date")) is None:
            raise table.refusal(f"name the column that the lag counts from with {table.setting('period')}")
        return found
    column = table.named(spec.known_at, "known_at") if spec.known_at else table.role("known_at")
    if column is None:
        raise table.refusal(
            f"nothing says when a row became known; the columns are {table.listed()}. Name the column of "
            f"publication dates with {table.setting('known_at')}. For a series that is never revised you may "
            "instead give period: HEADER, lag: 45d and unrevised: true"
        )
    return column


def _after_lag(day: Array, lag: str, exchange: str, holidays: Holidays) -> Array:
    import pandas as pd

    count, unit = int(lag[:-1]), lag[-1]
    known = day[~np.isnat(day)]
    if unit == "d" or not count or not len(known):
        return np.asarray(day + count)
    if unit == "m":  # the end of a month stays the end of a month
        return np.asarray(pd.DatetimeIndex(day + 1) + pd.DateOffset(months=count)).astype("M8[D]") - 1
    days = sessions(exchange, known.min(), known.max() + 2 * count, holidays).calendar.date
    later = np.searchsorted(days, day, "right") + count - 1
    return np.where(later < len(days), days.take(later, mode="clip"), day + 2 * count + 7)


def _with_times(stamps: Stamps, time: Array, offset: Array) -> Stamps:
    """The stamps with the times of another column. Where both have a time, the later counts."""
    is_own = np.isnat(time) | (stamps.time > time)
    return replace(stamps, time=np.where(is_own, stamps.time, time), offset=np.where(is_own, stamps.offset, offset))


def _flags(table: Table, column: int, spec: Stream, is_time: Array) -> Array:
    """The rows before the open, and those after the close. Records a fault for a cell that is no time or flag."""
    mapped = {flag.strip().casefold(): meaning for flag, meaning in spec.flags.items()}
    texts, place = distinct_texts(table.text(column))
    words = [squeezed(mapped.get(text.casefold(), text)) for text in texts]
    early, late, any_time = (
        np.array([bool(pattern.fullmatch(word)) for word in words], bool)[place]
        for pattern in (_BEFORE_OPEN, _AFTER_CLOSE, _ANY_TIME)
    )
    table.flag(
        ~early & ~late & ~any_time & ~is_time,
        lambda row: (
            f"{table.cell(column, row)}, which is neither a time nor a known flag. Correct it, or map it to "
            f"before_open or after_close, as in {table.setting('flags')}: {{{texts[place[row]][:40]!r}: after_close}}"
        ),
    )
    return np.array([early, late])


def _by_session(day: Array, is_early: Array, calendar: Calendar, holidays: Holidays) -> Array:
    """Before the open is known at the opening bell. Anything else is known at the end of the day."""
    day_end = in_utc(day + LAST_MOMENT, calendar.timezone)
    if not (known := day[~np.isnat(day)]).size:
        return day_end
    exchange = sessions(calendar.exchange, known.min(), known.max(), holidays)
    session = np.minimum(exchange.calendar.index(day), len(exchange.open) - 1)
    is_open = exchange.calendar.date[session] == day
    after_close = np.where(is_open, np.maximum(day_end, exchange.calendar.close[session]), day_end)
    return np.where(is_early & is_open, exchange.open[session], after_close)
