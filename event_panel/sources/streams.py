"""Stream files -> rows stamped with the time they became known."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Array, Calendar, StreamRows
from event_panel.recipe import Stream
from event_panel.sources.cells.headers import SPELLINGS, column_key, squeezed
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.cells.table import Table, distinct_texts, mask
from event_panel.sources.exchanges import Holidays
from event_panel.sources.files import matches, read_each, stem
from event_panel.sources.known_at import AFTER_CLOSE, known_at
from event_panel.sources.observations import Column, Observations, concatenated, is_text, tickers_in
from event_panel.sources.periods import PERIOD, one_vintage_a_row, read_periods
from event_panel.sources.repeats import stream_conflicts, without_repeats

Spans = Mapping[str, tuple[np.datetime64, np.datetime64]]  # each asset's first and last day
Flaws = dict[str, list[str]]  # the faults of each column's cells
MARKET = [""]  # the tickers of a market-wide file
_TRUE, _FALSE = ["true", "yes"], ["false", "no"]


@dataclass(frozen=True)
class StreamTable:
    """Rows sorted by asset, then by the time they became known, then by period."""

    market_wide: bool
    asset: Array  # empty text throughout a market-wide stream
    known_at: Array
    columns: dict[str, Array]
    flaws: dict[str, list[str]]  # the faults of a column's cells, which count only if a rule uses it
    left_out: dict[str, int]  # by reason
    # Why a column has no one latest value. These count only if a rule reads that.
    conflicts: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def _places(self) -> dict[str, slice]:
        starts = np.flatnonzero(np.append(True, self.asset[1:] != self.asset[:-1]))[: len(self.asset)].tolist()
        return {self.asset[at]: slice(at, stop) for at, stop in zip(starts, [*starts[1:], None], strict=False)}

    @property
    def simultaneous(self) -> int:
        """The number of rows that have the asset and the instant of an earlier row."""
        tied = np.flatnonzero(self.known_at[1:] == self.known_at[:-1])
        return int(np.count_nonzero(self.asset[tied] == self.asset[tied + 1]))

    def rows_for(self, asset: str | None) -> StreamRows:
        rows = StreamRows(self.known_at, self.columns)
        return rows if self.market_wide else rows.take(self._places.get(asset or "", slice(0)))

    def take(self, rows: Any) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, asset=self.asset[rows], known_at=self.known_at[rows], columns=columns)


def read_stream(
    name: str, spec: Stream, folder: Path, calendar: Calendar, spans: Spans, holidays: Holidays = ()
) -> StreamTable:
    """`spans` is empty where the prices could not be read. `holidays` are those that the recipe lists."""
    key, flaws = ("streams", name), Flaws()
    blocks, period = _read_files(spec, key, folder, calendar, spans, holidays, flaws)
    market_wide = blocks[0].tickers == MARKET
    rows = _by_history(_joined(blocks, spans, spec, flaws), spans)
    left_out: dict[str, int] = {}
    if spans and not market_wide:
        remedy = " Name them as the prices do; prices.file_names takes a vendor's words off the names of files"
        rows, left_out = with_prices(rows, spans, key, remedy)
    _refuse_other_years(rows, spans, key)
    flagged = rows.take(rows.columns.pop(AFTER_CLOSE))  # set aside, so that a flag alone makes no row distinct
    rows, repeated = without_repeats(rows, spec.keep)
    conflicts = stream_conflicts(rows, spec, period, ".".join(key))
    columns = rows.arrays()
    periods = columns.pop(PERIOD)
    if spec.period and not spec.lag:
        columns[PERIOD] = periods
    if len(flagged):
        columns[AFTER_CLOSE] = _stamps(rows).isin(_stamps(flagged)).astype(float)
    left_out = {reason: count for reason, count in (left_out | repeated).items() if count}
    assets = np.array(rows.tickers, object)[rows.ticker]
    return StreamTable(market_wide, assets, rows.time, columns, flaws, left_out, conflicts)


def _stamps(rows: Observations) -> Any:
    import pandas as pd

    return pd.MultiIndex.from_arrays([rows.ticker, rows.time])


def _read_files(
    spec: Stream, key: Key, folder: Path, calendar: Calendar, spans: Spans, holidays: Holidays, flaws: Flaws
) -> tuple[list[Observations], str | None]:
    """Each file's rows, and the header of the column of periods, if there is one."""
    names = map(stem, matches(spec.path, folder))
    by_file_name = not (folder / spec.path).is_file() and (not spans or any(each in spans for each in names))

    def read(table: Table) -> tuple[Observations, str | None]:
        table = one_vintage_a_row(table, spec)
        asset, ticker = asset_column(table, spans), spec.asset or (stem(table.file) if by_file_name else "")
        tickers = tickers_in(table, asset, ticker)
        instants, is_late, clock = known_at(table, spec, calendar, holidays, market_wide=asset is None and not ticker)
        table.faults.refuse()
        header, period = read_periods(table, spec, clock[0])
        table.faults.refuse()
        columns = value_columns(table, (*clock, asset), flaws)
        return Observations.of(table, tickers, instants, columns | {PERIOD: period, AFTER_CLOSE: is_late}), header

    faults = Faults()
    files = read_each(spec, folder, key, read, faults)
    if len({rows.tickers == MARKET for rows, _ in files}) > 1:
        faults.append(Fault("only some of its files have an asset column. Make them two streams", key=key))
    faults.refuse()
    return [rows for rows, _ in files], next((header for _, header in files if header), None)


