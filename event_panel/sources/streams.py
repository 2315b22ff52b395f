"""Stream files -> rows stamped with the time they became known."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Key, Refusal, suggest
from event_panel.core.series import Array, Calendar, StreamRows
from event_panel.recipe import Attributes, Stream
from event_panel.sources.cells.dates import local_days
from event_panel.sources.cells.headers import column_key, folded
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.cells.table import Table, distinct_texts, mask
from event_panel.sources.exchanges import Holidays
from event_panel.sources.files import matches, read_each, stem
from event_panel.sources.identifiers import Links, Names, asset_column, refuse_if_names_things
from event_panel.sources.known_at import AFTER_CLOSE, known_at
from event_panel.sources.observations import Column, Observations, concatenated, groups, is_text, tickers_in
from event_panel.sources.periods import PERIOD, one_vintage_a_row, read_periods
from event_panel.sources.repeats import stream_conflicts, without_repeats

Spans = Mapping[str, tuple[np.datetime64, np.datetime64]]  # each asset's first and last day
Flaws = dict[str, list[str]]  # the faults of each column's cells
MARKET = [""]  # the tickers of a market-wide file
NO_PRICES = "its asset has no prices"
MOST_CATEGORIES = 500  # a column with more different texts is prose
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
    # By identifier without prices, its rows in the prices' years.
    unmatched: dict[str, int] = field(default_factory=dict)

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
    name: str, spec: Stream, folder: Path, calendar: Calendar, spans: Spans, holidays: Holidays, links: Links
) -> StreamTable:
    """`spans` is empty where the prices could not be read. `holidays` are those that the recipe lists."""
    key, flaws, names, left_out = ("streams", name), Flaws(), Names(spans, links), Counter[str]()
    stems = map(stem, matches(spec.path, folder))
    by_file_name = not (folder / spec.path).is_file() and (not spans or any(map(names.alike, stems)))

    def read(table: Table) -> tuple[Observations, str | None]:
        table = one_vintage_a_row(table, spec)
        ticker = spec.asset or (stem(table.file) if by_file_name else "")
        asset = table.role("asset") if ticker and table.role("asset") is None else asset_column(table, names)
        if asset is None and not ticker and spans:
            refuse_if_names_things(table, names)
        tickers = tickers_in(table, asset, ticker)
        instants, is_late, clock = known_at(table, spec, calendar, holidays, market_wide=asset is None and not ticker)
        table.faults.refuse()
        header, period = read_periods(table, spec, clock[0])
        table.faults.refuse()
        columns = value_columns(table, (*clock, asset), flaws)
        return Observations.of(table, tickers, instants, columns | {PERIOD: period, AFTER_CLOSE: is_late}), header

    blocks, periods = zip(*read_each(spec, folder, key, read, left_out), strict=True)
    if len({rows.tickers == MARKET for rows in blocks}) > 1:
        raise Refusal(Fault("only some of its files have an asset column. Make them two streams", key=key))
    market_wide, rows, unmatched = blocks[0].tickers == MARKET, _joined(blocks, spec, flaws), dict[str, int]()
    if spans and not market_wide:
        rows = _by_history(
            names.resolved(rows, local_days(rows.time, calendar.timezone) if links else rows.time), spans
        )
        rows, lost = with_prices(rows, names, key)
        left_out[NO_PRICES], unmatched = len(lost), rows_by_ticker(lost.take(in_years(lost.time, spans)))
    _refuse_other_years(rows, spans, key)
    flagged = rows.take(rows.columns.pop(AFTER_CLOSE))  # set aside, so that a flag alone makes no row distinct
    flag_letter_case(rows, spec, key, flaws)
    rows, repeated = without_repeats(rows, spec.keep)
    conflicts = stream_conflicts(rows, spec, next(filter(None, periods), None), ".".join(key))
    columns = rows.arrays()
    if not spec.period or spec.lag:
        del columns[PERIOD]
    if len(flagged):
        columns[AFTER_CLOSE] = _stamps(rows).isin(_stamps(flagged)).astype(float)
    assets = np.array(rows.tickers, object)[rows.ticker]
    return StreamTable(
        market_wide, assets, rows.time, columns, flaws, dict(left_out + Counter(repeated)), conflicts, unmatched
    )


def _stamps(rows: Observations) -> Any:
    import pandas as pd

    return pd.MultiIndex.from_arrays([rows.ticker, rows.time])


def with_prices(rows: Observations, names: Names, key: Key) -> tuple[Observations, Observations]:
    """The rows of the assets that have prices, and the others. Refuses if all are of other assets."""
    has_prices = np.array([ticker in names.assets for ticker in rows.tickers], bool)[rows.ticker]
    if names.assets and len(rows) and not has_prices.any():
        first = rows.tickers[rows.ticker[0]]
        message = (
            f"none of its assets, such as {first!r}, has prices. {suggest(names.alike(first) or first, names.assets)} "
            "Link other names to the prices' with identifiers: {path: FILE}, a file of id and asset. "
            "prices.file_names takes a vendor's words off the names of files"
        )
        raise Refusal(Fault(message, key=key))
    return rows if has_prices.all() else rows.take(has_prices), rows.take(~has_prices)


def rows_by_ticker(rows: Observations) -> dict[str, int]:
    return {rows.tickers[at]: len(own) for at, own in groups(rows.ticker)}


def in_years(instants: Array, spans: Spans) -> Array:
    """Whether each instant lies within the years of the prices."""
    years = np.array([*spans.values()]).astype("M8[Y]")
    return np.asarray((instants >= years.min()) & (instants < years.max() + 1))


def flag_letter_case(rows: Observations, spec: Stream | Attributes, key: Key, flaws: Flaws) -> None:
    """Adds to `flaws` the rows whose text is a commoner one when it is `folded`, and so is likely a slip."""
    remedy = f"Write them alike, or set {'.'.join(map(str, key))}.match_case: true if they differ"

    def slips(name: str, cells: pa.Array) -> list[Fault]:
        texts, place = distinct_texts(cells.fill_null(""))
        commonest = {folded(texts[at]): texts[at] for at in np.argsort(np.bincount(place), kind="stable")}
        told = [f"{name} is {text!r} here, and {commonest[folded(text)]!r} in other rows" for text in texts]
        is_slip = np.array([commonest[folded(text)] != text for text in texts], bool)[place]
        return rows.faults(is_slip, lambda at: f"{told[place[at]]}. {remedy}")

    for name, cells in rows.columns.items():
        if isinstance(cells, pa.Array) and not spec.match_case and len(cells[:10_000].unique()) <= MOST_CATEGORIES:
            for fault in slips(name, cells):
                flaws.setdefault(name, []).append(str(fault))


def _joined(blocks: Sequence[Observations], spec: Stream, flaws: Flaws) -> Observations:
    """The rows of all the files, with PERIOD and then the columns by name. Adds to `flaws` where the files differ."""
    for name in sorted({name for each in blocks for name, values in each.columns.items() if is_text(values)}):
        parts = [each.columns[name] for each in blocks if name in each.columns]
        if any(not is_text(part) and not np.isnan(part).all() for part in parts):
            flaws.setdefault(name, []).append(f"{spec.path}: {name} is text in some files only. Make them alike")
    rows = concatenated(blocks)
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
