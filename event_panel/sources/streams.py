"""Stream files -> rows stamped with the time they became known."""

import re
from collections.abc import Mapping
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
from event_panel.sources import repeats
from event_panel.sources.cells.formats import read_table
from event_panel.sources.cells.headers import SPELLINGS, squeezed
from event_panel.sources.exchanges import Holidays
from event_panel.sources.files import required, stem
from event_panel.sources.periods import one_vintage_a_row
from event_panel.sources.repeats import Rows
from event_panel.sources.stream_rows import FileRows, file_rows

Spans = Mapping[str, tuple[np.datetime64, np.datetime64]]  # each asset's first and last day
PERIOD = "@period"  # the column, in a stream of vintages, of each row's period in days. No rule can name it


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
    key = ("streams", name)
    files = _read_files(spec, key, folder, calendar, spans, holidays)
    flaws: dict[str, list[str]] = {}
    for each in files:
        for column, faults in each.flaws.items():
            flaws.setdefault(column, []).extend(faults)
    market_wide = files[0].asset is None
    assets, rows = _joined(files, spans, spec, flaws)
    left_out = {}
    if spans and len(rows) and not market_wide:
        has_prices = np.array([asset in spans for asset in assets])[rows.asset]
        if not has_prices.any():
            first = assets[rows.asset[0]]
            remedy = "Name them as the prices do; prices.file_names takes a vendor's words off the names of files"
            raise Refusal(
                Fault(f"none of its assets, such as {first!r}, has prices. {suggest(first, spans)} {remedy}", key=key)
            )
        if not has_prices.all():
            left_out["its asset has no prices"] = int((~has_prices).sum())
            rows = rows.take(np.flatnonzero(has_prices))
    _refuse_other_years(rows, spans, key)
    rows, repeated = repeats.ordered(rows, spec.keep)
    period = next((each.period_header for each in files if each.period_header), None)
    conflicts = _conflicts(rows, spec, period, ".".join(key))
    columns = {column: values.to_numpy(zero_copy_only=False) for column, values in rows.columns.items()}
    if spec.period and not spec.lag:
        columns[PERIOD] = rows.period.astype(float)
    left_out = {reason: count for reason, count in (left_out | repeated).items() if count}
    return StreamTable(market_wide, assets[rows.asset], rows.known_at, columns, flaws, left_out, conflicts)


def _read_files(
    spec: Stream, key: Key, folder: Path, calendar: Calendar, spans: Spans, holidays: Holidays
) -> list[FileRows]:
    faults, found = Faults(), []
    files = required(spec.path, folder, key)
    by_file_name = not (folder / spec.path).is_file() and (not spans or any(stem(file) in spans for file in files))
    for file in files:
        with faults.gather():
            table = one_vintage_a_row(read_table(file, spec, key), spec)
            ticker = spec.asset or (stem(file) if by_file_name else None)
            found.append(file_rows(table, spec, calendar, holidays, ticker, spans))
    if len({each.asset is None for each in found}) > 1:
        faults.append(Fault("only some of its files have an asset column. Make them two streams", key=key))
    faults.refuse()
    return found


def _joined(files: list[FileRows], spans: Spans, spec: Stream, flaws: dict[str, list[str]]) -> tuple[Array, Rows]:
    """The assets' names, sorted, and the rows of all the files. Adds to `flaws` where the files are unlike."""
    columns = {}
    for name in sorted({name for each in files for name in each.columns}):
        pieces = [each.columns.get(name, pa.nulls(len(each.line), pa.float64())) for each in files]
        kinds = {piece.type for piece in pieces if piece.null_count < len(piece)}
        if len(kinds) > 1:
            flaws.setdefault(name, []).append(f"{spec.path}: {name} is text in some files only. Make them alike")
        kind = pa.string() if pa.string() in kinds else pa.float64()
        columns[name] = pa.concat_arrays([piece.cast(kind) for piece in pieces])
    known_at, period, line = (
        np.concatenate([getattr(each, name) for each in files]) for name in ("known_at", "period", "line")
    )
    tickers = pa.concat_arrays([pa.repeat("", len(each.line)) if each.asset is None else each.asset for each in files])
    coded = _history_names(tickers, known_at, spans).dictionary_encode()
    assets, rank = np.unique(coded.dictionary.to_numpy(zero_copy_only=False), return_inverse=True)
    file = np.arange(len(files)).repeat([len(each.line) for each in files])
    paths = [each.file for each in files]
    return assets, Rows(rank[coded.indices.to_numpy()], known_at, period.view(np.int64), columns, paths, file, line)


def _history_names(tickers: pa.Array, instants: Array, spans: Spans) -> pa.Array:
    """A reused ticker's rows go to its later history from the middle of the gap on."""
    reused = sorted((int(match[2]), match[1]) for asset in spans if (match := re.fullmatch(r"(.+)#(\d+)", asset)))
    for number, ticker in reused:
        earlier, later = ticker if number == 2 else f"{ticker}#{number - 1}", f"{ticker}#{number}"
        if earlier in spans:
            ended, began = spans[earlier][1], spans[later][0]
            is_later = pc.and_(pc.equal(tickers, earlier), pa.array(instants >= ended + 1 + (began - ended) // 2))
            tickers = pc.if_else(is_later, later, tickers)
    return tickers


def _refuse_other_years(rows: Rows, spans: Spans, key: Key) -> None:
    """Rows that all lie outside the prices' years were misread, or are the wrong file."""
    if not spans or not len(rows):
        return
    years = np.array([*spans.values()]).astype("M8[Y]")
    first, last = rows.known_at.min().astype("M8[Y]"), rows.known_at.max().astype("M8[Y]")
    if last < years.min() or first > years.max():
        message = (
            f"all its rows are from {first} to {last}, and the prices from {years.min()} to {years.max()}. "
            f"Check its dates, and set {'.'.join(map(str, key))}.date_format if they are misread"
        )
        raise Refusal(Fault(message, key=key))


def _conflicts(rows: Rows, spec: Stream, period: str | None, key: str) -> dict[str, list[str]]:
    """Refuses rows that contradict each other whatever the rules. Returns those that leave no one latest value."""
    choose = f"Keep one, or set {key}.keep to first or last"
    give_period = f"Set {key}.period: {period}, and a column's value is that of the latest period then known"
    is_declared = bool(spec.period or spec.lag)
    is_sure = is_declared or squeezed(period or "") in SPELLINGS["period"]
    has_ties = rows.again().any()
    if period and not is_declared and spec.keep != "all" and len(several := repeats.several_periods(rows)):
        releases = np.cumsum(~rows.at_once())
        if not is_sure or len(np.unique(releases[several])) > releases[-1] / 2:
            raise Refusal(rows.fault(several[0], f"one release gives several periods. {give_period}"))
    if is_sure and has_ties and spec.keep != "all":
        remedy = f"for the same period and time. {choose}, or to all if each row is an event"
        for column in rows.columns:
            Faults(repeats.conflicts(rows, column, remedy, among_known=False)).refuse()
    remedy = f"for the same time, and a rule reads its latest value. {choose}"
    found = {column: repeats.conflicts(rows, column, remedy, among_known=True) for column in rows.columns if has_ties}
    if period and not is_declared and len(old := repeats.old_periods(rows)):
        revised = rows.fault(
            old[0], f"this row revises an older period, and would become the latest value. {give_period}"
        )
        found = {column: [revised] for column in rows.columns}
    return {column: list(map(str, faults)) for column, faults in found.items() if faults}
