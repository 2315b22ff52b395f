"""Write a world as the ordinary files of a study."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.simulation.drawing import EVENT_TYPES, World, draw_world
from event_panel.simulation.worlds import ASSETS, EFFECT, EVERY, HORIZON, LAST_YEAR, THRESHOLD, YEARS, Design
from event_panel.sources.exchanges import trading_calendar

RECIPE = """\
# Invented data. truth.json says what was planted and which claims are true.
name: {name}
prices: {{path: prices.csv, exchange: XNYS}}
streams:
  a: {{path: a.csv, known_at: known_at}}
  b: {{path: b.csv, known_at: known_at}}
  c: {{path: c.csv, known_at: known_at}}
events:
  a: {{release: a, value: size}}
  b: {{release: b, value: size}}
  c: {{release: c, value: size}}
macro: {{path: macro.csv, timezone: America/New_York, covers_through: {last_day}}}
label: {{horizon: {horizon}, up: {threshold}, down: -{threshold}}}
samples: {{every: {every}}}
folds: {{first_test: {first_test}-01-01, test: {test}y, validation: {validation}y, train: expanding}}
arms: [majority, logistic, transformer, transformer_macro]
grid: {{d: [32], layers: [2], lambda_g: [1.0e-3]}}
seeds: [0]
"""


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


def _tables(panel: World, days: Array) -> dict[str, pd.DataFrame]:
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
    test = round(0.3 * design.years)
    return RECIPE.format(
        name=f"simulated_{design.name}_{seed}",
        last_day=last_day,
        horizon=HORIZON,
        threshold=THRESHOLD,
        every=EVERY,
        first_test=LAST_YEAR + 1 - test,
        test=test,
        validation=round(0.15 * design.years),
    )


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
