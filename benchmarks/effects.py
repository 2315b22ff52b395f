"""The event study beside the `eventstudy` package, and on a large panel. Times are CPU seconds of one process."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import table
from benchmarks.panel import DAYS, RULES, write_panel
from event_panel import Study
from event_panel.dataset.returns import BEFORE, daily_returns
from event_panel.inference.effects.occurrences import occurrences, study_returns
from event_panel.inference.effects.tables import effect_tables, effects_table, paths_table

PEER = os.environ.get("BENCH_PYTHON", Path(__file__).parent.parent / ".venv-bench" / "bin" / "python")
EVENTS, ASSETS, HORIZONS = 10_000, 100, [1, 5, 20, 60]
MORE_RULES = {
    "overbought": {"when": "rsi(close, 14) > 70"},
    "oversold": {"when": "rsi(close, 14) < 30"},
    "gap_down": {"when": "open < 0.98 * lag(close)"},
}


def timed(action):
    """The least seconds of three, and the result."""
    times = []
    for _ in range(3):
        started = time.process_time()
        result = action()
        times.append(time.process_time() - started)
    return min(times), result


def from_store(study):
    """From a built dataset to both tables."""
    dataset = study.runner.dataset
    return timed(lambda: effect_tables(study.runner.recipe, dataset, dataset.inputs.last_day))


def from_memory(study):
    """The same from prices and events that are read already, as the other package's are."""
    dataset = study.runner.dataset
    panel, last_day, reach = list(map(dataset.inputs.bars, dataset.assets)), dataset.inputs.last_day, max(HORIZONS)
    spec = study.runner.recipe.effects
    types = occurrences(spec, dataset, study_returns(spec, dataset, last_day), last_day)

    def measure():
        returns = daily_returns(panel, dataset.calendar, last_day, reach, "INDEX", True, ["INDEX"])
        return effects_table(returns, types, spec, 0, 0.05), paths_table(returns, types, reach, 0.05)

    return timed(measure)


def beside_eventstudy(folder):
    random = np.random.default_rng(0)
    days = pd.read_csv(write_panel(folder / "days", 1).parent / "prices" / "S0000.csv")["date"]
    index = random.normal(0.0003, 0.01, (DAYS, 1))
    moves = np.hstack([index * random.uniform(0.5, 1.5, ASSETS) + random.normal(0, 0.015, (DAYS, ASSETS)), index])
    returns = pd.DataFrame(moves, pd.Index(days, name="date"), [*(f"S{at}" for at in range(ASSETS)), "INDEX"])
    asset, day = np.divmod(random.choice(ASSETS * (DAYS - 400), EVENTS, replace=False), DAYS - 400)
    events = pd.DataFrame({"asset": returns.columns[asset], "session": returns.index[day + 300]})
    returns.to_csv(folder / "returns.csv")
    events.to_csv(folder / "events.csv", index=False)
    study = Study.from_frames(
        (1 + returns).cumprod().stack().rename_axis(["date", "asset"]).rename("close").reset_index(),
        name="peer",
        folder=folder / "study",
        home=folder / "home",
        workers=1,
        streams={"news": events[["asset"]].assign(known_at=events["session"] + "T15:00Z")},
        events={"news": {"release": "news"}},
        label={"horizon": 20, "up": 0.05, "down": -0.05},
        effects={"against": "beta", "benchmark": "INDEX", "horizons": HORIZONS, "by": [], "pairs": False},
    )
    command = [PEER, Path(__file__).parent / "peers" / "with_eventstudy.py", folder, str(max(HORIZONS))]
    peer = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    (stored, tables), (in_memory, (_, paths)) = from_store(study), from_memory(study)
    rows = []
    for name, seconds, path in (
        ("eventstudy", peer["seconds"], peer["path_bp"]),
        ("event_panel, from memory", in_memory, paths["mean_bp"].to_numpy()[BEFORE + 1 :]),
        ("event_panel, from its store", stored, tables["effect_paths"]["mean_bp"].to_numpy()[BEFORE + 1 :]),
    ):
        gap = np.abs(np.subtract(path, peer["path_bp"])).max()
        rows.append([name, f"{path[19]:.6f}", f"{gap:.0g}", f"{seconds:.3f}", f"{peer['seconds'] / seconds:.0f}"])
    header = ["", "20 sessions, bp", "Largest gap in the path, bp", "Seconds", "Times as fast"]
    table(f"Beside eventstudy, on {peer['events']:,} events", header, rows)


def large_panel(folder):
    rows = []
    for assets in (100, 500):
        recipe = write_panel(folder / str(assets), assets, events=RULES | MORE_RULES)
        seconds, tables = from_store(Study(recipe, home=folder / "home", workers=1, progress=False))
        whole = tables["effects"].to_pandas().query("cut == 'all' and scope == 'asset' and horizon == 1")
        rows.append([str(assets), str(len(whole)), f"{whole['events'].sum():,}", f"{seconds:.1f}"])
    table("Four horizons, two cuts, pairs and paths", ["Assets", "Event types", "Events", "Seconds"], rows)


def effects(folder):
    beside_eventstudy(folder)
    large_panel(folder)
