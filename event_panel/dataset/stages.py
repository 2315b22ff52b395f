"""The work on one asset, as a task that needs nothing but its arguments."""

from dataclasses import dataclass

import numpy as np

from event_panel.events import CompiledRule, asset_events
from event_panel.labels import Benchmark, Labels, make_labels
from event_panel.recipe import Label
from event_panel.sequences import Events, merge
from event_panel.series import Bars, Calendar, StreamRows


@dataclass(frozen=True)
class Shared:
    """What is the same for every asset."""

    rules: tuple[CompiledRule, ...]
    label: Label
    calendar: Calendar
    macro: Events
    benchmark: Benchmark | None
    last_day: np.datetime64
    last_known: np.datetime64


@dataclass(frozen=True)
class AssetJob:
    shared: Shared
    bars: Bars
    streams: dict[str, StreamRows]
    events: Events | None  # each stage's output, where the store already has it
    sequence: Events | None
    labels: Labels | None


def build_asset(job: AssetJob) -> tuple[Events, Events, Labels]:
    """An asset's own events, its merged sequence and its labels."""
    shared, events, sequence, labels = job.shared, job.events, job.sequence, job.labels
    if events is None:
        events = asset_events(shared.rules, job.bars, shared.calendar, job.streams).through(shared.last_known)
    if sequence is None:
        sequence = merge(job.bars.asset, events, shared.macro, shared.last_known)
    if labels is None:
        labels = make_labels(shared.label, job.bars, shared.calendar, shared.last_day, shared.benchmark)
    return events, sequence, labels
