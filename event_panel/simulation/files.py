"""Write a world as the ordinary files of a study."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.simulation.worlds import (
    ASSETS,
    EFFECT,
    EVENT_TYPES,
    EVERY,
    HORIZON,
    LAST_YEAR,
    LOOKS,
    THRESHOLD,
    YEARS,
    Design,
    Panel,
    draw_world,
)
from event_panel.sources.exchanges import trading_calendar

PRICE_RULES = {
    "shock_down": {"when": "ret(close) < -3 * lag(std(ret(close), 60))", "value": "ret(close)"},
    "shock_up": {"when": "ret(close) > 3 * lag(std(ret(close), 60))", "value": "ret(close)"},
    "big_move": {"when": "abs(ret(close)) > 0.04", "value": "abs(ret(close))"},
    "drawdown": {"when": "close < 0.8 * max(close, 252)"},
    "oversold": {"when": "rsi(close, 14) < 30"},
    "swing": {"cross": ["ema(close, 12)", "ema(close, 26)"]},
    "volatility": {
        "state": "rank(std(ret(close), 20), 252)",
        "edges": [0.33, 0.67],
        "names": ["low", "mid", "high"],
        "value": "std(ret(close), 20)",
    },
}


def simulate(
    world: str,
    folder: Path | str,
    seed: int,
    *,
    effect: float = EFFECT,
    assets: int = ASSETS,
    years: int = YEARS,
    market_wide: bool = False,
) -> Path:
    """Write a study with a known answer into `folder`, and give the path of its recipe.

    `effect` is the planted log-loss gain in nats. No file is ever overwritten.
    """
    design = Design(world, effect, assets, years, market_wide)
    if seed < 0:
        raise Refusal(f"the seed is {seed}. Give 0 or more")
    days = _sessions(years)
    panel = draw_world(design, len(days), seed)
    truth = {
        "version": 1,
        **asdict(design),
        "seed": seed,
        "oracle_gain": round(panel.oracle_gain, 6),
        "daily_drift": round(panel.daily_drift, 8),
        "claims": design.truth,
    }
    files = {name: table.to_csv(index=False) for name, table in _tables(panel, days).items()}
    files["truth.json"] = json.dumps(truth, indent=2) + "\n"
    files["study.yaml"] = _recipe(design, seed, days[-1])
    _write(Path(folder), files)
    return Path(folder) / "study.yaml"


def _sessions(years: int) -> Array:
    """Whole years, and enough of the next for the last test label to end."""
    first, last = np.datetime64(f"{LAST_YEAR + 1 - years}-01-01"), np.datetime64(f"{LAST_YEAR + 1}-02-12")
    days = trading_calendar("XNYS", first, last).date
    return days[(days >= first) & (days <= last)].astype(str).astype(object)


def _tables(panel: Panel, days: Array) -> dict[str, pd.DataFrame]:
    names = np.array([f"SIM{number:04d}" for number in range(panel.close.shape[1])], dtype=object)
    prices = {
        "asset": np.repeat(names, len(days)),
        "date": np.tile(days, len(names)),
        "close": panel.close.T.ravel().astype(np.float32),
    }
    tables = {"prices.csv": pd.DataFrame(prices)}
    for code, event in enumerate(EVENT_TYPES):
        asset, session = np.nonzero(np.equal(panel.event.T, code))
        size = panel.size[session, asset].round(3)
        stream = {"asset": names[asset], "known_at": days[session] + " 08:00", "size": size}
        tables[f"{event}.csv"] = pd.DataFrame(stream)
    # Noon is before the close on half days too, so that day's sample always sees the announcement.
    rows = [(f"{days[at]} 12:00", event, value, "simulated") for at, event, value in panel.announcements]
    tables["macro.csv"] = pd.DataFrame(rows, columns=["announced_at", "event", "value", "source"])
    return tables


def _recipe(design: Design, seed: int, last_day: str) -> str:
    test, validation = round(0.3 * design.years), round(0.15 * design.years)
    recipe: dict[str, Any] = {
        "name": f"simulated_{design.name}_{seed}",
        "prices": {"path": "prices.csv", "exchange": "XNYS"},
        "streams": {event: {"path": f"{event}.csv", "known_at": "known_at"} for event in EVENT_TYPES},
        "events": {event: {"release": event, "value": "size"} for event in EVENT_TYPES},
        "macro": {"path": "macro.csv", "timezone": "America/New_York", "covers_through": last_day},
        "label": {"horizon": HORIZON, "up": THRESHOLD, "down": -THRESHOLD},
        "samples": {"every": EVERY},
        "folds": {"first_test": f"{LAST_YEAR + 1 - test}-01-01", "test": f"{test}y", "validation": f"{validation}y"},
        "arms": ["majority", "logistic", "transformer", "transformer_macro"],
        "grid": {"d": [32], "layers": [2], "lambda_g": [1e-3]},
        "seeds": [0],
    }
    if design.world == "garch":
        recipe |= {"streams": {}, "events": PRICE_RULES, "arms": ["majority", "logistic"]}
    if design.world == "looks":
        recipe["folds"] = {"first_test": f"{LAST_YEAR + 1 - LOOKS}-01-01", "test": "1y", "validation": "2y"}
        recipe["grid"] = {"d": [16], "layers": [1], "lambda_g": [1e-3]}
        recipe["claims"] = {
            "event_a": {"arm": "logistic", "without": ["a"]},
            "tree_direction": {"arm": "trees", "against": "logistic", "part": "direction"},
        }
    heading = "# Invented data. truth.json says what was planted and which claims are true.\n"
    return heading + yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None, width=120)


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write the files that are missing. One that is there must already hold the same text."""
    wanted = {folder / name: text.encode() for name, text in files.items()}
    try:
        if taken := [path.name for path, data in wanted.items() if path.exists() and path.read_bytes() != data]:
            raise Refusal(
                f"{folder} already holds a different {', '.join(taken)}, and nothing was written. Name a new folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        for path, data in wanted.items():
            if not path.exists():
                path.write_bytes(data)
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}. Name another folder") from None
