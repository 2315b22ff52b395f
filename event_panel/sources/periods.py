"""The period that a stream's row describes, which must never pass for the time when it became known (6.2.1)."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa

from event_panel.core.errors import Faults, Refusal
from event_panel.core.series import Array
from event_panel.recipe import Stream
from event_panel.sources.cells.dates import Stamps, looks_like_date, read_stamps
from event_panel.sources.cells.headers import SPELLINGS, squeezed
from event_panel.sources.cells.numbers import is_empty
from event_panel.sources.cells.table import Table, distinct_texts

PERIOD = "@period"  # the column of each row's period, in days since 1970. No rule can name it
NO_PERIOD = np.datetime64("NaT", "D").astype(float)  # the least of all days
# A date that another follows by weeks is no period if it is the announcement, or the other lies ahead by its nature.
_PUBLISHED = re.compile(r"ann|declar|known|publi|releas|reported|fil(ed|ing)|accept|rdq|realtime|vintage|avail")
_AHEAD = re.compile(r"^ex|pay|record|end|until|thru|matur|next|effect|due|settle|meeting|event")
_VINTAGE = re.compile(r"(.+)_(\d{8})")
_LAST_MINUTE = np.timedelta64(1439, "m")


def refuse_if_period(table: Table, column: int, stamps: Stamps) -> None:
    """Refuses a `known_at` column that describes periods, by its header or by its dates."""
    others = dict(_date_columns(table, without=column))
    later = [at for at, days in others.items() if _follows(days, stamps.day) and not _AHEAD.search(_word(table, at))]
    is_fred = table.names[0] == "DATE" and len(table.names) == 2 and column == 0  # its older files
    has_clock = (stamps.has_time & (stamps.time < _LAST_MINUTE)).any()
    if is_fred or _word(table, column) in (*SPELLINGS["period"], "datadate"):
        why = "is the period described"
    elif not has_clock and _are_month_borders(stamps.day):
        why = "holds only first or last days of months, so it is the period described"
    elif later and not _PUBLISHED.search(_word(table, column)):
        why = f"is always followed by {table.names[later[0]]!r} weeks later, so it is the period described"
    else:
        return
    likely = [table.names[at] for at in later or others]
    period = f"period: {table.names[column]}"
    if likely:
        remedy = f"Set {table.setting('known_at')}: {likely[0]}, which looks like the date of publication, and {period}"
    elif _vintage_columns(table):
        remedy = f"The other headers date its vintages: give {period} in the place of {table.setting('known_at')}"
    else:
        remedy = (
            f"Name the column of publication dates with {table.setting('known_at')}. For a series that is never "
            f"revised you may instead give {period}, lag: 45d and unrevised: true"
        )
    raise table.refusal(
        f"{table.names[column]!r} {why}, not when it became known. {remedy}. If the rows really were public on "
        f"these dates, set {table.setting('trust_known_at')}: true"
    )


def read_periods(table: Table, spec: Stream, clock: int) -> tuple[str | None, Array]:
    """The header and the PERIOD of the recipe's column of periods, or else of one whose header or dates show it."""
    if spec.period or spec.lag:
        column = clock if spec.lag else table.named(spec.period or "", "period")
        return table.names[column], _period_starts(table, column).astype(float)
    for column, days in _date_columns(table, without=clock):
        if _word(table, column) in (*SPELLINGS["period"], *SPELLINGS["date"]) or _are_month_borders(days):
            return table.names[column], days.astype(float)
    return None, np.full(len(table), NO_PERIOD)


def one_vintage_a_row(table: Table, spec: Stream) -> Table:
    """A file with a column for each vintage, as ALFRED's `PAYEMS_20240405`, as rows with a `known_at` column."""
    vintages = {} if spec.known_at or spec.lag or not spec.period else _vintage_columns(table)
    if len({name for name, _ in vintages.values()}) != 1:
        return table
    others = [at for at in range(len(table.names)) if at not in vintages]
    repeated = replace(table, columns=[table.columns[at] for at in others]).take(
        np.tile(np.arange(len(table)), len(vintages))
    )
    known_at = pa.array([day for _, day in vintages.values()]).take(np.arange(len(vintages)).repeat(len(table)))
    values = pa.concat_arrays([table.text(at) for at in vintages])
    series, _ = next(iter(vintages.values()))
    names = [*(table.names[at] for at in others), "known_at", series]
    whole = replace(repeated, names=names, columns=[*repeated.columns, known_at, values])
    return whole.take(np.flatnonzero(~is_empty(values)))


def _vintage_columns(table: Table) -> dict[int, tuple[str, date]]:
    """The series and the day that each such header names."""
    found = {}
    for at, name in enumerate(table.names):
        with suppress(ValueError):
            if match := _VINTAGE.fullmatch(name):
                found[at] = match[1], date.fromisoformat(match[2])
    return found


def _word(table: Table, column: int) -> str:
    return squeezed(table.names[column])


def _date_columns(table: Table, without: int) -> Iterator[tuple[int, Array]]:
    """Each other column that holds dates, and its days."""
    start = replace(table, columns=[column[:50] for column in table.columns])
    for at in range(len(table.names)):
        cells = [cell for cell in start.text(at).to_pylist() if cell]
        if at != without and sum(map(looks_like_date, cells)) > len(cells) / 2:
            with suppress(Refusal):
                yield at, read_stamps(replace(table, faults=Faults()), at, needed=False).day


def _are_month_borders(days: Array) -> bool:
    """Whether all the days begin a month, or all end one, and are too many for chance."""
    days = days[~np.isnat(days)]
    month = days.astype("M8[M]")
    last_day = (month + 1).astype("M8[D]") - 1
    is_last_weekday = days >= np.busday_offset(last_day, 0, "backward")  # a holiday may move a few
    ends = (days >= last_day - 3).all() and 2 * is_last_weekday.sum() > len(days)
    if not (ends or (days == month).all()):
        return False
    months = np.unique(month).astype(int)
    return len(months) > 2 or (len(months) == 2 and bool(ends) and bool((months % 3 == 2).all()))


def _follows(later: Array, days: Array) -> bool:
    """Whether these dates come weeks after the days, as filings do. The one date of a download does not."""
    both = ~np.isnat(later) & ~np.isnat(days)
    wait = (later[both] - days[both]).astype(int)
    if len(wait) < 2 or later[both].min() == later[both].max():
        return False
    return bool(np.mean(wait >= 7) > 0.95 and 14 <= np.median(wait) < 200)


def _period_starts(table: Table, column: int) -> Array:
    """The day of each period: a date as written, or the start of a year, quarter or month."""
    import pandas as pd

    def start(text: str) -> np.datetime64:
        text = re.sub(r"^FY ?", "", text.upper())
        text = re.sub(r"^(Q\d)\W*(\d{4})$", r"\2\1", re.sub(r"^(\d{4})M?(\d\d)$", r"\1-\2", text))
        with suppress(ValueError):
            if re.search(r"\d{4}|Q", text):
                return np.datetime64(pd.Period(text.replace(" Q", "Q")).start_time, "D")
        return np.datetime64("NaT", "D")

    days = read_stamps(replace(table, faults=Faults()), column).day
    if np.isnat(days).all():
        texts, place = distinct_texts(table.text(column))
        days = np.array([start(text) for text in texts], "M8[D]")[place]
    table.flag(
        np.isnat(days),
        lambda row: f"{table.cell(column, row)}, which is not a period. Write a date, 2024-03, 2024Q1 or 2024",
    )
    return days
