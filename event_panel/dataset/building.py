"""The steps from a study's inputs to its dataset. `pipeline/graph.py` makes a cached stage of each."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from event_panel.core.series import Array
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.cross_section import cross_sections
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events import AssetRules, market_events
from event_panel.dataset.inputs import Inputs, TickerInputs
from event_panel.dataset.labels import CLASSES, REASONS, Labels, make_benchmark, make_labels
from event_panel.dataset.sequences import Events, combine, make_events, sequence_hash
from event_panel.recipe import Recipe


def macro_calendar(inputs: Inputs) -> Events:
    """Return the announcements and the events of macro rules, as far as they were known when the data ends."""
    rows = inputs.stream_rows(None, {name for rule in inputs.macro_rules for name in rule.streams})
    events = market_events(inputs.macro_rules, rows)
    if (announced := inputs.announced) is not None:
        events = combine(events, make_events(announced.event, announced.known_at, announced.value, macro=True))
    return events.through(inputs.last_known)


def asset_events(own: TickerInputs, shared: Mapping[str, Array]) -> Events:
    return AssetRules(own.rules, own.bars, own.calendar, own.streams, shared).events().through(own.last_known)


def events_summary(events: Events) -> dict[str, Any]:
    return {"events": _counts(events.names, events.code)}


def sequence_summary(sequence: Events) -> dict[str, Any]:
    return {"sequence_hash": sequence_hash(sequence)}


def labels_summary(labels: Labels) -> dict[str, Any]:
    classes = _counts(CLASSES.values(), labels.label[labels.resolved] + 1)
    return {"labels": classes, "unlabelled": _counts(REASONS, labels.reason)}


def build_in_memory(recipe: Recipe, inputs: Inputs, store: Store, workers: Workers) -> Dataset:
    """Build the dataset of a leak probe's or a simulation's inputs. `store` takes only its fits."""
    macro, against, shared = macro_calendar(inputs), make_benchmark(recipe.label, inputs), cross_sections(inputs)
    events, sequences, labels, summaries = {}, {}, {}, {}
    for asset in inputs.histories:
        own = inputs.of_ticker(asset)
        events[asset] = found = asset_events(own, shared.of(asset))
        sequences[asset], labels[asset] = combine(found, macro), make_labels(recipe.label, own, against)
        summaries[asset] = events_summary(found) | sequence_summary(sequences[asset]) | labels_summary(labels[asset])
    return Dataset(recipe, inputs, macro, shared, events, sequences, labels, summaries, store, workers)


def _counts(names: Iterable[str | None], codes: Array) -> dict[str, int]:
    """Return how often each named code occurs, without those that never do."""
    counts = zip(names, np.bincount(codes).tolist(), strict=False)
    return {name: count for name, count in counts if name is not None and count}
