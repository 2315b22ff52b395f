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
from event_panel.inference.effects.tables import effect_tables

PEER = os.environ.get("BENCH_PYTHON", Path(__file__).parent.parent / ".venv-bench" / "bin" / "python")
EVENTS, ASSETS, HORIZONS = 10_000, 100, [1, 5, 20, 60]
MORE_RULES = {
    "overbought": {"when": "rsi(close, 14) > 70"},
    "oversold": {"when": "rsi(close, 14) < 30"},
    "gap_down": {"when": "open < 0.98 * lag(close)"},
}


def measured(study):
    """The least seconds of three from a built dataset to both tables, and the tables."""
    dataset, times = study.pipeline.dataset, []
    dataset.build()
    for _ in range(3):
        started = time.process_time()
        tables = effect_tables(dataset, dataset.inputs.last_day)
        times.append(time.process_time() - started)
    return min(times), tables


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
    seconds, tables = measured(study)
    command = [PEER, Path(__file__).parent / "peers" / "with_eventstudy.py", folder, str(max(HORIZONS))]
    peer = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    ours, path = tables["effects"].to_pandas(), tables["effect_paths"].to_pandas().query("session > 0")["mean_bp"]
    rows = [
        [
            "eventstudy",
            f"{peer['events']:,}",
            *(f"{peer['path_bp'][h - 1]:.6f}" for h in HORIZONS),
            f"{peer['seconds']:.2f}",
        ],
        ["event_panel", f"{ours['events'].min():,}", *(f"{each:.6f}" for each in ours["mean_bp"]), f"{seconds:.2f}"],
    ]
    table("Beside eventstudy", ["", "Events", *(f"{h} sessions, bp" for h in HORIZONS), "Seconds"], rows)
    gap = np.abs(path.to_numpy() - peer["path_bp"]).max()
    print(f"\n{peer['seconds'] / seconds:.0f} times as fast. The paths differ by {gap:.1g} bp at most.")


def large_panel(folder):
    rows = []
    for assets in (100, 500):
        recipe = write_panel(folder / str(assets), assets, events=RULES | MORE_RULES)
        seconds, tables = measured(Study(recipe, home=folder / "home", workers=1, progress=False))
        whole = tables["effects"].to_pandas().query("cut == 'all' and scope == 'asset' and horizon == 1")
        rows.append([str(assets), str(len(whole)), f"{whole['events'].sum():,}", f"{seconds:.1f}"])
    table("Four horizons, two cuts, pairs and paths", ["Assets", "Event types", "Events", "Seconds"], rows)


def effects(folder):
    beside_eventstudy(folder)
    large_panel(folder)
