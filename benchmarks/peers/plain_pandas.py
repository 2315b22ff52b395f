"""The dataset in plain pandas, one file at a time, with nothing validated or written."""

import sys
from pathlib import Path

import pandas as pd
from tally import report, tally


def one(file):
    bars = pd.read_csv(file, engine="pyarrow", parse_dates=["date"])
    close, width = bars["close"], bars["high"] - bars["low"]
    change, highest = close.pct_change(), close.rolling(252).max()
    usual = 3 * change.rolling(60).std().shift()
    columns = {
        "shock_down": -usual - change,
        "shock_up": change - usual,
        "year_high": close - highest.shift(),
        "year_low": close.rolling(252).min().shift() - close,
        "drawdown": 0.8 * highest - close,
        "gap_up": bars["open"] - 1.02 * close.shift(),
        "wide_range": width - 2.5 * width.rolling(20).mean().shift(),
        "volume_spike": bars["volume"] - 3 * bars["volume"].rolling(60).mean().shift(),
        "stretched": (close - close.rolling(20).mean()) / close.rolling(20).std() - 2,
        "trend": close.rolling(50).mean() - close.rolling(200).mean(),
        "swing": close.rolling(10).mean() - close.rolling(30).mean(),
        "momentum": close.pct_change(126),
        "volatility": change.rolling(20).std().rolling(252).rank(pct=True),
        "forward": close.shift(-20) / close - 1,
    }
    return tally(bars["date"].to_numpy(), {name: each.to_numpy() for name, each in columns.items()})


report(map(one, sorted(Path(sys.argv[1]).glob("*.csv"))))
