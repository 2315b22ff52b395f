"""One file of a stream -> its rows, with numbers and text in each column."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array, Calendar
from event_panel.recipe import Stream
from event_panel.sources.cells.headers import SPELLINGS, column_key, squeezed
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.cells.table import Table, distinct_texts, mask
from event_panel.sources.exchanges import Holidays
from event_panel.sources.known_at import known_at
from event_panel.sources.periods import period_column

_TRUE, _FALSE = ["true", "yes"], ["false", "no"]


@dataclass(frozen=True)
class FileRows:
    file: Path
    line: Array
    asset: pa.Array | None  # None in a market-wide file
    known_at: Array
    period: Array  # days; NaT throughout a file without periods
    period_header: str | None
    columns: dict[str, pa.Array]  # float64 or text, with null for unknown
    flaws: dict[str, list[str]]  # the faults of each column's cells


def file_rows(
    table: Table, spec: Stream, calendar: Calendar, holidays: Holidays, ticker: str | None, assets: Collection[str]
) -> FileRows:
    """`ticker` is the asset of a file without a ticker column, and `assets` are those that have prices."""
    column, tickers = _asset_column(table, assets), None
    if column is not None:
        tickers = table.text(column)
        table.flag(mask(pc.equal(tickers, "")), lambda row: f"{table.names[column]} is empty. Give the ticker")
    elif ticker:
        tickers = pa.repeat(ticker, len(table))
    instants, clock = known_at(table, spec, calendar, holidays, market_wide=tickers is None)
    table.faults.refuse()
    header, period = None, np.full(len(table), "NaT", "M8[D]")
    if found := period_column(table, spec, clock[0]):
        header, period = table.names[found[0]], found[1]
    table.faults.refuse()
    return FileRows(table.file, table.lines, tickers, instants, period, header, *_columns(table, (*clock, column)))


def _asset_column(table: Table, assets: Collection[str]) -> int | None:
    """Of several columns that name the asset, such as a ticker and a PERMNO, the one that the prices use."""
    usual = table.role("asset")
    named = [at for at, name in enumerate(table.names) if squeezed(name) in SPELLINGS["asset"]]
    if usual is None or len(named) < 2 or "asset" in table.settings.columns:
        return usual
    return next(
        (at for at in (usual, *named) if any(each in assets for each in distinct_texts(table.text(at))[0])), usual
    )


def _columns(table: Table, used: Collection[int | None]) -> tuple[dict[str, pa.Array], dict[str, list[str]]]:
    numbers = Numbers(table)
    columns: dict[str, pa.Array] = {}
    flaws: dict[str, list[str]] = {}
    for at, header in enumerate(table.names):
        if at in used or not (name := column_key(header)):
            continue
        table.faults.clear()
        if name in columns:
            table.faults.append(Fault(f"two columns are called {header!r}. Rename one", table.file, table.header_line))
        columns[name] = pa.nulls(len(table), pa.float64())
        try:
            columns[name] = _values(table, numbers, at)
        except Refusal as refusal:
            table.faults.extend(refusal.faults)
        if table.faults:
            flaws.setdefault(name, []).extend(dict.fromkeys(map(str, table.faults)))
    return columns, flaws


def _values(table: Table, numbers: Numbers, column: int) -> pa.Array:
    """Numbers if most cells are, 1 and 0 for true and false, and otherwise text."""
    values, bad = numbers.attempt(column)
    if bad.sum() <= np.count_nonzero(~np.isnan(values)):
        numbers.flag(column, bad)
        return pa.array(values, from_pandas=True)
    cells = table.text(column)
    lower = pc.utf8_lower(cells)
    true, false = (mask(pc.is_in(lower, pa.array(words))) for words in (_TRUE, _FALSE))
    if (true | false).any() and (true | false | is_empty(cells)).all():
        return pa.array(true.astype(float), mask=~(true | false))
    return pc.if_else(pc.equal(cells, ""), None, cells)
