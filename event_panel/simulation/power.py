"""How large a drift each of a study's claims would find, measured by planting drifts in its own prices."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from event_panel.arms.base import CONTROL
from event_panel.arms.experiment import Experiment
from event_panel.arms.lineup import arm_without
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.series import Array, Bars
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.returns import log_returns
from event_panel.inference.claims import Claim, study_claims
from event_panel.inference.judge import INSUFFICIENT_DATA, SUPPORTED
from event_panel.recipe import Recipe
from event_panel.simulation.calibration import Judged, judged
from event_panel.simulation.planting import cycle_events, planted
from event_panel.simulation.programs import SESSIONS_A_YEAR
from event_panel.simulation.shapes import FEWEST_TYPES, SIMPLE_RATE, Plant

_WITHOUT_EVENTS = ("majority", "random", "trailing", CONTROL)
MOST_RATE = 50  # of planted events, unless more are asked for
BLOCK = 126  # sessions of earlier returns that are drawn together
FIRST_CLOSE = 100.0  # of an asset that has no price before the test windows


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
    plants = [Plant("drift", size, rate, FEWEST_TYPES) for size in sorted(set(sizes))]
    study = digest(recipe, [arm.identity for arm in experiment.arms.values()])
    for claim in (asked[name] for name in claims or asked):
        shape = _shape(claim)
        if claim.placebo_events and len(cycle_events(dataset, claim.placebo_events)) < 2:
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


def own_rate(dataset: Dataset) -> float:
    """Return how often the study's median event type comes, in events an asset a year."""
    counts = sum((Counter(summary["events"]) for summary in dataset.summaries.values()), Counter[str]())
    years = sum(len(dataset.inputs.bars(asset).date) for asset in dataset.assets) / SESSIONS_A_YEAR
    return float(np.clip(round(np.median([*counts.values()]) / years, 1), 0.1, MOST_RATE)) if counts else SIMPLE_RATE


def _check(asked: list[str], claims: Sequence[str] | None, draws: int) -> None:
    checks = {
        "the study asks no claim. List logistic among its arms, or add claims": bool(asked),
        f"draws is {draws}. Give 1 or more": draws >= 1,
        **{f"the study asks no claim {name!r}. {suggest(name, asked)}": name in asked for name in claims or ()},
    }
    Faults(Fault(message) for message, holds in checks.items() if not holds).refuse()


def _shape(claim: Claim) -> str:
    """A plant that the challenger can learn and its rival cannot."""
    if claim.placebo_events:
        return "macro_program" if claim.challenger == "transformer_macro" else "cycle"
    is_blind = claim.rivals[0] in _WITHOUT_EVENTS or claim.rivals[0] == arm_without(claim.challenger, claim.name)
    return "drift" if is_blind else "program"


def _draw(recipe: Recipe, dataset: Dataset, claim: Claim, plant: Plant, seed: int) -> Judged:
    assert recipe.folds is not None
    panel = stand_in_bars(dataset, np.datetime64(recipe.folds.first_test), np.random.default_rng(seed))
    with TemporaryDirectory() as folder:
        return judged(planted(dataset, recipe, panel, plant, seed, Path(folder), claim.placebo_events), [claim.name])


def _recipe(recipe: Recipe, claim: Claim) -> Recipe:
    """The recipe cut to its first seed and grid point. A claim about some events also covers the planted ones."""
    claims = dict(recipe.claims)
    if claim.name in claims and (without := claims[claim.name].without) and not claim.placebo_events:
        claims[claim.name] = claims[claim.name].model_copy(update={"without": (*without, "planted_*")})
    first_point = {name: values[:1] for name, values in recipe.grid if isinstance(values, tuple)}
    grid = recipe.grid.model_copy(update=first_point)
    return recipe.model_copy(update={"claims": claims, "grid": grid, "seeds": recipe.seeds[:1]})


def stand_in_bars(dataset: Dataset, first_test: np.datetime64, random: Generator) -> Iterator[Bars]:
    """Each asset's bars: as they are before `first_test`, and from then on drawn from earlier days.

    Whole cross-sections are drawn in blocks, which keeps the clusters of volatility and the correlations. Each day's
    returns get a random sign, so that no earlier outcome comes round again. Of the test windows, only which asset has a
    price on which day is read.
    """
    calendar, border = dataset.calendar, int(dataset.calendar.index(first_test))
    earlier = _earlier_days(dataset, border)
    returns = earlier.pop("return")
    usable = np.flatnonzero(~np.isnan(returns).all(axis=1))
    if not len(usable):
        raise Refusal(f"there is no return before {first_test} to draw from. Move first_test")
    later = np.arange(len(calendar.date) - border)
    starts = random.integers(len(usable), size=len(later) // BLOCK + 1)
    drawn = usable[(starts[later // BLOCK] + later % BLOCK) % len(usable)]
    sign, mean = random.choice([-1, 1], len(later)), np.nanmean(returns)
    # An asset without a return on a drawn day borrows that of one that has.
    with_returns, counts = np.argsort(np.isnan(returns), axis=1, kind="stable"), (~np.isnan(returns)).sum(axis=1)
    for at, asset in enumerate(dataset.assets):
        bars = dataset.inputs.bars(asset)
        kept = np.searchsorted(bars.date, first_test)
        own = calendar.index(bars.date[kept:]) - border
        day = drawn[own]
        lender = np.where(np.isnan(returns[day, at]), with_returns[day, at % counts[day]], at)
        moves = mean + sign[own] * (returns[day, lender] - mean)
        close = (bars.close[kept - 1] if kept else FIRST_CLOSE) * np.exp(np.cumsum(moves))
        columns = {
            name: np.append(values[:kept], earlier[name][day, lender] * (1 if "volume" in name else close))
            for name, values in bars.columns.items()
        }
        has_later_delisting = len(own) and bars.delisting_return is not None
        yield replace(bars, columns=columns, delisting_return=0.0 if has_later_delisting else bars.delisting_return)


def _earlier_days(dataset: Dataset, border: int) -> dict[str, Array]:
    """(sessions, assets) before the border: the log return, volumes as they are, and prices as a share of the close."""
    panel: dict[str, Array] = {}
    for at, asset in enumerate(dataset.assets):
        bars = dataset.inputs.bars(asset)
        session = dataset.calendar.index(bars.date)
        columns = {name: values / (1 if "volume" in name else bars.close) for name, values in bars.columns.items()}
        for name, values in (columns | {"return": log_returns(bars, session)}).items():
            if name not in panel:
                panel[name] = np.full((border, len(dataset.assets)), np.nan, np.float32)
            panel[name][session[session < border], at] = values[session < border]
    return panel
