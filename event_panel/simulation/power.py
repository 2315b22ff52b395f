"""How large a drift each of a study's claims would find, measured by planting drifts in its own prices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from event_panel.arms.base import CONTROL
from event_panel.arms.experiment import Experiment
from event_panel.arms.lineup import arm_without
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Faults, suggest
from event_panel.dataset.dataset import Dataset
from event_panel.inference.claims import Claim, study_claims
from event_panel.inference.decision import INSUFFICIENT_DATA, SUPPORTED
from event_panel.recipe import Recipe
from event_panel.simulation.calibration import Judged, judged
from event_panel.simulation.planting import cycle_events, planted
from event_panel.simulation.plants import Plant
from event_panel.simulation.stand_in import stand_in_bars

_WITHOUT_EVENTS = ("majority", "random", "trailing", CONTROL)


@dataclass(frozen=True)
class Power:
    """How often one claim found a drift of one size."""

    claim: str
    shape: str
    drift_bp: float
    found: int
    draws: int
    obstacle: str = ""  # why the claim could find no drift of any size


def measure_power(
    recipe: Recipe, dataset: Dataset, claims: Sequence[str] | None, sizes: Sequence[float], draws: int, rate: float
) -> Iterator[Power]:
    """For each claim, from the smallest size up, until one is found in every draw. Finished draws are kept."""
    experiment = Experiment(recipe, dataset)
    experiment.require_samples()
    asked = {each.name: each for each in study_claims(recipe, experiment.arms) if each.is_asked}
    _check(list(asked), claims, draws)
    plants = [Plant("drift", size, rate) for size in sorted(set(sizes))]
    study = digest(recipe, [arm.identity for arm in experiment.arms.values()])
    for claim in (asked[name] for name in claims or asked):
        shape = _shape(claim)
        if shape == "cycle" and len(cycle_events(dataset, claim.placebo_events)) < 2:
            yield Power(claim.name, shape, max(sizes), 0, 0, "A cycle to plant needs two kinds of macro event.")
            continue
        for plant in (replace(each, shape=shape) for each in plants):
            rows = []
            for seed in range(draws):
                draw = partial(_draw, _recipe(recipe, claim), dataset, claim, plant, seed)
                verdicts = dataset.remember(Judged, draw, study, claim.name, plant, seed).verdicts
                rows.append(next(row for row in verdicts if row["claim"] == claim.name))
                if rows[-1]["verdict"] == INSUFFICIENT_DATA:
                    break
            obstacle = rows[-1]["reason"] if rows[-1]["verdict"] == INSUFFICIENT_DATA else ""
            found = sum(row["verdict"] == SUPPORTED for row in rows)
            yield Power(claim.name, shape, plant.drift_bp, found, len(rows), obstacle)
            if obstacle or found == draws:
                break


def _check(asked: list[str], claims: Sequence[str] | None, draws: int) -> None:
    checks = {
        "the study asks no claim. List logistic among its arms, or add claims": bool(asked),
        f"draws is {draws}. Give 1 or more": draws >= 1,
        **{f"the study asks no claim {name!r}. {suggest(name, asked)}": name in asked for name in claims or ()},
    }
    Faults(Fault(message) for message, holds in checks.items() if not holds).refuse()


def _shape(claim: Claim) -> str:
    """The simplest plant that the challenger can learn and its rival cannot."""
    if claim.placebo_events:
        return "cycle"
    is_blind = claim.rivals[0] in _WITHOUT_EVENTS or claim.rivals[0] == arm_without(claim.challenger, claim.name)
    return "drift" if is_blind else "order"


def _draw(recipe: Recipe, dataset: Dataset, claim: Claim, plant: Plant, seed: int) -> Judged:
    assert recipe.folds is not None
    panel = stand_in_bars(dataset, np.datetime64(recipe.folds.first_test), np.random.default_rng(seed))
    with TemporaryDirectory() as folder:
        return judged(planted(dataset, recipe, panel, plant, seed, Path(folder), claim.placebo_events), [claim.name])


def _recipe(recipe: Recipe, claim: Claim) -> Recipe:
    """With the first seed and the first point of the grid. A claim about some events takes in the planted ones."""
    claims = dict(recipe.claims)
    if claim.name in claims and (without := claims[claim.name].without) and not claim.placebo_events:
        claims[claim.name] = claims[claim.name].model_copy(update={"without": (*without, "planted_*")})
    grid = recipe.grid.model_copy(
        update={name: values[:1] for name, values in recipe.grid if isinstance(values, tuple)}
    )
    return recipe.model_copy(update={"claims": claims, "grid": grid, "seeds": recipe.seeds[:1]})
