"""The packages `eventstudy` and `eventstudystatistics` on a folder's returns.csv and events.csv. It prints JSON."""

import json
import sys
import time
from pathlib import Path

import eventstudy
import eventstudystatistics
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
        events, eventstudy.Single.market_model, (1, horizon), estimation_size=250, buffer_size=20, keep_model=True
    )
    times.append(time.process_time() - started)
residuals = np.array([each.model.resid for each in found.sample])
abnormal = np.array([each.AR for each in found.sample])
market = pd.read_csv(folder / "returns.csv", index_col="date")["INDEX"]
day_0 = market.index.get_indexer(listed["session"])[:, None]
before, inside = (market.to_numpy()[day_0 + days] for days in (np.arange(-269, -19), np.arange(1, horizon + 1)))
statistics = {
    "bmp": eventstudystatistics.adjBMP(
        abnormal, residuals, before, inside, [0, horizon - 1], adjustment=False
    ).statistic
}
result = {"seconds": min(times), "events": len(found.sample), "path_bp": (1e4 * found.CAAR).tolist()}
print(json.dumps(result | {"statistics": statistics}))
