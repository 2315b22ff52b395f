"""A price file of any layout -> dated rows for each ticker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array
from event_panel.recipe import Prices
from event_panel.sources.cells.dates import AmbiguousDates, Stamps, read_stamps
from event_panel.sources.cells.formats import read_table
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.cells.table import Table, distinct_texts
from event_panel.sources.exchanges import sessions
from event_panel.sources.files import stem
from event_panel.sources.layouts import layout


@dataclass(frozen=True)
class Quotes:
    """Rows as the files give them. `columns` has `close`, `adj_close` or both, and any other of FIELDS."""

    tickers: Sequence[str]
    ticker: Array  # index into tickers
    date: Array
    columns: dict[str, Array]
    files: Sequence[Path]
    file: Array  # index into files
    line: Array

    def __len__(self) -> int:
        return len(self.date)

    def take(self, rows: Any) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        places = {name: getattr(self, name)[rows] for name in ("ticker", "date", "file", "line")}
        return replace(self, columns=columns, **places)

    def fault(self, row: int, message: str) -> Fault:
        return Fault(message, self.files[self.file[row]], int(self.line[row]))


@dataclass(frozen=True)
class PriceFile:
    quotes: list[Quotes]
    tickers: list[str]  # with those that the recipe leaves out
    named_by_file: bool
    date_order: str | None
    faults: list[Fault]


def read_price_file(file: Path, spec: Prices, date_order: str | None = None) -> PriceFile:
    table = read_table(file, spec, ("prices",))
    if not len(table):
        raise table.refusal("has a header and no rows. Export it again, or take it out of the path")
    numbers = Numbers(table)
    groups, asset = layout(table, spec, numbers)
    quotes, stamped = [], {}
    for ticker, roles in groups.items():
        if spec.assets and ticker is not None and ticker not in spec.assets:
            continue
        columns = {role: _field(table, numbers, role, at) for role, at in roles.items() if role != "date"}
        if roles["date"] not in stamped:
            # Where each ticker has its own dates, the shorter ones end in empty cells.
            own_dates = sum(each["date"] == roles["date"] for each in groups.values()) < len(groups)
            needed = ~np.isnan(price(columns)) if own_dates else True
            stamped[roles["date"]] = _days(table, roles["date"], spec, needed, date_order)
        date = stamped[roles["date"]].day
        tickers, codes = [ticker or stem(file)], np.zeros(len(table), np.int32)
        if asset is not None:
            tickers, codes = distinct_texts(table.text(asset))
            if "" in tickers:
                table.flag(codes == tickers.index(""), lambda row: f"{table.names[asset]} is empty. Give the ticker")
        rows = Quotes(tickers, codes, date, columns, [file], np.zeros(len(table), np.int32), table.lines)
        quotes.append(rows.take(~np.isnat(date)) if np.isnat(date).any() else rows)
    order = next((stamps.order for stamps in stamped.values()), None)
    tickers = [*filter(None, groups), *(name for each in quotes for name in each.tickers)]
    return PriceFile(quotes, tickers, asset is None and None in groups, order, table.faults)


def price(columns: dict[str, Array]) -> Array:
    return columns["adj_close" if "adj_close" in columns else "close"]


def by_ticker(blocks: list[Quotes]) -> Iterator[Quotes]:
    """Each ticker's rows from all the blocks, which are used up."""
    if not blocks:
        return
    names = sorted({name for block in blocks for name in block.tickers})
    rank = {name: at for at, name in enumerate(names)}
    ticker = np.concatenate([np.array([rank[name] for name in each.tickers], np.int32)[each.ticker] for each in blocks])
    file = np.repeat(np.arange(len(blocks), dtype=np.int32), [len(each) for each in blocks])
    date, line = (np.concatenate([getattr(each, name) for each in blocks]) for name in ("date", "line"))
    given = [set(each.columns) for each in blocks]
    columns = {
        name: np.concatenate(
            [each.columns.pop(name) if name in each.columns else np.full(len(each), np.nan) for each in blocks]
        )
        for name in set().union(*given)
    }
    whole = Quotes(names, ticker, date, columns, [each.files[0] for each in blocks], file, line)
    order = np.argsort(ticker, kind="stable")
    for name, rows in zip(
        names, np.split(order, np.cumsum(np.bincount(ticker, minlength=len(names)))[:-1]), strict=True
    ):
        own = whole.take(rows)
        sources = np.flatnonzero(np.bincount(own.file)).tolist()
        if len({"adj_close" in given[at] for at in sources}) > 1:
            files = ", ".join(sorted({own.files[at].name for at in sources})[:4])
            raise Refusal(
                own.fault(0, f"only some files of {name} have an adjusted close ({files}). Export them alike")
            )
        if len(own):
            kept = set().union(*(given[at] for at in sources))
            yield replace(own, tickers=[name], columns={each: own.columns[each] for each in kept})


def _field(table: Table, numbers: Numbers, role: str, column: int) -> Array:
    if role != "split":
        return numbers.read(column)
    values, bad = numbers.attempt(column)
    if bad.any():
        ratios = pc.extract_regex(table.text(column), r"^(?P<new>\d+)\s*(?::|/|-?for-?)\s*(?P<old>[1-9]\d*)$")
        new, old = (each.cast(pa.float64()).to_numpy(zero_copy_only=False) for each in ratios.flatten())
        values, bad = np.where(bad, new / old, values), bad & np.isnan(new)
    numbers.flag(column, bad)
    return values


def _days(table: Table, column: int, spec: Prices, needed: Array | bool, order: str | None) -> Stamps:
    try:
        stamps = read_stamps(table, column, needed, order)
    except AmbiguousDates as ambiguous:
        for reading in ambiguous.readings:
            _refuse_unless_daily(table, reading, least=13)
        raise
    day = stamps.day
    if stamps.time is not None and stamps.has_time.any() and (known := day[~np.isnat(day)]).size:
        if len(np.unique(day + stamps.time)) > 3 * len(np.unique(day)) and len(np.unique(stamps.time)) > 2:
            raise table.refusal("is not daily data: it has several times a day. Export one row for each trading day")
        day = stamps.days(sessions(spec.exchange, known.min(), known.max()).calendar.timezone)
    _refuse_unless_daily(table, day, least=6)
    return Stamps(day, order=stamps.order)


def _refuse_unless_daily(table: Table, days: Array, least: int) -> None:
    days = days[~np.isnat(days)].view(np.int64)
    if len(days) < least or np.count_nonzero(np.abs(np.diff(days)) == 1) > len(days) / 2 > 200:
        return
    gaps = np.diff(np.unique(days))
    if len(gaps) + 1 >= least and np.quantile(gaps, 0.1) > 3:
        kind = {7: "weekly", 30: "monthly", 31: "monthly"}.get(
            int(np.median(gaps)), f"{np.median(gaps):.0f} days apart"
        )
        raise table.refusal(f"is not daily data: its rows are {kind}. Export one row for each trading day")
