"""Attribute files -> what each asset is, and from when. They take the form of a stream."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.series import Array
from event_panel.recipe import Attributes
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.formats import read_table
from event_panel.sources.cells.headers import squeezed
from event_panel.sources.cells.table import Table, capped
from event_panel.sources.files import required
from event_panel.sources.stream_rows import asset_column, value_columns
from event_panel.sources.streams import StreamTable

if TYPE_CHECKING:
    import pandas as pd

KEY = ("attributes",)
START_HEADERS = ("start", "startdate", "from")
ALWAYS = np.datetime64("0001-01-01", "us")  # when a row without a start is known


def read_attributes(spec: Attributes, folder: Path, assets: Collection[str]) -> StreamTable:
    """A row holds from the close of its `start` until the next. `assets` is empty if the prices could not be read."""
    import pandas as pd

    faults, frames, flaws = Faults(), [], dict[str, list[str]]()
    for file in required(spec.path, folder, KEY):
        with faults.gather():
            frames.append(_rows(read_table(file, spec, KEY), assets, flaws))
    faults.refuse()
    if len({tuple(sorted(map(str, frame.dtypes.items()))) for frame in frames}) > 1:
        raise Refusal(Fault("its files differ in their columns, or in which hold text. Make them alike", key=KEY))
    frame = pd.concat(frames, ignore_index=True)
    names = [name for name in frame if not name.startswith("@")]
    distinct = frame.drop_duplicates(["@asset", "@start", *names])
    _refuse_conflicts(distinct)
    # A reused ticker's later history takes the dated rows of the ticker, unless it has its own.
    dated, listed = distinct[distinct["@start"] > ALWAYS], set(distinct["@asset"])
    reused = [asset for asset in assets if "#" in asset and asset not in listed]
    later = [dated[dated["@asset"] == asset.rpartition("#")[0]].assign(**{"@asset": asset}) for asset in reused]
    has_prices = distinct["@asset"].isin(assets)
    if assets and len(distinct) and not has_prices.any():
        first = distinct["@asset"].iloc[0]
        raise Refusal(Fault(f"none of its assets, such as {first!r}, has prices. {suggest(first, assets)}", key=KEY))
    rows = pd.concat([distinct[has_prices], *later]).sort_values(["@asset", "@start"])
    counts = {
        "its asset has no prices": (~has_prices).sum(),
        "an exact repeat of another row": len(frame) - len(distinct),
    }
    left_out = {reason: int(count) for reason, count in counts.items() if count}
    columns = {name: _values(rows[name]) for name in names}
    return StreamTable(False, _values(rows["@asset"]), rows["@start"].to_numpy("M8[us]"), columns, flaws, left_out)


def is_undated(attributes: StreamTable) -> bool:
    """Whether any row lacks a start."""
    return bool((attributes.known_at == ALWAYS).any())


def _rows(table: Table, assets: Collection[str], flaws: dict[str, list[str]]) -> "pd.DataFrame":
    import pandas as pd

    asset = asset_column(table, assets)
    tickers = table.text(table.required("asset")[0] if asset is None else asset).to_pandas()
    table.flag((tickers == "").to_numpy(), lambda row: "the ticker is empty. Give it")
    # Not every header that starts a spell in the universe: the day on which an asset was listed dates no attribute.
    plain = [at for at, name in enumerate(table.names) if squeezed(name) in START_HEADERS]
    column, start = (
        table.role("start", None if "start" in table.settings.columns else plain),
        np.full(len(table), ALWAYS),
    )
    if column is not None:
        day = read_stamps(table, column, needed=False).day
        start = np.where(np.isnat(day), ALWAYS, day)
    table.faults.refuse()
    columns, own_flaws = value_columns(table, (asset, column))
    for name, each in own_flaws.items():
        flaws.setdefault(name, []).extend(each)
    about = {"@asset": tickers, "@start": start, "@file": str(table.file), "@line": table.lines}
    return pd.DataFrame(about | {name: each.to_pandas() for name, each in columns.items()})


def _refuse_conflicts(rows: "pd.DataFrame") -> None:
    def fault(at: int) -> Fault:
        row = rows.iloc[at]
        message = f"{row['@asset']} has another row with other values. Remove one, or give each its own start"
        return Fault(message, row["@file"], int(row["@line"]))

    if faults := capped(np.flatnonzero(rows.duplicated(["@asset", "@start"])), fault):
        raise Refusal(*faults)


def _values(column: "pd.Series") -> Array:
    return np.asarray(column.to_numpy() if column.dtype == float else column.to_numpy(object, na_value=None))