def with_prices(
    rows: Observations, assets: Collection[str], key: Key, remedy: str = ""
) -> tuple[Observations, dict[str, int]]:
    """The rows of the assets that have prices, and the count of the others. Refuses if all are of other assets."""
    known = set(assets)
    has_prices = np.array([ticker in known for ticker in rows.tickers], bool)[rows.ticker]
    if assets and len(rows) and not has_prices.any():
        first = rows.tickers[rows.ticker[0]]
        message = f"none of its assets, such as {first!r}, has prices. {suggest(first, assets)}{remedy}"
        raise Refusal(Fault(message, key=key))
    left_out = {"its asset has no prices": int((~has_prices).sum())}
    return rows if has_prices.all() else rows.take(has_prices), left_out


def _joined(blocks: list[Observations], spans: Spans, spec: Stream, flaws: Flaws) -> Observations:
    """The rows of all the files, with PERIOD and then the columns by name. Adds to `flaws` where the files differ."""
    for name in sorted({name for each in blocks for name, values in each.columns.items() if is_text(values)}):
        parts = [each.columns[name] for each in blocks if name in each.columns]
        if any(not is_text(part) and not np.isnan(part).all() for part in parts):
            flaws.setdefault(name, []).append(f"{spec.path}: {name} is text in some files only. Make them alike")
    rows = concatenated(blocks, spans)
    return rows.select(PERIOD, *sorted(rows.columns))


def _by_history(rows: Observations, spans: Spans) -> Observations:
    """A reused ticker's rows go to its later history from the middle of the gap on."""
    reused = sorted((int(match[2]), match[1]) for asset in spans if (match := re.fullmatch(r"(.+)#(\d+)", asset)))
    for number, ticker in reused:
        earlier, later = ticker if number == 2 else f"{ticker}#{number - 1}", f"{ticker}#{number}"
        if earlier in spans:
            ended, began = spans[earlier][1], spans[later][0]
            is_later = (rows.ticker == rows.tickers.index(earlier)) & (rows.time >= ended + 1 + (began - ended) // 2)
            rows = replace(rows, ticker=np.where(is_later, rows.tickers.index(later), rows.ticker))
    return rows


def _refuse_other_years(rows: Observations, spans: Spans, key: Key) -> None:
    """Rows that all lie outside the prices' years were misread, or are the wrong file."""
    if not spans or not len(rows):
        return
    years = np.array([*spans.values()]).astype("M8[Y]")
    first, last = rows.time.min().astype("M8[Y]"), rows.time.max().astype("M8[Y]")
    if last < years.min() or first > years.max():
        message = (
            f"all its rows are from {first} to {last}, and the prices from {years.min()} to {years.max()}. "
            f"Check its dates, and set {'.'.join(map(str, key))}.date_format if they are misread"
        )
        raise Refusal(Fault(message, key=key))


def asset_column(table: Table, assets: Collection[str]) -> int | None:
    """Of several columns that name the asset, such as a ticker and a PERMNO, the one that the prices use."""
    usual = table.role("asset")
    named = [at for at, name in enumerate(table.names) if squeezed(name) in SPELLINGS["asset"]]
    if usual is None or len(named) < 2 or "asset" in table.settings.columns:
        return usual
    return next(
        (at for at in (usual, *named) if any(each in assets for each in distinct_texts(table.text(at))[0])), usual
    )


def value_columns(table: Table, used: Collection[int | None], flaws: Flaws) -> dict[str, Column]:
    """The columns that are not `used` otherwise, by the names that rules give them. Their faults go to `flaws`."""
    numbers = Numbers(table)
    columns: dict[str, Column] = {}
    for at, header in enumerate(table.names):
        if at in used or not (name := column_key(header)):
            continue
        table.faults.clear()
        if name in columns:
            table.faults.append(Fault(f"two columns are called {header!r}. Rename one", table.file, table.header_line))
        columns[name] = np.full(len(table), np.nan)
        with table.faults.gather():
            columns[name] = _values(table, numbers, at)
        if table.faults:
            flaws.setdefault(name, []).extend(dict.fromkeys(map(str, table.faults)))
    return columns


def _values(table: Table, numbers: Numbers, column: int) -> Column:
    """Numbers if most cells are, 1 and 0 for true and false, and otherwise text."""
    values, bad = numbers.attempt(column)
    if bad.sum() <= np.count_nonzero(~np.isnan(values)):
        numbers.flag(column, bad)
        return np.where(np.isnan(values), np.nan, values)  # NaN has many bit patterns, and digests need one
    cells = table.text(column)
    lower = pc.utf8_lower(cells)
    true, false = (mask(pc.is_in(lower, pa.array(words))) for words in (_TRUE, _FALSE))
    if (true | false).any() and (true | false | is_empty(cells)).all():
        return np.where(true | false, true, np.nan)
    return pc.if_else(pc.equal(cells, ""), None, cells)
