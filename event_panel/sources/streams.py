"""Stream files -> rows stamped with the time they became known."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.series import Array, Calendar, StreamRows
from event_panel.recipe import Stream
from event_panel.sources.cells.dates import looks_like_date, read_stamps
from event_panel.sources.cells.formats import read_table
from event_panel.sources.cells.headers import column_key
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.cells.table import Table, mask
from event_panel.sources.files import required, stem
from event_panel.sources.known_at import known_at

Spans = Mapping[str, tuple[np.datetime64, np.datetime64]]  # each asset's first and last day
_TRUE, _FALSE = ["true", "yes"], ["false", "no"]


@dataclass(frozen=True)
class StreamTable:
    """Rows sorted by asset, then by the time they became known."""

    market_wide: bool
    asset: Array  # empty text throughout a market-wide stream
    known_at: Array
    columns: dict[str, Array]
    flaws: dict[str, list[str]]  # the faults of a column's cells, which count only if a rule uses it
    left_out: dict[str, int]  # by reason

    @cached_property
    def _places(self) -> dict[str, slice]:
        starts = np.flatnonzero(np.append(True, self.asset[1:] != self.asset[:-1]))[: len(self.asset)].tolist()
        return {self.asset[at]: slice(at, stop) for at, stop in zip(starts, [*starts[1:], None], strict=False)}

    def rows_for(self, asset: str | None) -> StreamRows:
        rows = StreamRows(self.known_at, self.columns)
        return rows if self.market_wide else rows.take(self._places.get(asset or "", slice(0)))

    def take(self, rows: Any) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, asset=self.asset[rows], known_at=self.known_at[rows], columns=columns)


def read_stream(name: str, spec: Stream, folder: Path, calendar: Calendar, spans: Spans) -> StreamTable:
    """`spans` is empty where the prices could not be read."""
    import pandas as pd

    key, faults = ("streams", name), Faults()
    files = required(spec.path, folder, key)
    by_file_name = not (folder / spec.path).is_file() and (not spans or any(stem(file) in spans for file in files))
    frames = []
    flaws: dict[str, list[str]] = {}
    for file in files:
        with faults.gather():
            table = read_table(file, spec, key)
            frames.append(pd.DataFrame(_rows(table, spec, calendar, stem(file) if by_file_name else None, flaws)))
    if len({"@asset" in frame for frame in frames}) > 1:
        faults.append(Fault("only some of its files have an asset column. Make them two streams", key=key))
    faults.refuse()
    frame = pd.concat(frames, ignore_index=True)
    names = sorted(column for column in frame if not column.startswith("@"))
    texts = [column for column in names if frame[column].dtype != float]
    for column in texts:
        if any(each[column].dtype == float and each[column].notna().any() for each in frames if column in each):
            flaws.setdefault(column, []).append(f"{spec.path}: {column} is text in some files only. Make them alike")
        frame[column] = frame[column].astype("str")
    market_wide, left_out = "@asset" not in frame, Counter[str]()
    frame["@asset"] = "" if market_wide else _history_names(frame["@asset"], frame["@known"].to_numpy(), spans)
    if not market_wide and spans:
        is_known = frame["@asset"].isin(spans)
        if len(frame) and not is_known.any():
            first = frame["@asset"].iloc[0]
            raise Refusal(Fault(f"none of its assets, such as {first!r}, has prices. {suggest(first, spans)}", key=key))
        left_out["its asset has no prices"], frame = int((~is_known).sum()), frame[is_known]
    # Rows of one instant go by period and then by value, so the order of the file does not count.
    ordered = frame.drop_duplicates().sort_values(["@asset", "@known", *["@period"] * ("@period" in frame), *names])
    left_out["an exact repeat of another row"] = len(frame) - len(ordered)
    columns = {
        column: ordered[column].to_numpy(object, na_value=None) if column in texts else ordered[column].to_numpy()
        for column in names
    }
    instants = ordered["@known"].to_numpy().astype("M8[us]")
    return StreamTable(market_wide, ordered["@asset"].to_numpy(object), instants, columns, flaws, dict(+left_out))


def _rows(
    table: Table, spec: Stream, calendar: Calendar, ticker: str | None, flaws: dict[str, list[str]]
) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    asset = table.role("asset")
    if asset is not None:
        rows["@asset"] = tickers = table.text(asset).to_numpy(zero_copy_only=False)
        table.flag(tickers == "", lambda row: f"{table.names[asset]} is empty. Give the ticker")
    elif spec.asset or ticker:
        rows["@asset"] = np.full(len(table), spec.asset or ticker, object)
    rows["@known"], clock = known_at(table, spec, calendar, "@asset" not in rows)
    table.faults.refuse()
    if (period := table.role("period")) is not None and len(table) and looks_like_date(table.text(period)[0].as_py()):
        with Faults().gather():  # it only breaks ties, so any spelling will do
            rows["@period"] = read_stamps(replace(table, faults=Faults()), period, needed=False).day.astype("M8[s]")
    numbers = Numbers(table)
    for at, header in enumerate(table.names):
        if at in (*clock, asset) or not (name := column_key(header)):
            continue
        table.faults.clear()
        if name in rows:
            table.faults.append(Fault(f"two columns are called {header!r}. Rename one", table.file, table.header_line))
        rows[name] = np.full(len(table), np.nan)
        try:
            rows[name] = _values(table, numbers, at)
        except Refusal as refusal:
            table.faults.extend(refusal.faults)
        if table.faults:
            flaws.setdefault(name, []).extend(dict.fromkeys(map(str, table.faults)))
    return rows


def _values(table: Table, numbers: Numbers, column: int) -> Array:
    """Numbers if most cells are, 1 and 0 for true and false, and otherwise text."""
    values, bad = numbers.attempt(column)
    if bad.sum() <= np.count_nonzero(~np.isnan(values)):
        numbers.flag(column, bad)
        return values
    cells = table.text(column)
    true, false = (mask(pc.is_in(pc.utf8_lower(cells), pa.array(words))) for words in (_TRUE, _FALSE))
    if (true | false | is_empty(cells)).all():
        return np.where(true | false, true, np.nan)
    return np.asarray(pc.if_else(pc.equal(cells, ""), None, cells).to_numpy(zero_copy_only=False))


def _history_names(tickers: Any, instants: Array, spans: Spans) -> Array:
    """A reused ticker's rows go to its later history from the middle of the gap on."""
    names = tickers.to_numpy(object, copy=True)
    reused = sorted((int(match[2]), match[1]) for asset in spans if (match := re.fullmatch(r"(.+)#(\d+)", asset)))
    for number, ticker in reused:
        earlier, later = ticker if number == 2 else f"{ticker}#{number - 1}", f"{ticker}#{number}"
        if earlier in spans:
            ended, began = spans[earlier][1], spans[later][0]
            names[(names == earlier) & (instants >= ended + 1 + (began - ended) // 2)] = later
    return np.asarray(names)
