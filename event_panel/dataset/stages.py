"""The work on one asset, as a task that needs nothing but its arguments."""

from dataclasses import dataclass

import numpy as np

from event_panel.core.series import Bars, Calendar, StreamRows
from event_panel.dataset.events import CompiledRule, asset_events
from event_panel.dataset.labels import Benchmark, Labels, make_labels
from event_panel.dataset.sequences import Events
from event_panel.recipe import Label


@dataclass(frozen=True)
class Shared:
    """What is the same for every asset."""

    rules: tuple[CompiledRule, ...]
    label: Label
    calendar: Calendar
    benchmark: Benchmark | None
    last_day: np.datetime64
    last_known: np.datetime64


@dataclass(frozen=True)
class AssetJob:
    shared: Shared
    bars: Bars
    streams: dict[str, StreamRows]
    events: Events | None  # each stage's output, where the store already has it
    labels: Labels | None


def build_asset(job: AssetJob) -> tuple[Events, Labels]:
    shared, events, labels = job.shared, job.events, job.labels
    if events is None:
        events = asset_events(shared.rules, job.bars, shared.calendar, job.streams).through(shared.last_known)
    if labels is None:
        labels = make_labels(shared.label, job.bars, shared.calendar, shared.last_day, shared.benchmark)
    return events, labels
