"""The steps from a study's inputs to its dataset. `pipeline/graph.py` makes a cached stage of each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.series import Array
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.cross_section import cross_sections
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events import AssetRules, market_events
from event_panel.dataset.inputs import Inputs, TickerInputs
from event_panel.dataset.labels import CLASSES, REASONS, Benchmark, Labels, make_benchmark, make_labels
from event_panel.dataset.sequences import Events, combine, make_events, sequence_hash
from event_panel.recipe import Label, Recipe


def macro_calendar(inputs: Inputs) -> Events:
    """Return the announcements and the events of macro rules, as far as they were known when the data ends."""
    rows = inputs.stream_rows(None, {name for rule in inputs.macro_rules for name in rule.streams})
    events = market_events(inputs.macro_rules, rows)
    if (announced := inputs.announced) is not None:
        events = combine(events, make_events(announced.event, announced.known_at, announced.value, macro=True))
    return events.through(inputs.last_known)


def benchmark(label: Label, inputs: Inputs) -> Benchmark:
    """Return the returns that labels are measured against. They are empty under `relative_to: none`."""
    if label.relative_to == "none":
        return Benchmark(np.empty(0), np.empty(0))
    if label.benchmark is not None and label.benchmark not in inputs.histories:
        message = f"{label.benchmark!r} is not among the prices. {suggest(label.benchmark, inputs.histories)}"
        raise Refusal(Fault(message, key=("label", "benchmark")))
    tickers = inputs.histories if label.benchmark is None else [label.benchmark]
    return make_benchmark(label, map(inputs.bars, tickers), inputs.calendar, inputs.last_day)


def asset_events(own: TickerInputs, shared: Mapping[str, Array]) -> Events:
    return AssetRules(own.rules, own.bars, own.calendar, own.streams, shared).events().through(own.last_known)


def asset_labels(label: Label, own: TickerInputs, against: Benchmark) -> Labels:
    return make_labels(label, own.bars, own.calendar, own.last_day, None if label.relative_to == "none" else against)


def events_summary(events: Events) -> dict[str, Any]:
    return {"events": _counts(events.names, events.code)}


def sequence_summary(sequence: Events) -> dict[str, Any]:
    return {"sequence_hash": sequence_hash(sequence)}


def labels_summary(labels: Labels) -> dict[str, Any]:
    classes = _counts(CLASSES, labels.label[labels.resolved] + 1)
    return {"labels": classes, "unlabelled": _counts(REASONS, labels.reason)}


def build_in_memory(recipe: Recipe, inputs: Inputs, store: Store, workers: Workers) -> Dataset:
    """Build the dataset of a leak probe's or a simulation's inputs. `store` takes only its fits."""
    macro, against, shared = macro_calendar(inputs), benchmark(recipe.label, inputs), cross_sections(inputs)
    events, sequences, labels, summaries = {}, {}, {}, {}
    for asset in inputs.histories:
        own = inputs.of_ticker(asset)
        events[asset], labels[asset] = asset_events(own, shared.of(asset)), asset_labels(recipe.label, own, against)
        sequences[asset] = combine(events[asset], macro)
        summaries[asset] = (
            events_summary(events[asset]) | sequence_summary(sequences[asset]) | labels_summary(labels[asset])
        )
    return Dataset(recipe, inputs, macro, shared, events, sequences, labels, summaries, store, workers)


def _counts(names: Sequence[str | None], codes: Array) -> dict[str, int]:
    """Return how often each named code occurs, without those that never do."""
    counts = zip(names, np.bincount(codes).tolist(), strict=False)
    return {name: count for name, count in counts if name is not None and count}
