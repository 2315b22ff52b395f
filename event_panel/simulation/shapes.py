"""What can be planted in real prices: invented events, the drift after them, and the claims that it makes true."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.simulation.programs import SESSIONS_A_YEAR, STEADY_SESSIONS, Program, Track, draw_program

# For each shape, the claims whose answer is known. Its place here is part of its seed, so a new one goes at the end.
SHAPES = {
    "noise": {"events": False},
    "drift": {"events": True},
    "cycle": {"macro": True},
    "program": {"sequence": True},
    "macro_program": {"macro": True},
    "unordered": {"sequence": False},
    "additive": {"sequence": False},
    "dated": {"macro": False},
    "momentum": {"events": False},
}
SIMPLE_RATE, PROGRAM_RATE = 4.0, 6.0  # events an asset a year
FEWEST_TYPES, MOST_TYPES, LARGEST_BP = 5, 100, 5000
NOISE_HALF_LIVES = (10, 30, 100)  # in sessions, one for each type
NOISE_A_YEAR, USUAL_VOLATILITY = 8, 0.02


@dataclass(frozen=True)
class Plant:
    """docs/verdicts.md describes the shapes."""

    shape: str
    drift_bp: float = 0.0
    rate: float | None = None  # of a trigger, in events an asset a year
    types: int = 10  # of a program's invented events

    def __post_init__(self) -> None:
        if not 0 <= self.drift_bp <= LARGEST_BP:
            raise Refusal(f"the drift is {self.drift_bp:g}. Give basis points from 0 to {LARGEST_BP}")
        if self.rate is not None and not 0.1 <= self.rate <= SESSIONS_A_YEAR:
            raise Refusal(f"the rate is {self.rate:g}. Give events an asset a year, from 0.1 to {SESSIONS_A_YEAR}")
        if not FEWEST_TYPES <= self.types <= MOST_TYPES:
            raise Refusal(f"types is {self.types}. Give {FEWEST_TYPES} to {MOST_TYPES}")
        object.__setattr__(self, "drift_bp", 0.0 if self.shape == "noise" else float(self.drift_bp))

    @property
    def truth(self) -> dict[str, bool]:
        return SHAPES[self.shape]


class AssetDays(NamedTuple):
    """One asset's days, on which something is planted."""

    returns: Array
    regime: Array  # of the macro cycle: +1, -1 or 0
    era: Array  # 0 on the panel's first day, and 1 on its last
    fires: Array | None = None  # the days that must have a trigger, in the place of random ones


class Invention(NamedTuple):
    """An event is known before its day's close, and its drift starts with the next day's return."""

    tracks: list[Track]
    impulses: list[tuple[Array, Array]]  # for each effect, its size on each day and its curve

    def drift(self, days: int) -> Array:
        """Return what is added to each day's log return, for a size of 1."""
        return np.zeros(days) + sum(np.convolve(each, np.append(0, curve))[:days] for each, curve in self.impulses)


Inventor = Callable[[AssetDays], Invention]


def draw_inventor(plant: Plant, random: Generator, horizon: int, is_sampled_at_events: bool = False) -> Inventor:
    """Draw what all of a world's assets have in common, and return what invents each one's events."""
    if plant.shape == "noise":
        return partial(_noise, random)
    if plant.shape in ("drift", "cycle"):
        return partial(_signed, random, plant.rate or SIMPLE_RATE, horizon, plant.shape == "cycle")
    if plant.shape == "momentum":
        return partial(_momentum, round(np.exp(random.uniform(np.log(5), np.log(300)))), random.choice([-1, 1]))
    program = draw_program(
        random, plant.rate or PROGRAM_RATE, plant.types, plant.shape != "unordered", is_sampled_at_events
    )
    if plant.shape == "additive":
        return partial(_additive, random, program, random.integers(10, 121, random.integers(1, 4)))
    if plant.shape == "dated":
        start = random.uniform(0.15, 0.6)
        eras = {"begins": (start, start + 1e-6), "grows": (0, 1), "fades": (1, start)}
        return partial(_dated, random, program, horizon, *eras[random.choice(list(eras))])
    return partial(run_program, random, program, plant.shape == "macro_program")


def run_program(random: Generator, program: Program, turns_with_macro: bool, asset: AssetDays) -> Invention:
    tracks = program.tracks(random, len(asset.returns), asset.fires)
    impulses = program.impulses(tracks, len(asset.returns))
    return Invention(tracks, [(each * asset.regime if turns_with_macro else each, curve) for each, curve in impulses])


def _noise(random: Generator, asset: AssetDays) -> Invention:
    """A day's chance of an event follows the volatility up to the close before."""
    event = np.full(len(asset.returns), -1)
    squares = pd.Series(asset.returns**2).shift(fill_value=USUAL_VOLATILITY**2)
    for code, half_life in enumerate(NOISE_HALF_LIVES):
        volatility = np.sqrt(squares.ewm(halflife=half_life).mean().to_numpy())
        chance = random.lognormal(0, 0.7) * volatility / USUAL_VOLATILITY * NOISE_A_YEAR / SESSIONS_A_YEAR
        event[random.random(len(event)) < chance] = code
    return Invention([_without_values(event == code) for code in range(len(NOISE_HALF_LIVES))], [])


def _signed(random: Generator, rate: float, horizon: int, turns_with_macro: bool, asset: AssetDays) -> Invention:
    days = len(asset.returns)
    fires = random.random(days) < rate / SESSIONS_A_YEAR if asset.fires is None else asset.fires
    sign = fires * random.choice([-1, 1], days)
    impulse = sign * asset.regime if turns_with_macro else sign
    return Invention([_without_values(sign > 0), _without_values(sign < 0)], [(impulse, np.ones(horizon) / horizon)])


def _additive(random: Generator, program: Program, lengths: Array, asset: AssetDays) -> Invention:
    tracks, days = program.tracks(random, len(asset.returns)), len(asset.returns)
    by_day = (np.bincount(each.day, each.value, days) for each in tracks)
    return Invention(tracks, [(each, np.ones(length) / length) for each, length in zip(by_day, lengths, strict=False)])


def _dated(
    random: Generator, program: Program, horizon: int, none_at: float, whole_at: float, asset: AssetDays
) -> Invention:
    tracks, days = program.tracks(random, len(asset.returns)), len(asset.returns)
    sign = np.bincount(tracks[0].day, minlength=days) - np.bincount(tracks[1].day, minlength=days)
    strength = ((asset.era - none_at) / (whole_at - none_at)).clip(0, 1)
    return Invention(tracks, [(sign * strength, np.ones(horizon) / horizon)])


def _momentum(window: int, sign: int, asset: AssetDays) -> Invention:
    past = pd.Series(asset.returns).rolling(window, min_periods=1).sum().to_numpy()
    return Invention([], [(sign * np.arcsinh(past / USUAL_VOLATILITY / np.sqrt(window)), np.ones(1) / STEADY_SESSIONS)])


def _without_values(fires: Array) -> Track:
    return Track(np.flatnonzero(fires), np.full(np.count_nonzero(fires), np.nan))
