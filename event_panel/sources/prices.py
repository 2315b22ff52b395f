"""Price files -> each asset's bars."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from event_panel.recipe.inputs import Prices, Universe
from event_panel.series import Bars, Calendar
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import input_files, stem


@dataclass(frozen=True)
class PriceSummary:
    calendar: Calendar
    left_out: list[dict[str, Any]]  # asset, reason, count
    spells: list[dict[str, Any]]  # asset, start, end, delisting_return, has_prices
    raw: bool  # close was built forwards from raw prices
    notes: list[str]


def read_prices(
    spec: Prices, universe: Universe | None, folder: Path, keep: Callable[[Bars], None]
) -> PriceSummary:
    import pandas as pd

    days = []
    for path in input_files(spec, folder):
        frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
        frame = frame.rename(columns=lambda name: name.lower() if name.lower() in _NAMES else name)
        if "close" not in frame:
            frame = frame.melt("date", var_name="asset", value_name="close")
        if "asset" not in frame:
            frame["asset"] = stem(path)
        frame["date"] = pd.to_datetime(frame["date"])
        frame = frame.dropna(subset="close").sort_values("date")
        frame = frame[frame["date"].between(str(spec.start or "1900-01-01"), str(spec.end or "2200-01-01"))]
        for asset, rows in frame.groupby("asset"):
            if spec.assets is None or asset in spec.assets:
                date = rows["date"].to_numpy().astype("M8[D]")
                columns = {name: rows[name].to_numpy(float) for name in _NAMES[2:] if name in rows}
                keep(Bars(str(asset), date, columns, np.ones(len(date), bool)))
                days += [date[0], date[-1]]
    return PriceSummary(trading_calendar(spec.exchange, min(days), max(days)), [], [], False, [])


_NAMES = ("date", "asset", "open", "high", "low", "close", "volume")
