"""How often the verdicts are wrong and right, over many simulated studies with a known answer."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from event_panel.core.digest import SOURCE, digest
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.inference.decision import SUPPORTED
from event_panel.recipe import load_recipe
from event_panel.simulation import Design, simulate
from event_panel.stages.pipeline import Pipeline
from event_panel.stages.scoring import forecasts, judge


@dataclass(frozen=True)
class Judged:
    verdicts: tuple[dict[str, Any], ...]


def calibrate(designs: Sequence[Design], seeds: Iterable[int], store: Store, workers: Workers) -> pd.DataFrame:
    """One row for each world and claim. A finished world is kept, so a second call resumes."""
    code = SOURCE
    worlds = {digest(code, design, seed): (design, seed) for seed in seeds for design in designs}
    missing = [(key, world) for key, world in worlds.items() if store.get(Judged, key) is None]
    for key, judged in workers.map(run_world, missing, title="worlds", total=len(missing)):
        store.put(key, judged)
    rows = []
    for key, (design, seed) in worlds.items():
        world = asdict(design) | {"world": design.name, "seed": seed}
        rows += [
            world | row | {"truth": design.truth.get(row["claim"])}
            for row in (store.get(Judged, key) or Judged(())).verdicts
        ]
    return pd.DataFrame(rows).drop(columns="market_wide")


def run_world(world: tuple[Design, int]) -> Judged:
    """From the files to the verdicts, as `run` goes, without the lock, MLflow and the report."""
    design, seed = world
    with TemporaryDirectory() as folder:
        recipe = load_recipe(simulate(folder=folder, seed=seed, **asdict(design)))
        workers = Workers(1, progress=False).local()
        experiment = Pipeline(recipe, Path(folder), workers).experiment
        verdicts = judge(experiment, forecasts(experiment, experiment.train())).verdicts
    return Judged(tuple(json.loads(verdicts.to_json(orient="records"))))


def rates(worlds: pd.DataFrame) -> pd.DataFrame:
    """The share of `supported` with its exact 95% interval: for each claim where it is false, and where true."""
    from scipy.stats import binomtest

    known = worlds[worlds["truth"].notna()].assign(found=lambda each: each["verdict"] == SUPPORTED)
    false = known[~known["truth"].astype(bool)]
    groups: list[tuple[Any, ...]] = [
        ("false positives", claim, "all", None, rows) for claim, rows in false.groupby("claim")
    ]
    by_world = known[known["truth"].astype(bool)].groupby(["claim", "world", "effect"])
    groups += [("power", *key, rows) for key, rows in by_world]
    table = []
    for measure, claim, world, effect, rows in groups:
        found, placebo = int(rows["found"].sum()), int((rows["route"] == "placebo").sum())
        interval = binomtest(found, len(rows)).proportion_ci()
        counts = {
            "worlds": len(rows),
            "supported": found,
            "rate": found / len(rows),
            "low": interval.low,
            "high": interval.high,
        }
        placebos = {"placebos_called": int((rows["placebos_run"] > 0).sum()), "by_placebos": placebo}
        table.append({"measure": measure, "claim": claim, "world": world, "effect": effect} | counts | placebos)
    return pd.DataFrame(table)
