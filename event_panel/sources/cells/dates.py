"""Cells -> days and instants."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.sources.cells.date_spellings import DAY_FIRST, LAST_SHORT_YEAR, MONTH_FIRST, UNIX, UnixOrDate, spelt
from event_panel.sources.cells.numbers import is_empty
from event_panel.sources.cells.table import Table, distinct_texts

DAY = np.timedelta64(1, "D")
LAST_MOMENT = DAY - np.timedelta64(1, "us")
MIDNIGHT = np.timedelta64(0, "us")
_RANGE = np.datetime64("1800-01-01"), np.datetime64("2200-01-01")
_ISO_OFFSET = re.compile(r":\d\d(?:\.\d+)?(Z|[+-]\d\d:\d\d)$")
_SHAPE = re.compile(
    r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[- ]?[a-z]{3,9}[-, ]*\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4}"
    r"|(?:19|20)\d\d[01]\d[0-3]\d)(?:[T ,].{0,32})?",
    re.IGNORECASE,
)


class AmbiguousDates(Refusal):
    """Dates that can be read with the month first and with the day first."""

    candidates: tuple[Array, Array]


@dataclass(frozen=True)
class Stamps:
    """A column as written. NaT in `day` is an empty or faulty cell; in the others, a part not given."""

    day: Array
    time: Array
    offset: Array
    order: str | None = None  # MONTH_FIRST or DAY_FIRST, where the cells proved it

    @classmethod
    def of_days(cls, day: Array) -> Self:
        nothing = np.broadcast_to(np.timedelta64("NaT", "us"), day.shape)
        return cls(day, nothing, nothing)

    def take(self, rows: Array) -> Self:
        return replace(self, day=self.day[rows], time=self.time[rows], offset=self.offset[rows])

    @property
    def has_time(self) -> Array:
        """Whether each row has a time of day. Midnight does not count, since programs write a date that way."""
        return np.asarray(self.time > MIDNIGHT)

    @property
    def needs_zone(self) -> bool:
        """Whether some row has no offset, or all are dates, whose offsets say nothing."""
        is_local = np.isnat(self.offset) | (not self.has_time.any())
        return bool((is_local & ~np.isnat(self.day)).any())

    def days(self, timezone: str) -> Array:
        """The day of each bar: as written, or for an instant its day in the zone. Midnights in UTC are UTC's days."""
        if not (is_instant := self.has_time & ~np.isnat(self.offset)).any():
            return self.day
        instants = self.day + self.time - self.offset
        zone = "UTC" if is_midnight(instants[is_instant]).all() else timezone
        return np.where(is_instant, local_days(instants, zone), self.day)

    def without_false_times(self, timezone: str | None) -> Self:
        """These stamps, with a date in the place of each midnight that was moved to another zone."""
        if not (has_time := self.has_time).any():
            return self
        day, wall, is_zoned = self.day, self.day + self.time, has_time & ~np.isnat(self.offset)
        is_date = np.zeros(len(day), bool)
        for zone in dict.fromkeys([timezone or "UTC", "UTC"]) if is_zoned.any() else ():
            there = local_times(wall - self.offset, zone)
            found = is_zoned & is_midnight(there)
            day, is_date = np.where(found, there.astype("M8[D]"), day), is_date | found
        is_bare = has_time & ~is_zoned
        if timezone and _are_utc_midnights(wall[is_bare], timezone):
            day, is_date = np.where(is_bare, in_utc(wall, timezone).astype("M8[D]"), day), is_date | is_bare
        return replace(self, day=day, time=np.where(is_date, MIDNIGHT, self.time))

    def instants(self, timezone: str | None) -> Array:
        """When each row was known. A date is known at its end: in the zone, or else at its own offset."""
        wall = self.day + np.where(self.has_time, self.time, LAST_MOMENT)
        instants = wall - self.offset
        if timezone:
            is_local = ~self.has_time | np.isnat(self.offset)
            instants[is_local] = in_utc(wall[is_local], timezone)
        return np.asarray(instants)


def _are_utc_midnights(wall: Array, timezone: str) -> bool:
    """Whether times without an offset are all UTC's midnight. One time of the morning, as 09:00 in Tokyo, is a time."""
    if not len(wall) or not all(is_midnight(in_utc(rows, timezone)).all() for rows in (wall[:1], wall)):
        return False
    times = wall - wall.astype("M8[D]")
    return bool(times.min() < times.max() or times[0] > np.timedelta64(13, "h"))


def is_midnight(times: Array) -> Array:
    return np.asarray(times == times.astype("M8[D]"))


def in_utc(wall: Array, timezone: str) -> Array:
    """A time that a change of the clocks repeats or skips is taken at its latest."""
    import pandas as pd

    summer = np.zeros(len(wall), bool)
    local = pd.DatetimeIndex(wall).tz_localize(timezone, ambiguous=summer, nonexistent=timedelta(hours=1))
    return np.asarray(local.tz_convert(None), "datetime64[us]")


def local_times(instants: Array, timezone: str) -> Array:
    import pandas as pd

    return np.asarray(pd.DatetimeIndex(instants, tz="UTC").tz_convert(timezone).tz_localize(None))


def local_days(instants: Array, timezone: str) -> Array:
    return local_times(instants, timezone).astype("M8[D]")


def looks_like_date(cell: str) -> bool:
    return bool(_SHAPE.fullmatch(cell))


