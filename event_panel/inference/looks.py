"""When a study's claims are tested, and how much of alpha each look may spend."""

import math
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import count, takewhile

import numpy as np

from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import nth_fold, shifted
from event_panel.recipe import Recipe

YEARS_AHEAD = 5  # of the final look, where there is a schedule
GRID = 600


@dataclass(frozen=True)
class LookPlan:
    """What a lock plans. A look on a day takes in the test samples that are dated before it."""

    first: str  # YYYY-MM-DD
    final: str


@dataclass(frozen=True)
class Looks:
    """The looks of a plan that are due with the data at hand."""

    ends: tuple[np.datetime64, ...]  # of the looks that are due: each takes in the test dates before its end
    shares: tuple[float, ...]  # of the planned test data, at each of those
    planned: int
    final: np.datetime64
    filling_from: np.datetime64  # the first day after the whole test windows


def plan_looks(recipe: Recipe, dataset: Dataset) -> LookPlan:
    """The plan of a study that is locked now. It looks first at the data at hand."""
    at_hand = dataset.labelled_until.astype(date)
    ahead = shifted(at_hand, 12 * YEARS_AHEAD) if recipe.schedule else at_hand
    return LookPlan(str(at_hand), str(recipe.inference.final_look or ahead))


def looks_due(plan: LookPlan, dataset: Dataset) -> Looks:
    """One look for each window that becomes whole, whether or not anyone ran the study then."""
    spec, inputs = dataset.recipe.folds, dataset.inputs
    assert spec is not None
    start, first, final = (np.datetime64(day) for day in (spec.first_test, plan.first, plan.final))
    at_hand = dataset.labelled_until
    every_stop = (nth_fold(spec, number, inputs.first_day).test_stop for number in count())
    stops = list(takewhile(lambda stop: stop <= max(final, at_hand), every_stop))
    ends = [stop for stop in stops if stop <= final]
    if spec.last == "partial" and final > start and final not in ends:
        ends.append(final)
    ends = ends[max(sum(end <= first for end in ends) - 1, 0) :]
    due = tuple(end for end in ends if end <= at_hand)
    shares = tuple(float((end - start) / (ends[-1] - start)) for end in due)
    filling_from = max([start, *(stop for stop in stops if stop <= at_hand)])
    return Looks(due, shares, len(ends), ends[-1] if ends else final, filling_from)


@cache
def look_levels(shares: tuple[float, ...], alpha: float) -> tuple[float, ...]:
    """The level of each look's test, such that a false claim has passed by then with a chance of alpha x share^2.

    The running sum of gains is taken for a Brownian motion. `mass` is the chance of each of its values among the paths
    that no look has stopped.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    def too_many(bound: float, place: np.ndarray, mass: np.ndarray, spread: float, allowed: float) -> float:
        return float(mass @ ndtr((place - bound) / spread)) - allowed

    levels: list[float] = []
    place, mass, before = np.zeros(1), np.ones(1), 0.0
    for share in shares:
        spread, scale, allowed = math.sqrt(share - before), math.sqrt(share), alpha * (share**2 - before**2)
        bound = brentq(too_many, -8, 12, (place, mass, spread, allowed)) if levels else -ndtri(allowed) * scale
        levels.append(float(ndtr(-bound / scale)) if levels else allowed)
        edges = np.linspace(-6 * scale, bound, GRID + 1)
        mass = np.diff(ndtr((edges[:, None] - place) / spread) @ mass)
        place, before = (edges[1:] + edges[:-1]) / 2, share
    return tuple(levels)
