"""A stream's rows that share an asset and an instant: their order, and when they contradict each other."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault
from event_panel.core.series import Array
from event_panel.sources.cells.table import capped, mask


@dataclass(frozen=True)
class Rows:
    """The rows of all of a stream's files."""

    asset: Array  # its number among the sorted names
    known_at: Array
    period: Array  # days as integers, the least of which stands for none
    columns: dict[str, pa.Array]
    files: list[Path]
    file: Array  # index into files
    line: Array

    def __len__(self) -> int:
        return len(self.line)

    def take(self, rows: Array) -> Self:
        places: dict[str, Any] = {
            name: getattr(self, name)[rows] for name in ("asset", "known_at", "period", "file", "line")
        }
        return replace(self, columns={name: values.take(rows) for name, values in self.columns.items()}, **places)

    def at_once(self) -> Array:
        """Whether each row has the asset and the instant of the row before."""
        return np.append(False, (self.asset[1:] == self.asset[:-1]) & (self.known_at[1:] == self.known_at[:-1]))[
            : len(self)
        ]

    def again(self) -> Array:
        """Whether each row has the asset, the instant and the period of the row before."""
        return np.asarray(self.at_once() & (self.period == np.roll(self.period, 1)))

    def fault(self, row: int, message: str) -> Fault:
        return Fault(message, self.files[self.file[row]], int(self.line[row]))


def ordered(rows: Rows, keep: str | None) -> tuple[Rows, dict[str, int]]:
    """The rows by asset, time, period and then value, so that a file's order does not count; and those left out."""
    keys = {"@asset": rows.asset, "@known": rows.known_at, "@period": rows.period}
    frame = pa.table(keys | dict(sorted(rows.columns.items())))
    # The sort by values is needed only among ties, and is slow.
    instant = np.argsort(rows.known_at.view(np.int64), kind="stable")
    order = instant[pc.sort_indices(pa.array(rows.asset[instant])).to_numpy()]
    asset, known_at = rows.asset[order], rows.known_at[order]
    is_tied = (asset[1:] == asset[:-1]) & (known_at[1:] == known_at[:-1])
    tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    by_values = pc.sort_indices(frame.take(order[tied]), [(name, "ascending") for name in frame.column_names])
    order[tied] = order[tied][by_values.to_numpy()]
    rows = rows.take(order)

    again = rows.again()
    later = np.flatnonzero(again)
    exact = later[~np.any([_differs(values, later, later - 1) for values in rows.columns.values()], axis=0)]
    dropped = exact
    if keep in ("first", "last") and len(later):
        pick = np.minimum if keep == "first" else np.maximum
        chosen = pick.reduceat(order, np.flatnonzero(~again))
        dropped = np.flatnonzero(order != chosen[np.cumsum(~again) - 1])
    left_out = {
        "an exact repeat of another row": len(exact),
        f"another row of the same time is the {keep}": len(dropped) - len(exact),
    }
    return rows.take(np.delete(np.arange(len(rows)), dropped)) if len(dropped) else rows, left_out


def conflicts(rows: Rows, column: str, remedy: str, among_known: bool) -> list[Fault]:
    """A fault for rows of one instant and period that differ in a column. `among_known` passes over empty cells."""
    again, values = rows.again(), rows.columns[column]
    compared = np.flatnonzero((again | np.roll(again, -1)) & (mask(values.is_valid()) | (not among_known)))
    group = np.cumsum(~again)[compared]
    one, other = compared[:-1][group[1:] == group[:-1]], compared[1:][group[1:] == group[:-1]]

    def fault(at: int) -> Fault:
        first, second = sorted((one[at], other[at]), key=lambda row: (rows.file[row], rows.line[row]))
        place = f"line {rows.line[first]}"
        if rows.file[first] != rows.file[second]:
            place += f" of {rows.files[rows.file[first]].name}"
        here, there = (_shown(values[row].as_py()) for row in (second, first))
        return rows.fault(second, f"{column} is {here} here and {there} on {place}, {remedy}")

    return capped(np.flatnonzero(_differs(values, one, other)), fault)


def several_periods(rows: Rows) -> Array:
    """The rows that share their release with a row for another period."""
    return np.flatnonzero(rows.at_once() & ~rows.again())


def old_periods(rows: Rows) -> Array:
    """The rows for a period older than one that an earlier release gave."""
    is_given = rows.period > np.iinfo(np.int64).min
    given = np.flatnonzero(is_given)
    asset, period = rows.asset[given], rows.period[given]
    return np.asarray(given[1:][(asset[1:] == asset[:-1]) & (period[1:] < period[:-1])])


def _differs(values: pa.Array, one: Array, other: Array) -> Array:
    first, second = values.take(one), values.take(other)
    return np.asarray(mask(pc.not_equal(first, second)) | (mask(first.is_null()) != mask(second.is_null())))


def _shown(value: float | str | None) -> str:
    if value is None:
        return "empty"
    return repr(value[:40]) if isinstance(value, str) else f"{value:.10g}"
