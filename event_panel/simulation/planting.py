"""A study on real prices with a plant in them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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
from event_panel.simulation.plants import SHAPES, TYPES, Plant, draw_plant

RATE_MOVES = ("rate_hike", "rate_cut")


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
