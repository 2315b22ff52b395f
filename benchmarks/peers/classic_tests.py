"""Two packages' test statistics, on a folder's returns.csv with an event for every asset on one day. It prints JSON."""

import json
import sys

import numpy as np
import pandas as pd
from event_study_toolkit.eventstudy import eventstudy
from eventstudystatistics import adjBMP

wide, day, last = pd.read_csv(sys.argv[1], index_col="date", parse_dates=True), sys.argv[2], int(sys.argv[3])
market = wide.pop("INDEX").rename("vwretd")
long = wide.set_axis(range(wide.shape[1]), axis=1).melt(
    ignore_index=False, var_name="permno", value_name="ret_dlst_adj"
)
events = pd.DataFrame({"permno": range(wide.shape[1]), "EVT_DATE": pd.Timestamp(day), "group": 0})
data = long.join(market).reset_index().astype({"date": "M8[ns]", "permno": int})
study = eventstudy(250, 19, 0, last, data, events, groups=["group"])
toolkit = study.getFullSampleTestStatistic("market").iloc[0]

residuals = study.getModelErrors("market")[1]["e"].to_numpy().reshape(len(events), -1)
abnormal = study.getAbnormalReturns("market")["abret"].to_numpy().reshape(len(events), -1)
# That package takes the residuals' products for their correlations, which holds once each has a length of 1.
length, day_0 = np.linalg.norm(residuals, axis=1, keepdims=True), market.index.get_loc(day)
markets = [np.tile(market.iloc[day_0 + a : day_0 + b], (len(events), 1)) for a, b in ((-269, -19), (0, last + 1))]
bmp, adjusted = (
    adjBMP(abnormal / length, residuals / length, *markets, [0, last], adjustment=each).statistic
    for each in (False, True)
)
rows = [("t", "car_t"), ("patell", "tpatell"), ("bmp", "scar_t"), ("sign", "gen_z")]
found = [(test, "event-study-toolkit", toolkit[column]) for test, column in rows]
print(json.dumps([*found, ("bmp", "eventstudystatistics", bmp), ("kolari_pynnonen", "eventstudystatistics", adjusted)]))
