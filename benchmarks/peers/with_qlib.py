"""Qlib on the same work. It runs in the benchmark's own environment."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import qlib
from tally import report, tally

CHANGE = "($close/Ref($close,1)-1)"
FIELDS = {
    "shock_down": f"0-3*Ref(Std({CHANGE},60),1)-{CHANGE}",
    "shock_up": f"{CHANGE}-3*Ref(Std({CHANGE},60),1)",
    "year_high": "$close-Ref(Max($close,252),1)",
    "year_low": "Ref(Min($close,252),1)-$close",
    "drawdown": "0.8*Max($close,252)-$close",
    "gap_up": "$open-1.02*Ref($close,1)",
    "wide_range": "$high-$low-2.5*Ref(Mean($high-$low,20),1)",
    "volume_spike": "$volume-3*Ref(Mean($volume,60),1)",
    "stretched": "($close-Mean($close,20))/Std($close,20)-2",
    "trend": "Mean($close,50)-Mean($close,200)",
    "swing": "Mean($close,10)-Mean($close,30)",
    "momentum": "$close/Ref($close,126)-1",
    "volatility": f"Rank(Std({CHANGE},20),252)",
    "forward": "Ref($close,-20)/$close-1",
}


def convert(prices, target):
    """Its wheel has no converter, so this writes its files through its storage classes."""
    from qlib.data.storage.file_storage import FileCalendarStorage, FileFeatureStorage, FileInstrumentStorage

    for name in ("calendars", "instruments", "features"):
        Path(target, name).mkdir(parents=True)
    Path(target, "calendars", "day.txt").touch()
    qlib.init(provider_uri=target, logging_level="ERROR")
    spans = {}
    for file in sorted(Path(prices).glob("*.csv")):
        bars = pd.read_csv(file)
        spans[file.stem] = bars["date"].iloc[0], bars["date"].iloc[-1]
        Path(target, "features", file.stem.lower()).mkdir()
        for field in bars.columns[1:]:
            FileFeatureStorage(file.stem, field, "day").write(bars[field].to_numpy(np.float32), 0)
    FileCalendarStorage("day", False).extend(bars["date"].tolist())
    FileInstrumentStorage("all", "day").uri.write_text("".join(f"{name}\t{a}\t{b}\n" for name, (a, b) in spans.items()))


def dataset(target, kernels):
    from qlib.data import D

    qlib.init(provider_uri=target, kernels=int(kernels), logging_level="ERROR")
    frame = D.features(D.instruments("all"), list(FIELDS.values()))
    groups = (rows for _, rows in frame.groupby(level="instrument"))
    report(
        tally(rows.index.get_level_values(1).to_numpy(), dict(zip(FIELDS, rows.to_numpy().T, strict=True)))
        for rows in groups
    )


if __name__ == "__main__":
    {"convert": convert, "dataset": dataset}[sys.argv[1]](*sys.argv[2:])
