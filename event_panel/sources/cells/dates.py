"""Cells -> days and instants."""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.sources.cells.numbers import EMPTY
from event_panel.sources.cells.table import Table, distinct_texts

DAY = np.timedelta64(1, "D")
LAST_MOMENT = DAY - np.timedelta64(1, "us")
MONTH_FIRST, DAY_FIRST = "%m/%d/%Y", "%d/%m/%Y"
_NONE = np.iinfo(np.int64).min  # NaT
_EPOCH, _SERIAL_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_RANGE = np.datetime64("1800-01-01"), np.datetime64("2200-01-01")
_NAMED_MONTH = ("%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%Y/%b/%d", "%d/%b/%y", "%b/%d/%y")
_SHAPE = re.compile(
    r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[- ]?[a-z]{3,9}[-, ]*\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})(?:[T ,].{0,32})?",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(.+?)[T ,]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)? ?(?:(Z|UTC|GMT)|([+-])(\d\d):?(\d\d)?)?", re.IGNORECASE
)


class AmbiguousDates(Refusal):
    readings: tuple[Array, Array]


@dataclass(frozen=True)
class Stamps:
    """A column as written. NaT in `day` is an empty or faulty cell; in the others, a part not given."""

    day: Array
    time: Array | None = None
    offset: Array | None = None
    order: str | None = None  # MONTH_FIRST or DAY_FIRST, where the cells proved it

    @property
    def has_time(self) -> Array:
        """A column whose times are all midnight holds dates."""
        if self.time is None or not (self.time > np.timedelta64(0)).any():
            return np.zeros(len(self.day), bool)
        return np.asarray(~np.isnat(self.time))

    @property
    def needs_zone(self) -> Array:
        zoned = self.has_time & ~np.isnat(self.offset) if self.offset is not None else False
        return np.asarray(~np.isnat(self.day) & ~np.asarray(zoned))

    def days(self, timezone: str) -> Array:
        """The day of each bar: as written, unless it is an instant other than midnight."""
        if self.time is None or self.offset is None:
            return self.day
        moved = (self.time > np.timedelta64(0)) & ~np.isnat(self.offset)
        if not moved.any():
            return self.day
        return np.where(moved, local_days(self.day + self.time - self.offset, timezone), self.day)

    def instants(self, timezone: str) -> Array:
        """When each row was known. A day alone is known at its end."""
        if self.time is None or self.offset is None:
            return in_utc(self.day + LAST_MOMENT, timezone)
        wall = self.day + np.where(self.has_time, self.time, LAST_MOMENT)
        return np.where(self.needs_zone, in_utc(wall, timezone), wall - self.offset)


def in_utc(wall: Array, timezone: str) -> Array:
    """A time that a change of the clocks repeats or skips is taken at its latest."""
    import pandas as pd

    summer = np.zeros(len(wall), bool)
    local = pd.DatetimeIndex(wall).tz_localize(timezone, ambiguous=summer, nonexistent=timedelta(hours=1))
    return np.asarray(local.tz_convert(None), "datetime64[us]")


def local_days(instants: Array, timezone: str) -> Array:
    import pandas as pd

    return np.asarray(pd.DatetimeIndex(instants, tz="UTC").tz_convert(timezone).tz_localize(None)).astype("M8[D]")


def looks_like_date(cell: str) -> bool:
    return bool(_SHAPE.fullmatch(cell))


def read_stamps(table: Table, column: int, needed: Array | bool = True, order: str | None = None) -> Stamps:
    """Records a fault for each cell that is no date, or is empty where one is `needed`.

    `order` is the one that other files of the same set proved, for a column that cannot.
    """
    stamps, empty = _typed(table, column), None
    if stamps is None:
        stamps, empty = _spelt(table, column, order)
    missing = np.isnat(stamps.day)
    outside = (stamps.day < _RANGE[0]) | (stamps.day > _RANGE[1])
    if isinstance(needed, bool) and not needed:  # 9999-12-31 stands for "no end"
        empty = (missing if empty is None else empty) | (stamps.day > _RANGE[1])
    bad = (missing | outside) & (needed | ~(missing if empty is None else empty))
    how = f"in the form {table.settings.date_format}" if table.settings.date_format else "in the form of the others"
    remedy = f"Correct it, remove the line if it is no data, or set {table.setting('date_format')}"
    table.flag(bad, lambda row: f"{table.cell(column, row)}, which is not a date {how}. {remedy}")
    if outside.any():
        return Stamps(
            np.where(outside, np.datetime64("NaT", "D"), stamps.day), stamps.time, stamps.offset, stamps.order
        )
    return stamps