def read_stamps(table: Table, column: int, needed: Array | bool = True, order: str | None = None) -> Stamps:
    """Records a fault for each cell that is no date, or is empty where one is `needed`.

    `order` is the one that other files of the same set proved, for a column that cannot.
    """
    stamps = _typed(table, column) or _spelt(table, column, order)
    is_far = stamps.day > _RANGE[1]
    outside = is_far | (stamps.day < _RANGE[0])
    bad = np.isnat(stamps.day) | outside
    if needed is not True and bad.any():
        is_open_end = is_far & (needed is False)  # 9999-12-31
        bad &= needed | ~(is_empty(table.text(column)) | is_open_end)
    how = f"in the form {table.settings.date_format}" if table.settings.date_format else "in the form of the others"
    remedy = f"Correct it, remove the line if it is no data, or set {table.setting('date_format')}"
    table.flag(bad, lambda row: f"{table.cell(column, row)}, which is not a date {how}. {remedy}")
    return replace(stamps, day=np.where(outside, np.datetime64("NaT", "D"), stamps.day)) if outside.any() else stamps


def read_times(table: Table, column: int) -> tuple[Array, Array]:
    """The time of day and the offset in each cell of a column of times. NaT where it has none."""
    cells = table.columns[column]
    if pa.types.is_duration(cells.type):
        time = cells.to_numpy(zero_copy_only=False).astype("m8[us]")
        return np.where(time < DAY, time, np.timedelta64("NaT")), np.full_like(time, "NaT")
    texts, place = distinct_texts(table.text(column))
    width = 6 if any(re.fullmatch(r"\d{5,6}(\.0)?", text) for text in texts) else 4
    has_clocks = any(re.fullmatch(r"\d{3,6}(\.0)?", text) for text in texts)

    def clock(text: str) -> str:
        if re.fullmatch(r"0\.\d*[1-9]\d*", text):  # a spreadsheet's share of a day
            return str(timedelta(seconds=round(float(text) * 86400)))
        if has_clocks and re.fullmatch(r"\d{1,6}(\.0)?", text):  # 1605, or 160500
            return ":".join(re.findall("..", text.removesuffix(".0").zfill(width)))
        return re.sub(r"^(?:\d{4}-\d\d-\d\d[T ]|0 days )", "", text)

    parts = spelt(pa.array([f"2000-01-01 {clock(text)}" for text in texts], pa.string()), "%Y-%m-%d")
    return parts["time"][place], parts["offset"][place]


def _typed(table: Table, column: int) -> Stamps | None:
    """The fast path: a column that has a type, or holds ISO dates or times that are all written alike."""
    cells, wall = table.columns[column], None
    if pa.types.is_string(cells.type) and len(cells) and not table.settings.date_format:
        offset = _ISO_OFFSET.search(cells[0].as_py() or "")
        if offset and len(pc.binary_length(cells).unique()) == 1:
            wall = _cast(pc.utf8_slice_codeunits(cells, 0, -len(offset[1])), pa.timestamp("us"))
            cells = wall and _cast(cells, pa.timestamp("us", "UTC"))
        else:
            cells = _cast(cells, pa.date32()) or _cast(cells, pa.timestamp("us"))
    if cells is None or not (pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type)):
        return None
    if pa.types.is_date(cells.type):
        return Stamps.of_days(cells.cast(pa.date32()).to_numpy(zero_copy_only=False))
    instants = cells.to_numpy(zero_copy_only=False).astype("M8[us]")
    local = (wall or pc.local_timestamp(cells)).to_numpy(zero_copy_only=False).astype("M8[us]")
    day = local.astype("M8[D]")
    return Stamps(day, local - day, local - instants if cells.type.tz else np.full(len(day), "NaT", "m8[us]"))


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        cells[:1].cast(kind)  # fails sooner than the whole column would
        return cells.cast(kind)
    return None


def _spelt(table: Table, column: int, order: str | None) -> Stamps:
    cells, key = table.text(column), table.setting("date_format")
    try:
        parts = spelt(cells, table.settings.date_format)
    except UnixOrDate as either:
        cell, form = either.args
        raise table.refusal(
            f"its stamps, such as {cell!r}, can be read as dates or as Unix time. Set {key} to '{form}' or to {UNIX}"
        ) from None
    month_first, day_first = parts["month_first"].copy(), parts["day_first"].copy()
    failures = np.isnat(month_first).sum(), np.isnat(day_first).sum()
    proved = None if failures[0] == failures[1] else MONTH_FIRST if failures[0] < failures[1] else DAY_FIRST
    differ = month_first.view(np.int64) != day_first.view(np.int64)
    if differ.any() and not (proved or order):
        ambiguous = AmbiguousDates(
            *table.refusal(
                f"its dates, such as {cells[int(differ.argmax())].as_py()!r}, can be read with the month or the day "
                f"first. Set {key} to '{MONTH_FIRST}' or '{DAY_FIRST}'"
            ).faults
        )
        ambiguous.candidates = month_first, day_first
        raise ambiguous
    day = _in_one_span(day_first if (proved or order) == DAY_FIRST else month_first, cells)
    return Stamps(day, parts["time"], parts["offset"], proved)


def _in_one_span(day: Array, cells: pa.Array) -> Array:
    """Where years of two digits run on from 49 to 50, those that lead up to 49 are of the twentieth century too."""
    first = last = np.datetime64(str(LAST_SHORT_YEAR))
    if not (day >= last).any() or pc.any(pc.match_substring(cells, str(last))).as_py():
        return day
    year, month = day.astype("M8[Y]"), day.astype("M8[M]")
    while first in year and last - 99 in year:
        first -= 1
    return np.where(year > first, month - 1200 + (day - month), day)
