"""What follows the indicators, for pandas and Qlib alike: events, the merge, hashes and labels."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

MACRO = pd.read_csv(Path(__file__).parents[2] / "event_panel" / "data" / "us.csv")
MACRO_TIMES = pd.to_datetime(MACRO["announced_at"], format="ISO8601").to_numpy().astype("M8[us]")
# The first row on which each indicator has a whole window. Qlib gives values before that.
WARM_UP = {
    "shock_down": 61, "shock_up": 61, "year_high": 252, "year_low": 252, "drawdown": 251, "gap_up": 1, "wide_range": 20,
    "volume_spike": 60, "stretched": 19, "trend": 199, "swing": 29, "momentum": 126, "volatility": 271,
}  # fmt: skip
CROSSINGS = ("trend", "swing", "momentum")


def tally(dates, columns):
    """`columns` has each rule's margin (positive where it holds) or rank, and the forward return."""
    counts, times = Counter(), [MACRO_TIMES]
    for name, first in WARM_UP.items():
        values = columns[name][first:]
        if name == "volatility":
            rows = np.flatnonzero(np.diff(np.digitize(values, [0.33, 0.67])))
        elif name in CROSSINGS:
            apart = np.flatnonzero(values)
            rows = apart[1:][np.diff(np.sign(values[apart])) != 0] - 1
        else:
            rows = np.flatnonzero(np.diff((values > 0).astype(np.int8)) > 0)
        counts[name] = len(rows)
        times.append(dates[rows + first + 1].astype("M8[us]"))
    codes = np.repeat(np.arange(len(times)), [len(each) for each in times])
    times = np.concatenate(times)
    order = np.lexsort((codes, times))
    hashlib.sha256(times[order].tobytes() + codes[order].tobytes()).hexdigest()
    return counts + Counter(up=int((columns["forward"] >= 0.05).sum()), down=int((columns["forward"] <= -0.05).sum()))


def report(tallies):
    print(json.dumps(sum(tallies, Counter())))
