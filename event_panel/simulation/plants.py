"""Invented events for real prices, and the drift that is planted after them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from event_panel.core.errors import Refusal
from event_panel.core.series import Array

# A shape's place in this list is part of its seed, so a new shape goes at the end.
SHAPES = ("noise", "drift", "cycle", "order")
EVENTS_A_YEAR, SESSIONS_A_YEAR = 4.0, 252
LARGEST_BP = 5000
TYPES = ("planted_a", "planted_b", "planted_c")
NOISE_HALF_LIVES = (10, 30, 100)  # in sessions, one for each type
NOISE_A_YEAR, USUAL_VOLATILITY = 8, 0.02


@dataclass(frozen=True)
class Plant:
    """What is added to real prices. The drift is spread evenly over the label's horizon.

    - `noise`: no drift. Each type's rate differs by asset, and follows the asset's volatility.
    - `drift`: up after an event of the first type, and down after one of the second.
    - `cycle`: the same while the macro regime is +1, and the other way while it is -1.
    - `order`: up after a step forwards round the circle of the three types, and down after a step backwards.
    """

    shape: str
    drift_bp: float = 0.0
    rate: float = EVENTS_A_YEAR  # for each asset

    def __post_init__(self) -> None:
        if not 0 <= self.drift_bp <= LARGEST_BP:
            raise Refusal(f"the drift is {self.drift_bp:g}. Give basis points from 0 to {LARGEST_BP}")
        if not 0.1 <= self.rate <= SESSIONS_A_YEAR:
            raise Refusal(f"the rate is {self.rate:g}. Give events an asset a year, from 0.1 to {SESSIONS_A_YEAR}")
        object.__setattr__(self, "drift_bp", 0.0 if self.shape == "noise" else float(self.drift_bp))

    @property
    def truth(self) -> dict[str, bool]:
        """The claims whose answer is known."""
        return {
            "noise": {"events": False},
            "drift": {"events": True},
            "cycle": {"macro": True},
            "order": {"sequence": True},
        }[self.shape]


def draw_plant(
    plant: Plant, random: Generator, returns: Array, regime: Array, horizon: int, fires: Array | None = None
) -> tuple[Array, Array]:
    """Each day's event for one asset (an index into TYPES, or -1), and what is added to that day's log return.

    An event is known before its day's close, and its drift starts with the next day's return. `fires` marks the
    days that have one, in the place of days drawn at the plant's rate.
    """
    days = len(returns)
    if plant.shape == "noise":
        return _noise_events(random, returns), np.zeros(days)
    if fires is None:
        fires = random.random(days) < plant.rate / SESSIONS_A_YEAR
    sign = fires * random.choice([-1, 1], days)
    kind = (random.integers(3) + np.cumsum(sign)) % 3 if plant.shape == "order" else (sign < 0).astype(int)
    if plant.shape == "cycle":
        sign = sign * regime
    open_events = np.convolve(sign, np.append(0, np.ones(horizon)))[:days]
    return np.where(fires, kind, -1), open_events * plant.drift_bp / 10_000 / horizon


def _noise_events(random: Generator, returns: Array) -> Array:
    """A day's chance of an event follows the volatility up to the close before."""
    import pandas as pd

    event = np.full(len(returns), -1)
    squares = pd.Series(returns**2).shift(fill_value=USUAL_VOLATILITY**2)
    for code, half_life in enumerate(NOISE_HALF_LIVES):
        volatility = np.sqrt(squares.ewm(halflife=half_life).mean().to_numpy())
        chance = random.lognormal(0, 0.7) * volatility / USUAL_VOLATILITY * NOISE_A_YEAR / SESSIONS_A_YEAR
        event[random.random(len(returns)) < chance] = code
    return event
