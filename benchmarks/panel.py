"""An invented panel of daily bars, one CSV file an asset, and a recipe with 13 rules."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml

from event_panel.sources.exchanges import trading_calendar

DAYS = 5000
RULES = {
    "shock_down": {"when": "ret(close) < -3 * lag(std(ret(close), 60))", "value": "ret(close)"},
    "shock_up": {"when": "ret(close) > 3 * lag(std(ret(close), 60))", "value": "ret(close)"},
    "year_high": {"when": "close > lag(max(close, 252))"},
    "year_low": {"when": "close < lag(min(close, 252))"},
    "drawdown": {"when": "close < 0.8 * max(close, 252)"},
    "gap_up": {"when": "open > 1.02 * lag(close)"},
    "wide_range": {"when": "high - low > 2.5 * lag(sma(high - low, 20))"},
    "volume_spike": {"when": "volume > 3 * lag(sma(volume, 60))"},
    "stretched": {"when": "zscore(close, 20) > 2"},
    "trend": {"cross": ["sma(close, 50)", "sma(close, 200)"]},
    "swing": {"cross": ["sma(close, 10)", "sma(close, 30)"]},
    "momentum": {"cross": ["ret(close, 126)", 0]},
    "volatility": {"state": "rank(std(ret(close), 20), 252)", "edges": [0.33, 0.67], "names": ["low", "mid", "high"]},
}
RECIPE = {
    "name": "bench",
    "prices": {"path": "prices"},
    "events": RULES,
    "macro": {"calendar": "us"},
    "label": {"horizon": 20, "up": 0.05, "down": -0.05},
    "folds": {"first_test": "2013-01-01", "test": "2y", "validation": "2y"},
    "arms": ["majority", "logistic", "gru", "transformer", "transformer_macro"],
    "grid": {"d": [64], "layers": [2], "lambda_g": [1e-3]},
    "seeds": [0],
}


def write_panel(folder, assets, messy=False, **changes):
    """`messy` files are newest first, with semicolons, decimal commas, day-first dates and a title."""
    (folder / "prices").mkdir(parents=True)
    days = trading_calendar("XNYS", np.datetime64("2003-01-01"), np.datetime64("2023-06-30")).date
    days = days[days <= np.datetime64("2023-06-30")][-DAYS:]
    dotted = pd.DatetimeIndex(days).strftime("%d.%m.%Y")
    for number in range(assets):
        random = np.random.default_rng(number)
        spread = 0.016 * np.exp(np.convolve(random.normal(0, 0.04, DAYS + 99), np.ones(100), "valid"))
        close = 80 * np.exp(np.cumsum(spread * random.standard_t(6, DAYS) * 0.8 + 0.0002))
        opening = np.append(close[0], close[:-1]) * np.exp(0.4 * spread * random.normal(size=DAYS))
        above, below = np.exp(0.5 * spread * np.abs(random.normal(size=(2, DAYS))))
        prices = [opening, np.maximum(opening, close) * above, np.minimum(opening, close) / below, close]
        columns = dict(zip(("open", "high", "low", "close"), np.round(prices, 4), strict=True))
        columns = {"date": days, **columns, "volume": random.lognormal(14, 0.5, DAYS).astype(int)}
        file = folder / "prices" / f"S{number:04d}.csv"
        if messy:
            text = pd.DataFrame(columns | {"date": dotted})[::-1].to_csv(sep=";", decimal=",", index=False)
            file.write_text(f"Kurse f\u00fcr S{number:04d}\n\n{text}", "cp1252", newline="\r\n")
        else:
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(quoting_header="none"))
    (folder / "study.yaml").write_text(yaml.safe_dump(RECIPE | changes))
    return folder / "study.yaml"


def write_long(folder, panel):
    """The same panel in one file, with a ticker column and in order of date."""
    folder.mkdir()
    frames = (pd.read_csv(file).assign(ticker=file.stem) for file in sorted(panel.glob("prices/*.csv")))
    pd.concat(frames).sort_values("date", kind="stable").to_csv(folder / "prices.csv", index=False)
    (folder / "study.yaml").write_text(yaml.safe_dump(RECIPE | {"prices": {"path": "prices.csv"}}))


def many_rules(count):
    """Rules of five families over ever longer windows, so that ten times the rules give about ten times the events."""
    families = (
        lambda n: {"when": f"ret(close, {n}) < -2 * lag(std(ret(close, {n}), 120))", "value": f"ret(close, {n})"},
        lambda n: {"when": f"zscore(close, {n + 10}) > 2.3"},
        lambda n: {"when": f"volume > 3.2 * lag(sma(volume, {n + 10}))", "value": "ret(close)"},
        lambda n: {"cross": [f"sma(close, {n + 20})", f"sma(close, {n + 150})"]},
        lambda n: {"when": f"high - low > 3 * lag(sma(high - low, {n + 10}))"},
    )
    return {f"rule_{at}": families[at % 5](1 + at // 5) for at in range(count)}
