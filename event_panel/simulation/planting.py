"""A study on real prices, with invented events added and a drift planted after them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from event_panel.core.errors import Refusal
from event_panel.core.series import Array, Bars
from event_panel.core.store import Store
from event_panel.core.text import matching
from event_panel.dataset.building import build_in_memory
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.input_files import read_inputs
from event_panel.dataset.samples import seen
from event_panel.inference.claims import EVERY_EVENT
from event_panel.recipe import Recipe, Rule, Stream

# A shape's place in this list is part of its seed, so a new shape goes at the end.
SHAPES = ("noise", "drift", "cycle", "order")
EVENTS_A_YEAR, SESSIONS_A_YEAR = 4.0, 252
LARGEST_BP = 5000
TYPES = ("planted_a", "planted_b", "planted_c")
NOISE_HALF_LIVES = (10, 30, 100)  # in sessions, one for each type
NOISE_A_YEAR, USUAL_VOLATILITY = 8, 0.02
RATE_MOVES = ("rate_hike", "rate_cut")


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
    event = np.full(len(returns), -1)
    squares = pd.Series(returns**2).shift(fill_value=USUAL_VOLATILITY**2)
    for code, half_life in enumerate(NOISE_HALF_LIVES):
        volatility = np.sqrt(squares.ewm(halflife=half_life).mean().to_numpy())
        chance = random.lognormal(0, 0.7) * volatility / USUAL_VOLATILITY * NOISE_A_YEAR / SESSIONS_A_YEAR
        event[random.random(len(returns)) < chance] = code
    return event


def planted(
    dataset: Dataset,
    recipe: Recipe,
    panel: Iterable[Bars],
    plant: Plant,
    seed: int,
    folder: Path,
    cycle: Sequence[str] = EVERY_EVENT,
) -> Dataset:
    """The dataset of `recipe` on these bars, with the plant's events added and its drift in the prices.

    `dataset` is the study that the bars come from. Whatever is made is kept in `folder`. `cycle` holds patterns of
    the macro events from which a cycle is taken.
    """
    calendar, horizon = dataset.calendar, recipe.label.horizon
    regime = _regime(dataset, cycle) if plant.shape == "cycle" else np.zeros(len(calendar.date))
    random = np.random.default_rng([seed, SHAPES.index(plant.shape)])
    moved, assets, sessions, codes = [], [], [], []
    for bars in panel:
        session, returns = calendar.index(bars.date), np.diff(np.log(bars.close), prepend=np.log(bars.close[0]))
        fires = dataset.is_sampled(bars.asset, bars.date) if recipe.samples.at else None
        event, drift = draw_plant(plant, random, returns, regime[session], horizon, fires)
        moved.append(_scaled(bars, np.exp(np.cumsum(drift))))
        assets += [bars.asset.partition("#")[0]] * np.count_nonzero(event >= 0)
        sessions.append(session[event >= 0])
        codes.append(event[event >= 0])
    known_at = calendar.close[np.concatenate(sessions)] - np.timedelta64(1, "h")
    rows = pa.table({"asset": assets, "known_at": pa.array(known_at, pa.timestamp("us", "UTC"))})
    streams = {}
    for code, name in enumerate(TYPES):
        if len(own := rows.filter(np.concatenate(codes) == code)):
            pq.write_table(own, folder / f"{name}.parquet")
            streams[name] = Stream(path=str(folder / f"{name}.parquet"), known_at="known_at")
    rules = {name: Rule(release=name) for name in streams}
    recipe = recipe.model_copy(update={"streams": recipe.streams | streams, "events": recipe.events | rules})
    if sampled_at := recipe.samples.at:
        recipe = recipe.model_copy(update={"samples": recipe.samples.model_copy(update={"at": (*sampled_at, *rules)})})
    inputs = read_inputs(recipe, dataset.store, dataset.workers).with_bars(moved)
    return build_in_memory(recipe, inputs, Store(folder), dataset.workers)


def _scaled(bars: Bars, factor: Array) -> Bars:
    """The bars with each day's prices multiplied by its factor."""
    columns = {name: values if "volume" in name else values * factor for name, values in bars.columns.items()}
    return replace(bars, columns=columns)


def cycle_events(dataset: Dataset, patterns: Sequence[str]) -> list[str]:
    """Of the macro events that fit, the two whose turns make the cycle: the rate moves, or else the commonest."""
    counts = Counter(dataset.macro.event)
    fitting = matching(patterns, counts)
    commonest = [name for name, _ in counts.most_common() if name in fitting]
    moves = [next((name for name in commonest if move in name), "") for move in RATE_MOVES]
    return moves if all(moves) else commonest[:2]


def _regime(dataset: Dataset, patterns: Sequence[str]) -> Array:
    """At each session's close: +1 if the first of the cycle's events came last, -1 if the second, and else 0."""
    if len(pair := cycle_events(dataset, patterns)) < 2:
        raise Refusal("a cycle needs two kinds of macro event. Give the recipe macro: {calendar: us}")
    first, second = pair
    turns = dataset.macro.take(np.isin(dataset.macro.event, [first, second]))
    return np.append(0, np.where(turns.event == first, 1, -1))[seen(turns.known_at, dataset.calendar.close)]
