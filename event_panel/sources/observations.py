"""The one table that prices, streams and attributes are read into. Each row keeps its file and line, for faults."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from event_panel.core.errors import Fault
from event_panel.core.series import Array
from event_panel.sources.cells.table import Table, capped, distinct_texts

# Numbers are in NumPy, with NaN for unknown. Text stays in Arrow, where it is cheaper to move.
Column: TypeAlias = Array | pa.Array
Tickers = tuple[list[str], Array]  # the different tickers, and each row's index into them


@dataclass(frozen=True)
class Observations:
    """Rows as the files give them, each about one ticker at one time."""

    tickers: Sequence[str]
    ticker: Array  # index into tickers
    time: Array  # the day of a price, or the instant at which any other row became known
    columns: dict[str, Column]
    files: Sequence[Path]
    file: Array  # index into files
    line: Array
    headers: dict[str, str] = field(default_factory=dict)  # what a price file calls each column

    @classmethod
    def of(cls, table: Table, tickers: Tickers, time: Array, columns: dict[str, Column]) -> Self:
        return cls(*tickers, time, columns, [table.file], np.zeros(len(table), np.int32), table.lines)

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Array) -> Self:
        """The rows at these indices, or of this mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = {name: values.take(rows) for name, values in self.columns.items()}
        places = {name: getattr(self, name).take(rows) for name in ("ticker", "time", "file", "line")}
        return replace(self, columns=columns, **places)

    def select(self, *columns: str) -> Self:
        return replace(self, columns={name: self.columns[name] for name in columns})

    def arrays(self) -> dict[str, Array]:
        """The columns in NumPy, where text is an array of objects with None for unknown."""
        return {name: np.asarray(values) for name, values in self.columns.items()}

    def file_of(self, row: int) -> Path:
        return self.files[self.file[row]]

    def fault(self, row: int, message: str) -> Fault:
        return Fault(message, self.file_of(row), int(self.line[row]))

    def faults(self, wrong: Array, describe: Callable[[int], str]) -> list[Fault]:
        """A fault for each of the first few rows of a mask, and a count of the rest."""
        return capped(np.flatnonzero(wrong), lambda row: self.fault(row, describe(row)))


def tickers_in(table: Table, column: int | None, otherwise: str) -> Tickers:
    """The tickers in a column or, without one, the same for all rows. Records a fault for each empty cell."""
    if column is None:
        return [otherwise], np.zeros(len(table), np.int32)
    tickers, ticker = distinct_texts(table.text(column))
    if "" in tickers:
        table.flag(ticker == tickers.index(""), lambda row: f"{table.names[column]} is empty. Give the ticker")
    return tickers, ticker


def concatenated(blocks: Sequence[Observations]) -> Observations:
    """The blocks' rows end to end, with the tickers sorted. A column that is text in any block becomes text.

    The columns are removed from the blocks, to save memory.
    """
    tickers = sorted({name for each in blocks for name in each.tickers})
    files = list(dict.fromkeys(file for each in blocks for file in each.files))
    ticker = _renumbered(tickers, [(each.tickers, each.ticker) for each in blocks])
    file = _renumbered(files, [(each.files, each.file) for each in blocks])
    time, line = (np.concatenate([getattr(each, name) for each in blocks]) for name in ("time", "line"))
    columns = {}
    for name in dict.fromkeys([name for each in blocks for name in each.columns]):
        parts = [each.columns.pop(name) if name in each.columns else np.full(len(each), np.nan) for each in blocks]
        if any(map(is_text, parts)):
            columns[name] = pa.concat_arrays([pa.array(part, from_pandas=True).cast(pa.string()) for part in parts])
        else:
            columns[name] = np.concatenate(parts)
    headers = {name: header for each in blocks for name, header in each.headers.items()}
    return Observations(tickers, ticker, time, columns, files, file, line, headers)


def groups(numbers: Array) -> Iterator[tuple[int, Array]]:
    """Each number that occurs, and the rows that have it."""
    parts = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    return ((number, rows) for number, rows in enumerate(parts) if len(rows))


def _renumbered(names: Sequence[Any], parts: list[tuple[Sequence[Any], Array]]) -> Array:
    """Each part has names of its own and indices into them. Returns all the indices as indices into `names`."""
    number = {name: at for at, name in enumerate(names)}
    return np.concatenate([np.array([number[name] for name in own], np.int32)[indices] for own, indices in parts])


def is_text(values: Column) -> bool:
    return isinstance(values, pa.Array)
