"""A study on real prices, with invented events added and a drift planted after them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase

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
from event_panel.simulation.shapes import SHAPES, AssetDays, Invention, Plant, draw_inventor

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
    random = np.random.default_rng([seed, list(SHAPES).index(plant.shape)])
    invent = draw_inventor(plant, random, recipe.label.horizon, bool(recipe.samples.at))
    regime = macro_regime(dataset, cycle) if plant.truth.get("macro") else np.zeros(len(dataset.calendar.date))
    inventions = ((bars, invent(asset_days(dataset, bars, regime))) for bars in panel)
    return with_inventions(dataset, recipe, inventions, plant.drift_bp, folder)


def asset_days(dataset: Dataset, bars: Bars, regime: Array) -> AssetDays:
    first, last = dataset.inputs.first_day, dataset.inputs.last_day
    returns = np.diff(np.log(bars.close), prepend=np.log(bars.close[0]))
    fires = dataset.is_sampled(bars.asset, bars.date) if dataset.recipe.samples.at else None
    return AssetDays(returns, regime[dataset.calendar.index(bars.date)], (bars.date - first) / (last - first), fires)


def with_inventions(
    dataset: Dataset, recipe: Recipe, inventions: Iterable[tuple[Bars, Invention]], drift_bp: float, folder: Path
) -> Dataset:
    moved, pieces = [], defaultdict(list)
    for bars, invention in inventions:
        moved.append(_scaled(bars, np.exp(np.cumsum(invention.drift(len(bars.date))) * drift_bp / 10_000)))
        for code, (day, value) in enumerate(invention.tracks):
            known_at = dataset.calendar.close[dataset.calendar.index(bars.date[day])] - np.timedelta64(1, "h")
            asset = pa.array([bars.asset.partition("#")[0]] * len(day), pa.string())
            columns = asset, pa.array(known_at, pa.timestamp("us", "UTC")), pa.array(value, from_pandas=True)
            pieces[planted_name(code)].append(pa.table(columns, ["asset", "known_at", "size"]))
    streams, rules = {}, {}
    for name, tables in pieces.items():
        if len(rows := pa.concat_tables(tables)):
            pq.write_table(rows, folder / f"{name}.parquet")
            streams[name] = Stream(path=str(folder / f"{name}.parquet"), known_at="known_at")
            rules[name] = Rule(release=name, value=None if rows["size"].null_count else "size")
    recipe = recipe.model_copy(update={"streams": recipe.streams | streams, "events": recipe.events | rules})
    if sampled_at := recipe.samples.at:  # a step's other types are no triggers, and get no sample
        triggers = [name for name in rules if len(rules) == 2 or name == planted_name(0)]
        recipe = recipe.model_copy(
            update={"samples": recipe.samples.model_copy(update={"at": (*sampled_at, *triggers)})}
        )
    inputs = read_inputs(recipe, dataset.store, dataset.workers).with_bars(moved)
    return build_in_memory(recipe, inputs, Store(folder), dataset.workers)


def planted_name(code: int) -> str:
    return f"planted_{ascii_lowercase[code % 26]}{code // 26 or ''}"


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


def macro_regime(dataset: Dataset, patterns: Sequence[str]) -> Array:
    """At each session's close: +1 if the first of the cycle's events came last, -1 if the second, and else 0."""
    if len(pair := cycle_events(dataset, patterns)) < 2:
        raise Refusal("a cycle needs two kinds of macro event. Give the recipe macro: {calendar: us}")
    first, second = pair
    turns = dataset.macro.take(np.isin(dataset.macro.event, [first, second]))
    return np.append(0, np.where(turns.event == first, 1, -1))[seen(turns.known_at, dataset.calendar.close)]
