"""Stream files -> rows stamped with the time they became known."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from event_panel.recipe.inputs import Stream
from event_panel.series import Array, Calendar, StreamRows
from event_panel.sources.files import required


@dataclass(frozen=True)
class StreamTable:
    """Rows sorted by asset, then by the time they became known."""

    market_wide: bool
    asset: Array  # empty text throughout a market-wide stream
    known_at: Array
    columns: dict[str, Array]
    left_out: list[dict[str, Any]]  # asset, reason, count

    def rows_for(self, asset: str | None) -> StreamRows:
        rows = StreamRows(self.known_at, self.columns)
        if self.market_wide:
            return rows
        name = np.array([asset or ""], dtype=object)
        first, last = np.searchsorted(self.asset, name, "left"), np.searchsorted(self.asset, name, "right")
        return rows.take(slice(first[0], last[0]))


def instants(texts: Any, timezone: str) -> Array:
    import pandas as pd

    times = pd.to_datetime(texts, format="ISO8601")
    times = times.where(times != times.dt.normalize(), times + pd.Timedelta(days=1, microseconds=-1))
    if times.dt.tz is None:
        times = times.dt.tz_localize(timezone)
    return np.asarray(times.dt.tz_convert(None).to_numpy().astype("M8[us]"))


def read_stream(
    name: str,
    spec: Stream,
    folder: Path,
    calendar: Calendar,
    spans: Mapping[str, tuple[np.datetime64, np.datetime64]],
) -> StreamTable:
    import pandas as pd

    frame = pd.read_csv(required(spec.path, folder, ("streams", name))[0])
    known_at = instants(frame.pop(spec.known_at or "known_at"), spec.timezone or calendar.timezone)
    market_wide = "asset" not in frame
    asset = np.full(len(frame), "", object) if market_wide else frame.pop("asset").to_numpy(object)
    order = np.lexsort((known_at, asset.astype(str)))
    columns = {
        name: cells.to_numpy(float if cells.dtype.kind in "if" else object)[order]
        for name, cells in frame.items()
    }
    return StreamTable(market_wide, asset[order], known_at[order], columns, [])
