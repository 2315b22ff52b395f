"""Attribute files -> what each asset is, and from when. They take the form of a stream."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.recipe import Attributes
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.headers import squeezed
from event_panel.sources.cells.table import Table
from event_panel.sources.files import read_each
from event_panel.sources.identifiers import Names, asset_column
from event_panel.sources.observations import Observations, concatenated, is_text, tickers_in
from event_panel.sources.repeats import REPEAT, same_as_before, sort_order
from event_panel.sources.streams import (
    NO_PRICES,
    Flaws,
    StreamTable,
    flag_letter_case,
    rows_by_ticker,
    value_columns,
    with_prices,
)

KEY = ("attributes",)
START_HEADERS = ("start", "startdate", "from")
ALWAYS = np.datetime64("0001-01-01", "us")  # when a row without a start is known


def read_attributes(spec: Attributes, folder: Path, names: Names) -> StreamTable:
    """A row holds from the close of its `start` until the next."""
    flaws, left_out = Flaws(), Counter[str]()
    blocks = read_each(spec, folder, KEY, lambda table: _rows(table, names, flaws), left_out)
    if len({frozenset((name, is_text(values)) for name, values in each.columns.items()) for each in blocks}) > 1:
        raise Refusal(Fault("its files differ in their columns, or in which hold text. Make them alike", key=KEY))
    written = concatenated(blocks)
    distinct = _distinct(names.resolved(written, written.time.astype("M8[D]")))
    priced, lost = with_prices(distinct, names, KEY)
    flag_letter_case(priced, spec, KEY, flaws)
    left_out += Counter({NO_PRICES: len(lost), REPEAT: len(written) - len(distinct)})
    rows = concatenated([*_later_histories(distinct, names.assets), priced])
    rows = rows.take(sort_order(rows))
    assets = np.array(rows.tickers, object)[rows.ticker]
    return StreamTable(False, assets, rows.time, rows.arrays(), flaws, dict(left_out), {}, rows_by_ticker(lost))


def is_undated(attributes: StreamTable) -> bool:
    """Whether any row lacks a start."""
    return bool((attributes.known_at == ALWAYS).any())


def _rows(table: Table, names: Names, flaws: Flaws) -> Observations:
    asset = asset_column(table, names)
    tickers = tickers_in(table, table.required("asset")[0] if asset is None else asset, "")
    # Not every header that starts a spell in the universe: the day on which an asset was listed dates no attribute.
    plain = [at for at, name in enumerate(table.names) if squeezed(name) in START_HEADERS]
    column = table.role("start", None if "start" in table.settings.columns else plain)
    start = np.full(len(table), ALWAYS)
    if column is not None:
        day = read_stamps(table, column, needed=False).day
        start = np.where(np.isnat(day), ALWAYS, day)
    table.faults.refuse()
    return Observations.of(table, tickers, start, value_columns(table, (asset, column), flaws))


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
    described = rows_by_ticker(rows)
    for asset in assets:
        if "#" in asset and asset not in described and (ticker := asset.rpartition("#")[0]) in described:
            own = rows.take((rows.ticker == rows.tickers.index(ticker)) & (rows.time > ALWAYS))
            yield replace(own, tickers=[asset], ticker=np.zeros_like(own.ticker))