def _typed(table: Table, column: int) -> Stamps | None:
    """The fast path: a column that has a type, or holds ISO dates alone."""
    cells = table.columns[column]
    if pa.types.is_timestamp(cells.type):
        wall = pc.local_timestamp(cells).to_numpy(zero_copy_only=False).astype("M8[us]")
        offset = wall - cells.to_numpy(zero_copy_only=False).astype("M8[us]")
        day = wall.astype("M8[D]")
        return Stamps(day, wall - day, offset if cells.type.tz else np.full_like(offset, "NaT"))
    if pa.types.is_date(cells.type) or (pa.types.is_string(cells.type) and not table.settings.date_format):
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(pa.date32())  # fails sooner than the whole column would
            return Stamps(cells.cast(pa.date32()).to_numpy(zero_copy_only=False))
    return None


def _spelt(table: Table, column: int, order: str | None) -> tuple[Stamps, Array]:
    texts, place = distinct_texts(table.text(column))
    form = table.settings.date_format
    parts = np.frombuffer(b"".join(map(_packed, texts, repeat(form))), np.int64).reshape(-1, 5)
    month_first, day_first = parts[:, 0].view("M8[D]"), parts[:, 1].view("M8[D]")
    failures = np.isnat(month_first).sum(), np.isnat(day_first).sum()
    proved = None if failures[0] == failures[1] else MONTH_FIRST if failures[0] < failures[1] else DAY_FIRST
    differ = parts[:, 0] != parts[:, 1]
    if differ.any() and not (proved or order):
        ambiguous = AmbiguousDates(
            *table.refusal(
                f"its dates, such as {texts[int(differ.argmax())]!r}, can be read with the month or the day first. "
                f"Set {table.setting('date_format')} to '{MONTH_FIRST}' or '{DAY_FIRST}'"
            ).faults
        )
        ambiguous.readings = month_first, day_first
        raise ambiguous
    day = day_first if (proved or order) == DAY_FIRST else month_first
    time, offset = parts[:, 2].view("m8[us]"), parts[:, 3].view("m8[us]")
    return Stamps(day[place], time[place], offset[place], proved), parts[:, 4].astype(bool)[place]


@lru_cache(maxsize=200_000)
def _packed(text: str, form: str | None) -> bytes:
    """The files of a panel share their dates, so each is read once."""
    return struct.pack("5q", *_parts(text, form))


def _parts(text: str, form: str | None) -> tuple[int, int, int, int, bool]:
    """The day with the month first and with the day first, the time, the offset, and whether it is empty."""
    with suppress(ValueError, OverflowError, re.error):
        if moment := _moment(text, form):
            day, offset = (moment.date() - _EPOCH.date()).days, moment.utcoffset()
            time = _micros(moment - moment.replace(hour=0, minute=0, second=0, microsecond=0))
            is_timed = time or ":" in text or offset is not None
            return day, day, time if is_timed else _NONE, _NONE if offset is None else _micros(offset), False
    if not (clock := _CLOCK.fullmatch(text)):
        return *_days(text, form), _NONE, _NONE, text.lower() in EMPTY
    written, hour, minute, second, half, utc, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    if hours > 23 or int(minute) > 59:
        return _NONE, _NONE, _NONE, _NONE, False
    time = _micros(timedelta(hours=hours, minutes=int(minute), seconds=float(second or 0)))
    zone = _micros(timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0)))
    return *_days(written, form), time, (-zone if sign == "-" else zone) if utc or sign else _NONE, False


def _moment(text: str, form: str | None) -> datetime | None:
    """What can be read in one way only: the recipe's form, ISO, a spreadsheet's serial, or Unix time."""
    if form:
        return datetime.strptime(text, form)
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SERIAL_EPOCH + timedelta(seconds=round(float(text) * 86400))
    if re.fullmatch(r"\d{9,10}|\d{12,13}", text):
        return datetime.fromisoformat("1970-01-01T00:00Z") + timedelta(
            seconds=int(text) / (1000 if len(text) > 10 else 1)
        )
    return datetime.fromisoformat(text.removesuffix(".0")) if re.match(r"\d{4}-?\d\d-?\d\d", text) else None


@lru_cache(maxsize=100_000)
def _days(text: str, form: str | None) -> tuple[int, int]:
    def day(*forms: str) -> int:
        for each in forms:
            with suppress(ValueError, re.error):
                found = datetime.strptime(slashed, each).date()
                if "%y" in each and found.year > date.today().year + 1:
                    found = found.replace(year=found.year - 100)
                return (found - _EPOCH.date()).days
        return _NONE

    slashed = re.sub(r"[-./, ]+|(?<=\d)(?=[A-Za-z]{3})|(?<=[A-Za-z]{3})(?=\d)", "/", text)
    if form:
        return (day(re.sub(r"[-./, ]+", "/", form)),) * 2
    if match := re.fullmatch(r"\d\d?/\d\d?/(\d\d)?\d\d", slashed):
        return (day(MONTH_FIRST), day(DAY_FIRST)) if match[1] else (day("%m/%d/%y"), day("%d/%m/%y"))
    return (day(*_NAMED_MONTH) if re.search("[A-Za-z]", text) else day("%Y/%m/%d"),) * 2


def _micros(span: timedelta) -> int:
    return span // timedelta(microseconds=1)
