"""Rows that share a ticker and a time. Exact repeats are left out, and rows that differ need a key to choose one."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.series import Array
from event_panel.recipe import Stream
from event_panel.sources.cells.headers import SPELLINGS, squeezed
from event_panel.sources.cells.table import SHOWN, capped, mask
from event_panel.sources.observations import Column, Observations, is_text
from event_panel.sources.periods import NO_PERIOD, PERIOD

REPEAT = "an exact repeat of another row"
CONFLICT = "another row of the same day differs"
KEEP_ONE = "Keep one"
Conflict = tuple[Fault, int | None]  # of two price rows for one day, and the other's line if it is in the same file


def same_as_before(rows: Observations, *columns: str) -> Array:
    """Whether each row has the ticker and the time of the row before it, and its values in these columns."""
    is_same = _is_tied(rows.ticker, rows.time)
    for name in columns:
        later = np.flatnonzero(is_same)
        is_same[later] = ~_differs(rows.columns[name], later, later - 1)
    return is_same


def _is_tied(ticker: Array, time: Array) -> Array:
    return np.append(False, (ticker[1:] == ticker[:-1]) & (time[1:] == time[:-1]))[: len(time)]


def _differs(values: Column, one: Array | int, other: Array | int) -> Array:
    """Whether the values in two sets of rows differ. Two unknown values do not."""
    first, second = np.asarray(values.take(one)), np.asarray(values.take(other))
    return first != second if is_text(values) else (first != second) & ~(np.isnan(first) & np.isnan(second))


def sort_order(rows: Observations) -> Array:
    """The order by ticker, time and then each column's value, so that the order in the files does not count."""
    by_time = np.argsort(rows.time.view(np.int64), kind="stable")
    order = by_time[pc.sort_indices(pa.array(rows.ticker[by_time])).to_numpy()]
    # The sort by values is needed only among ties, and is slow.
    is_tied = _is_tied(rows.ticker[order], rows.time[order])
    tied = np.flatnonzero(is_tied | np.roll(is_tied, -1))
    ties = rows.take(order[tied])
    keys = {"@ticker": ties.ticker, "@time": ties.time} | ties.columns
    frame = pa.table({name: pa.array(values, from_pandas=True) for name, values in keys.items()})
    order[tied] = order[tied][pc.sort_indices(frame, [(name, "ascending") for name in keys]).to_numpy()]
    return order


def one_a_day(rows: Observations, later_file_wins: bool) -> tuple[Observations, dict[str, int], list[Conflict]]:
    """One ticker's last price row of each day, the counts of the others by reason, and the first few conflicts."""
    if (np.diff(rows.time.view(np.int64)) > 0).all():
        return rows, {}, []
    rows = rows.take(np.lexsort((_recency(rows), rows.time.view(np.int64))))
    again, is_repeat = same_as_before(rows), same_as_before(rows, *rows.columns)
    is_revised = again & ~is_repeat & (rows.file != np.roll(rows.file, 1)) & later_file_wins
    conflicts = np.flatnonzero(again & ~is_repeat & ~is_revised)

    def conflict(at: int) -> Conflict:
        names = sorted(name for name, values in rows.columns.items() if _differs(values, at, at - 1))
        this, other = (", ".join(f"{name} {rows.columns[name][row]:.10g}" for name in names) for row in (at, at - 1))
        place, remedy, line = f"line {rows.line[at - 1]}", KEEP_ONE, rows.line[at - 1]
        if rows.file[at] != rows.file[at - 1]:
            place, line = f"{place} of {rows.file_of(at - 1)}", None
            remedy += ", or set prices.overlap: later_file to let the file with the later prices win"
        found = f"{rows.tickers[0]} has two different rows for {rows.time[at]}"
        return rows.fault(at, f"{found}: this one ({this}) and {place} ({other}). {remedy}"), line

    left_out = {
        REPEAT: int(is_repeat.sum()),
        "a later file revises it": int(is_revised.sum()),
        CONFLICT: len(conflicts),
    }
    return rows.take(~np.roll(again, -1)) if again.any() else rows, left_out, [*map(conflict, conflicts[:SHOWN])]


