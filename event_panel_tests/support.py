"""Invented studies, and ways to run the command line on them."""

import io
import shutil
import signal
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from event_panel import Refusal, Study
from event_panel.cli import main
from event_panel.sources.exchanges import trading_calendar

ROOT = Path(__file__).parent.parent
LABEL = {"horizon": 2, "up": 0.05, "down": -0.05}
RULES = {
    "drop": {"when": "ret(close) < -0.02", "value": "ret(close)"},
    "trend": {"cross": ["ema(close, 5)", "sma(close, 20)"]},
}
TRAINABLE = {
    "events": RULES,
    "macro": {"calendar": "us"},
    "label": {"horizon": 5, "up": 0.02, "down": -0.02},
    "folds": {"first_test": "2012-01-01", "test": "1y", "validation": "6m"},
    "arms": ["majority", "logistic"],
    "training": {"penalties": [0.1], "epochs": 2},
    "grid": {"d": [8], "layers": [1]},
    "seeds": [0],
}


def sessions(count, start="2021-03-01", exchange="XNYS"):
    first = np.datetime64(start)
    days = trading_calendar(exchange, first, first + 2 * count).date
    return days[days >= first][:count]


def closes(start="2021-03-01", **assets):
    """A long frame from each asset's closes on successive sessions. None is a day without a row."""
    frames = [
        pd.DataFrame({"asset": name, "date": sessions(len(each), start), "close": each})
        for name, each in assets.items()
    ]
    return pd.concat(frames).dropna().reset_index(drop=True)


def walks(assets=6, days=1030, start="2010-01-04", seed=0):
    """Random walks in cents. 1,030 days from 2010 hold the folds 2012 and 2013 of TRAINABLE."""
    steps = [np.random.default_rng([seed, at]).normal(0, 0.015, days) for at in range(assets)]
    return closes(start, **{f"A{at}": (50 * np.exp(each.cumsum())).round(2) for at, each in enumerate(steps)})


def rebounding(prices):
    """The same prices, with a rise of 1% a day from the second to the sixth session after each fall of over 2%."""

    def lifted(close):
        has_fallen = close.pct_change() < -0.02
        return (close * np.exp(0.01 * has_fallen.shift(2, fill_value=False).rolling(5, 1).sum().cumsum())).round(2)

    return prices.assign(close=prices.groupby("asset")["close"].transform(lifted))


def edited(prices, asset, day, factor):
    is_chosen = (prices["asset"] == asset) & (prices["date"] == day)
    return prices.assign(close=prices["close"] * np.where(is_chosen, factor, 1))


def write(folder, files=None, **settings):
    """Write the files and a recipe. A frame, or text with a line end, in the place of a section is its file."""
    folder.mkdir(parents=True, exist_ok=True)
    files = dict(files or {})
    recipe = {"name": "study", "prices": {"path": "prices.csv"}, "label": LABEL} | settings
    for key in ("prices", "universe"):
        if isinstance(recipe.get(key), pd.DataFrame | str):
            files[f"{key}.csv"], recipe[key] = recipe[key], {"path": f"{key}.csv"}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "study.yaml").write_text(
        yaml.safe_dump({k: v for k, v in recipe.items() if v is not None}, sort_keys=False)
    )
    return folder / "study.yaml"


def study(prices=None, files=None, **settings):
    """In the test's own folder."""
    return Study(write(Path.cwd(), files, **settings | ({} if prices is None else {"prices": prices})), progress=False)


def trainable(prices=None, **changes):
    return study(walks() if prices is None else prices, **TRAINABLE | changes)


def refusal(action):
    with pytest.raises(Refusal) as caught:
        action()
    return str(caught.value)


def days(column):
    return [str(each)[:10] for each in column]


def cli(*arguments, status=0, notes=False):
    """Standard output on success. Standard error otherwise, or with `notes`."""
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with redirect_stdout(out), redirect_stderr(err):
        returned = main(list(map(str, arguments)))
    signal.signal(signal.SIGTERM, handler)
    assert returned == status, err.getvalue()
    return err.getvalue() if status or notes else out.getvalue()


def program(name):
    """A program's path. Without it the test is skipped, except in CI, which must have it."""
    import os

    found = shutil.which(name) or next(map(str, sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
