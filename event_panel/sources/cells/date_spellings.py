"""Text -> the day, time and offset that it spells.

A column has few different days and few different minutes, so each cell is cut at its first colon and each different
half is read once.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.series import Array
from event_panel.sources.cells.table import distinct_texts, mask

MONTH_FIRST, DAY_FIRST = "%m/%d/%Y", "%d/%m/%Y"
LAST_SHORT_YEAR = 2049  # a year of two digits is this one or an earlier one
UNIX = "unix"  # as a date_format
# What a cell spells. The days count from 1970 and the rest in microseconds.
PARTS = np.dtype([("month_first", "M8[D]"), ("day_first", "M8[D]"), ("time", "m8[us]"), ("offset", "m8[us]")])

_HOUR, _MINUTE, _SECOND = (np.timedelta64(1, unit).astype("m8[us]") for unit in ("h", "m", "s"))
_SERIAL_EPOCH = np.datetime64("1899-12-30", "us")
_NAMED_MONTH = ("%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%Y/%b/%d", "%d/%b/%y", "%b/%d/%y")
_COMPACT = {10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_OTHER_COMPACT = {10: ("%y%m%d%H%M",), 12: ("%y%m%d%H%M%S", "%m%d%Y%H%M", "%d%m%Y%H%M")}
_DAY_AND_HOUR = re.compile(r"(.+?)[T ,]+(\d\d?)", re.IGNORECASE)
_AFTER_THE_HOUR = (
    r"(?i)^(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)? ?"
    r"(?:(?P<utc>Z|UTC|GMT)|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_USUAL_CLOCK = re.compile(r"[T ,]+%[HI]:%M(:%S(\.%f)?)?( ?%p)?( ?%z)?$")


class UnixOrDate(Exception):
    """Digits that read as Unix time and as a date. Holds a cell and the date's form."""


def spelt(cells: pa.Array, form: str | None) -> Array:
    """The PARTS of each cell, with NaT for what it does not give. `form` is the recipe's date_format."""
    day_form = None if form in (None, UNIX) else _USUAL_CLOCK.sub("", form or "")
    if form and day_form and re.search("%[HIX]", day_form):
        return _in_form(cells, form)
    is_number = mask(pc.match_substring_regex(cells, r"^(\d{5}|\d{9,19})(\.\d+)?$")) & (day_form is None)
    if not is_number.any():
        return _words(cells, day_form)
    parts = _nothing(len(cells))
    parts[is_number] = _numbers(cells.filter(is_number), form == UNIX)
    parts[~is_number] = _words(cells.filter(~is_number), None)
    return parts


def _nothing(count: int) -> Array:
    return np.full(4 * count, np.iinfo(np.int64).min).view(PARTS)


def _from_wall(wall: Array, offset: Array | np.timedelta64) -> Array:
    parts = np.empty(len(wall), PARTS)
    parts["month_first"] = parts["day_first"] = wall.astype("M8[D]")
    parts["time"], parts["offset"] = wall - parts["day_first"], offset
    return parts


def _parsed(cells: pa.Array, form: str, exact: bool = True) -> Array:
    import pandas as pd

    try:
        found = pd.to_datetime(cells.to_pandas(), format=form, exact=exact, utc=True, errors="coerce")
    except (ValueError, re.error):  # the form itself is faulty
        return np.full(len(cells), "NaT", "M8[us]")
    return np.asarray(found.dt.tz_convert(None), "M8[us]")


def _in_form(cells: pa.Array, form: str) -> Array:
    instant = _parsed(cells, form)
    if "%z" not in form:
        return _from_wall(instant, np.timedelta64("NaT", "us"))
    wall = np.where(np.isnat(instant), instant, _parsed(cells, form.replace("%z", ""), exact=False))
    return _from_wall(wall, wall - instant)