def _recency(rows: Observations) -> Array:
    """The rank of each row's file: by its last day for this ticker, and then by name, with day9 before day10."""
    files, place = np.unique(rows.file, return_inverse=True)
    last = np.full(len(files), np.iinfo(np.int64).min)
    np.maximum.at(last, place, rows.time.view(np.int64))
    names = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(rows.files[at])) for at in files]
    return np.argsort(np.lexsort((np.array(names), last)))[place]


def without_repeats(rows: Observations, keep: str | None) -> tuple[Observations, dict[str, int]]:
    """A stream's rows, sorted, without exact repeats and those that `keep` rules out; and their counts by reason."""
    order = sort_order(rows)
    rows = rows.take(order)
    again, is_dropped = same_as_before(rows, PERIOD), same_as_before(rows, *rows.columns)
    left_out = {REPEAT: int(is_dropped.sum())}
    if keep in ("first", "last") and again.any():
        pick = np.minimum if keep == "first" else np.maximum
        chosen = pick.reduceat(order, np.flatnonzero(~again))
        is_dropped = order != chosen[np.cumsum(~again) - 1]
        left_out[f"another row of the same time is the {keep}"] = int(is_dropped.sum()) - left_out[REPEAT]
    return rows.take(~is_dropped) if is_dropped.any() else rows, left_out


def stream_conflicts(rows: Observations, spec: Stream, period: str | None, key: str) -> dict[str, list[str]]:
    """Why each column has no one latest value. Refuses rows that contradict each other whatever the rules read.

    `period` is the header of the column of periods, if the files have one.
    """
    choose = f"Keep one, or set {key}.keep to first or last"
    give_period = f"Set {key}.period: {period}, and a column's value is that of the latest period then known"
    is_declared = bool(spec.period or spec.lag)
    is_sure = is_declared or squeezed(period or "") in SPELLINGS["period"]
    columns = [name for name in rows.columns if name != PERIOD]
    at_once, again = same_as_before(rows), same_as_before(rows, PERIOD)
    if period and not is_declared and spec.keep != "all" and len(several := np.flatnonzero(at_once & ~again)):
        releases = np.cumsum(~at_once)
        if not is_sure or len(np.unique(releases[several])) > releases[-1] / 2:
            raise Refusal(rows.fault(several[0], f"one release gives several periods. {give_period}"))
    ties = rows.take(again | np.roll(again, -1))
    if is_sure and spec.keep != "all":
        remedy = f"for the same period and time. {choose}, or to all if each row is an event"
        for name in columns:
            Faults(_column_conflicts(ties, name, remedy)).refuse()
    if period and not is_declared and len(old := _older_periods(rows)):
        message = f"this row revises an older period, and would become the latest value. {give_period}"
        return {name: [str(old.fault(0, message))] for name in columns}
    remedy = f"for the same time, and a rule reads its latest value. {choose}"
    found = {name: _column_conflicts(_where_known(ties, name), name, remedy) for name in columns}
    return {name: list(map(str, faults)) for name, faults in found.items() if faults}


def _where_known(rows: Observations, column: str) -> Observations:
    return rows.select(PERIOD, column).take(mask(pa.array(rows.columns[column], from_pandas=True).is_valid()))


def _column_conflicts(rows: Observations, column: str, remedy: str) -> list[Fault]:
    """The faults of the rows that share an instant and a period with the row before, and differ from it in a column."""

    def fault(at: int) -> Fault:
        first, second = sorted((at - 1, at), key=lambda row: (rows.file[row], rows.line[row]))
        place = f"line {rows.line[first]}"
        if rows.file[first] != rows.file[second]:
            place += f" of {rows.file_of(first).name}"
        here, there = map(_shown, np.asarray(rows.columns[column].take([second, first])))
        return rows.fault(second, f"{column} is {here} here and {there} on {place}, {remedy}")

    return capped(np.flatnonzero(same_as_before(rows, PERIOD) & ~same_as_before(rows, PERIOD, column)), fault)


def _older_periods(rows: Observations) -> Observations:
    """The rows for a period older than the one that the asset's release before gave."""
    dated = np.flatnonzero(rows.columns[PERIOD] > NO_PERIOD)
    ticker, period = rows.ticker[dated], rows.columns[PERIOD][dated]
    return rows.take(dated[1:][(ticker[1:] == ticker[:-1]) & (period[1:] < period[:-1])])


def _shown(value: float | str | None) -> str:
    if isinstance(value, str):
        return repr(value[:40])
    return "empty" if value is None or np.isnan(value) else f"{value:.10g}"
