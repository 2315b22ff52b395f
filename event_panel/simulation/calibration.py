"""How often the verdicts are wrong and right, over many studies with a known answer."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from event_panel.arms.experiment import Experiment
from event_panel.core.digest import SOURCE, digest
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.building import build_in_memory
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.input_files import read_inputs
from event_panel.inference.claims import study_claims
from event_panel.inference.judge import SUPPORTED
from event_panel.inference.looks import LookPlan
from event_panel.pipeline.scoring import forecasts, judge
from event_panel.recipe import Grid, Macro, Recipe, load_recipe
from event_panel.simulation.files import simulate
from event_panel.simulation.planting import planted
from event_panel.simulation.shapes import Plant
from event_panel.simulation.worlds import Design

FAMILY = "any but the primary"


@dataclass(frozen=True)
class Judged:
    """The rows of one study's verdicts, in a form that the store can keep."""

    verdicts: tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class RealWorld:
    """A plant in the prices of a recipe, with its label, folds and calendar. Its events stay beside a program's."""

    recipe: Recipe
    plant: Plant
    home: Path  # whose store holds the prices once they are read

    def dataset(self, workers: Workers) -> Dataset:
        # Where `events` is asked alone it has the whole of alpha, which is the harder test of false support.
        is_alone = self.plant.truth == {"events": False}
        arms = ("logistic",) if is_alone else ("logistic", "transformer", "transformer_macro")
        macro = self.recipe.macro or Macro.model_validate({"calendar": "us"})
        changed: dict[str, Any] = {
            "macro": macro,
            "arms": arms,
            "grid": Grid(),
            "seeds": (0,),
            "claims": {},
            "schedule": None,
        }
        events = {} if self.plant.shape in ("noise", "drift", "cycle") else self.recipe.events
        return _dataset(self.recipe.model_copy(update=changed | {"events": events}), self.home, workers)


World = Design | RealWorld


def calibrate(worlds: Sequence[World], seeds: Iterable[int], store: Store, workers: Workers) -> pd.DataFrame:
    """One row for each world, seed and claim. A finished one is kept, so a second call resumes."""
    identities = [_identity(world, workers) for world in worlds]
    jobs = {
        digest(SOURCE, identity, seed): (world, seed)
        for seed in seeds
        for world, identity in zip(worlds, identities, strict=True)
    }
    missing = [(key, job) for key, job in jobs.items() if store.get(Judged, key) is None]
    if any(isinstance(world, RealWorld) for world in worlds):
        workers = workers.local()  # a cluster cannot read this machine's prices
    for key, result in workers.map(run_world, missing, title="worlds", total=len(missing)):
        store.put(key, result)
    rows = []
    for key, (world, seed) in jobs.items():
        verdicts = (store.get(Judged, key) or Judged(())).verdicts
        rows += [_heading(world) | {"seed": seed, **row, "truth": _truth(world).get(row["claim"])} for row in verdicts]
    return pd.DataFrame(rows)


def run_world(job: tuple[World, int]) -> Judged:
    """From the files to the verdicts, as `run` goes, without the lock, MLflow and the report."""
    world, seed = job
    workers, plan = Workers(1, progress=False).local(), None
    with TemporaryDirectory() as folder:
        if isinstance(world, RealWorld):
            real = world.dataset(workers)
            dataset = planted(real, real.recipe, map(real.inputs.bars, real.assets), world.plant, seed, Path(folder))
        else:
            recipe = load_recipe(simulate(folder=folder, seed=seed, **asdict(world)))
            dataset = _dataset(recipe, Path(folder), workers)
            if world.world == "looks":  # as if locked, with a schedule, when the first window became whole
                plan = LookPlan(str(dataset.folds[0].test_stop), str(dataset.folds[-1].test_stop))
        truth = _truth(world)
        return judged(dataset, truth if all(truth.values()) else None, plan)


def judged(dataset: Dataset, claims: Collection[str] | None = None, plan: LookPlan | None = None) -> Judged:
    """The verdicts of a study. Naming some claims fits their arms alone: the rest then keep their share of alpha."""
    experiment = Experiment(dataset.recipe, dataset)
    arms = list(experiment.arms)
    if claims is not None:
        chosen = [each for each in study_claims(dataset.recipe, experiment.arms) if each.name in claims]
        arms = [arm for arm in arms if any(arm in each.arms for each in chosen)]
    verdicts = judge(experiment, forecasts(experiment, experiment.train(arms)), plan).verdicts
    return Judged(tuple(json.loads(verdicts.to_json(orient="records"))))


def rates(worlds: pd.DataFrame) -> pd.DataFrame:
    """The share of `supported` with its exact 95% interval, for each claim in each kind of world that tests it."""
    from scipy.stats import binomtest

    known = worlds[worlds["truth"].notna()].astype({"truth": bool})
    known = known.assign(
        measure=known["truth"].map({True: "power", False: "false positives"}),
        supported=known["verdict"] == SUPPORTED,
        placebos_called=known["placebos_run"] > 0,
        by_placebos=known["route"] == "placebo",
    )
    counts, kind = ["supported", "placebos_called", "by_placebos"], ["measure", "world", "effect", "unit"]
    others = known[~known["truth"] & ~known["is_primary"]].groupby([*kind, "seed"])
    family = others[counts].any()[others.size() > 1].reset_index().assign(claim=FAMILY)
    table = []
    keys = ["measure", "claim", "world", "effect", "unit"]
    for key, rows in pd.concat([known, family]).groupby(keys):
        found, called, by_placebos = (int(rows[name].sum()) for name in counts)
        interval = binomtest(found, len(rows)).proportion_ci()
        table.append(
            dict(zip(keys, key, strict=True))
            | {"worlds": len(rows), "supported": found, "rate": found / len(rows)}
            | {"low": interval.low, "high": interval.high, "placebos_called": called, "by_placebos": by_placebos}
        )
    return pd.DataFrame(table)


def _dataset(recipe: Recipe, home: Path, workers: Workers) -> Dataset:
    store = Store(home)
    return build_in_memory(recipe, read_inputs(recipe, store, workers), store, workers)


def _truth(world: World) -> dict[str, bool]:
    return world.plant.truth if isinstance(world, RealWorld) else world.truth


def _heading(world: World) -> dict[str, Any]:
    if isinstance(world, RealWorld):
        return {"world": world.plant.shape, "effect": world.plant.drift_bp, "unit": "bp"}
    return {"world": world.name, "effect": world.effect, "unit": "nats", "assets": world.assets, "years": world.years}


def _identity(world: World, workers: Workers) -> object:
    """All that decides a world's verdicts, but the seed and the code."""
    if isinstance(world, Design):
        return world
    dataset = world.dataset(workers)
    Experiment(dataset.recipe, dataset).require_samples()
    return world.plant, dataset.recipe, dataset.inputs.content(None)