def _numbers(cells: pa.Array, is_unix: bool) -> Array:
    """A spreadsheet's serials, dates and times without separators, or else Unix time."""
    parts = _nothing(len(cells))
    whole = pc.list_element(pc.split_pattern(cells, "."), 0)
    digits = pc.binary_length(whole).to_numpy()
    for count in np.flatnonzero(np.bincount(digits)).tolist():
        rows = digits == count
        own, values = whole.filter(rows), cells.filter(rows).cast(pa.float64()).to_numpy()
        if count == 5:
            parts[rows] = _from_wall(_SERIAL_EPOCH + np.round(values * 86400) * _SECOND, np.timedelta64("NaT", "us"))
        elif not is_unix and count in _COMPACT and _share_of_dates(own, _COMPACT[count]) > 0.5:
            parts[rows] = _in_form(own, _COMPACT[count])
        elif count not in (11, 14, 17):  # seconds, or their thousandths, millionths or billionths
            for form in () if is_unix else _OTHER_COMPACT.get(count, ()):
                if _share_of_dates(own, form) == 1:
                    raise UnixOrDate(own[0].as_py(), form)
            microseconds = np.round(values * 1000.0 ** (5 - count // 3)).astype(np.int64)
            parts[rows] = _from_wall(microseconds.view("M8[us]"), np.timedelta64(0, "us"))
    return parts


def _share_of_dates(cells: pa.Array, form: str) -> float:
    found = _parsed(cells[:: len(cells) // 500 + 1], form)
    return float(((found > np.datetime64("1900")) & (found < np.datetime64("2100"))).mean())


def _words(cells: pa.Array, form: str | None) -> Array:
    is_timed = mask(pc.match_substring(cells, ":"))
    parts = _nothing(len(cells))
    if is_timed.any():
        halves = pc.split_pattern(cells.filter(is_timed), ":", max_splits=1)
        rows = slice(None) if is_timed.all() else is_timed
        parts[rows] = _with_clock(pc.list_element(halves, 0), pc.list_element(halves, 1), form)
    if (is_left := np.isnat(parts["month_first"]) & np.isnat(parts["day_first"])).any():
        parts[is_left] = _each_distinct(_whole, cells.filter(is_left), form)
    return parts


def _each_distinct(read: Callable[[str, str | None], bytes], cells: pa.Array, form: str | None) -> Array:
    """The PARTS of each cell. `read` gives the bytes of a text's PARTS, and is called once for each different text."""
    texts, place = distinct_texts(cells)
    return np.frombuffer(b"".join(map(read, texts, repeat(form))), PARTS).take(place)


def _with_clock(heads: pa.Array, tails: pa.Array, form: str | None) -> Array:
    """Each head is a day and an hour, and each tail the rest of its clock."""
    parts, tails = _each_distinct(_day_and_hour, heads, form), tails.dictionary_encode()
    place = tails.indices.to_numpy()
    minute, second, half, utc, sign, hours, minutes = pc.extract_regex(tails.dictionary, _AFTER_THE_HOUR).flatten()

    def span(texts: pa.Array, unit: np.timedelta64) -> Array:
        count = pc.utf8_lpad(texts, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.asarray((count + 1e-10) * unit)  # the product is cut to microseconds, and 0.29 is a little less

    def is_given(texts: pa.Array) -> Array:
        return mask(pc.not_equal(texts, ""))

    afternoon = mask(pc.equal(pc.ascii_upper(half), "PM")) * 12 * _HOUR
    if is_given(half).any():
        parts["time"] = np.where(is_given(half)[place], parts["time"] % (12 * _HOUR), parts["time"])
    after_hour = span(minute, _MINUTE) + span(second, _SECOND) + afternoon
    parts["time"] += after_hour[place]
    offset = (span(hours, _HOUR) + span(minutes, _MINUTE)) * np.where(mask(pc.equal(sign, "-")), -1, 1)
    parts["offset"] = np.where(is_given(utc) | is_given(sign), offset, np.timedelta64("NaT", "us"))[place]
    parts[np.isnat(parts["time"])] = _nothing(1)
    return parts


def _packed_days(*days: date | None) -> bytes:
    return np.array(days, "M8[D]").tobytes()


def _packed_clock(time: timedelta | None = None, offset: timedelta | None = None) -> bytes:
    return np.array([time, offset], "m8[us]").tobytes()


_HOURS = [_packed_clock(timedelta(hours=hour)) for hour in range(24)]


@lru_cache(maxsize=200_000)  # the files of a panel share their dates
def _day_and_hour(text: str, form: str | None) -> bytes:
    match = _DAY_AND_HOUR.fullmatch(text)
    if not match or int(match[2]) > 23:
        return _nothing(1).tobytes()
    return _either_day(match[1], form) + _HOURS[int(match[2])]


@lru_cache(maxsize=200_000)
def _whole(text: str, form: str | None) -> bytes:
    """A day alone, or one of ISO's rarer ways to write a time."""
    if not form and re.match(r"\d{4}-?\d\d-?\d\d", text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.removesuffix(".0"))
            time = moment - moment.replace(hour=0, minute=0, second=0, microsecond=0)
            return _packed_days(moment.date(), moment.date()) + _packed_clock(time, moment.utcoffset())
    return _either_day(text, form) + _packed_clock()


@lru_cache(maxsize=100_000)
def _either_day(text: str, form: str | None) -> bytes:
    return _packed_days(*_days(text, form))


def _days(text: str, form: str | None) -> tuple[date | None, date | None]:
    """The day with the month first, and with the day first."""

    def day(text: str, *forms: str) -> date | None:
        for each in forms:
            with suppress(ValueError, re.error):
                found = datetime.strptime(text, each).date()
                is_last_century = "%y" in each and found.year > LAST_SHORT_YEAR
                return found.replace(year=found.year - 100) if is_last_century else found
        return None

    slashed = re.sub(r"[-./, ]+|(?<=\d)(?=[A-Za-z]{3})|(?<=[A-Za-z]{3})(?=\d)", "/", text)
    if form:
        return (day(text, form) or day(slashed, re.sub(r"[-./, ]+", "/", form)),) * 2
    if match := re.fullmatch(r"\d\d?/\d\d?/(\d\d)?\d\d", slashed):
        month_first, day_first = (MONTH_FIRST, DAY_FIRST) if match[1] else ("%m/%d/%y", "%d/%m/%y")
        return day(slashed, month_first), day(slashed, day_first)
    if re.search("[A-Za-z]", text):
        return (day(slashed, *_NAMED_MONTH),) * 2
    return (day(slashed, "%Y%m%d" if len(text) == 8 and text.isdigit() else "%Y/%m/%d"),) * 2
