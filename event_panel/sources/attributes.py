"""Attribute files -> what each asset is, and from when. They take the form of a stream."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.recipe import Attributes
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.headers import squeezed
from event_panel.sources.cells.table import Table, distinct_texts, mask
from event_panel.sources.files import read_each
from event_panel.sources.observations import Observations, concatenated, is_text
from event_panel.sources.repeats import REPEAT, same_as_before, sort_order
from event_panel.sources.streams import Flaws, StreamTable, asset_column, value_columns, with_prices

KEY = ("attributes",)
START_HEADERS = ("start", "startdate", "from")
ALWAYS = np.datetime64("0001-01-01", "us")  # when a row without a start is known


def read_attributes(spec: Attributes, folder: Path, assets: Collection[str]) -> StreamTable:
    """A row holds from the close of its `start` until the next. `assets` is empty if the prices could not be read."""
    faults, flaws = Faults(), Flaws()
    blocks = read_each(spec, folder, KEY, lambda table: _rows(table, assets, flaws), faults)
    faults.refuse()
    if len({frozenset((name, is_text(values)) for name, values in each.columns.items()) for each in blocks}) > 1:
        raise Refusal(Fault("its files differ in their columns, or in which hold text. Make them alike", key=KEY))
    written = concatenated(blocks)
    distinct = _distinct(written)
    priced, counts = with_prices(distinct, assets, KEY)
    counts[REPEAT] = len(written) - len(distinct)
    left_out = {reason: count for reason, count in counts.items() if count}
    rows = concatenated([*_later_histories(distinct, assets), priced])
    rows = rows.take(sort_order(rows))
    return StreamTable(False, np.array(rows.tickers, object)[rows.ticker], rows.time, rows.arrays(), flaws, left_out)


def is_undated(attributes: StreamTable) -> bool:
    """Whether any row lacks a start."""
    return bool((attributes.known_at == ALWAYS).any())


def _rows(table: Table, assets: Collection[str], flaws: Flaws) -> Observations:
    asset = asset_column(table, assets)
    tickers = table.text(table.required("asset")[0] if asset is None else asset)
    table.flag(mask(pc.equal(tickers, "")), lambda row: "the ticker is empty. Give it")
    # Not every header that starts a spell in the universe: the day on which an asset was listed dates no attribute.
    plain = [at for at, name in enumerate(table.names) if squeezed(name) in START_HEADERS]
    column = table.role("start", None if "start" in table.settings.columns else plain)
    start = np.full(len(table), ALWAYS)
    if column is not None:
        day = read_stamps(table, column, needed=False).day
        start = np.where(np.isnat(day), ALWAYS, day)
    table.faults.refuse()
    return Observations.of(table, distinct_texts(tickers), start, value_columns(table, (asset, column), flaws))


def _distinct(rows: Observations) -> Observations:
    """The rows without exact repeats, in the files' order. Refuses a second row for one ticker and start."""
    order = sort_order(rows)
    rows = rows.take(np.sort(order[~same_as_before(rows.take(order), *rows.columns)]))
    order = np.lexsort((rows.time, rows.ticker))
    is_second = same_as_before(rows.take(order))[np.argsort(order)]
    fault = "has another row with other values. Remove one, or give each its own start"
    Faults(rows.faults(is_second, lambda at: f"{rows.tickers[rows.ticker[at]]} {fault}")).refuse()
    return rows


def _later_histories(rows: Observations, assets: Collection[str]) -> Iterator[Observations]:
    """A reused ticker's later history takes the dated rows of the ticker, unless it has its own."""
    for asset in assets:
        if "#" in asset and asset not in rows.tickers and (ticker := asset.rpartition("#")[0]) in rows.tickers:
            own = rows.take((rows.ticker == rows.tickers.index(ticker)) & (rows.time > ALWAYS))
            yield replace(own, tickers=[asset], ticker=np.zeros_like(own.ticker))
