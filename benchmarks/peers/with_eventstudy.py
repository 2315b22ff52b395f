"""The package `eventstudy` on a folder's returns.csv and events.csv. It prints JSON."""

import json
import sys
import time
from pathlib import Path

import eventstudy
import numpy as np
import pandas as pd

folder, horizon = Path(sys.argv[1]), int(sys.argv[2])
eventstudy.Single.import_returns(folder / "returns.csv")
listed = pd.read_csv(folder / "events.csv")
events = [
    {"security_ticker": asset, "market_ticker": "INDEX", "event_date": np.datetime64(day)}
    for asset, day in zip(listed["asset"], listed["session"], strict=True)
]
times = []
for _ in range(3):
    started = time.process_time()
    found = eventstudy.Multiple.from_list(
        events, eventstudy.Single.market_model, (1, horizon), estimation_size=250, buffer_size=20
    )
    times.append(time.process_time() - started)
print(json.dumps({"seconds": min(times), "events": len(found.sample), "path_bp": (1e4 * found.CAAR).tolist()}))
