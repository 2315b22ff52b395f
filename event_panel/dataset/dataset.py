"""Each stage of the dataset, computed when first asked for and then read from the store.

A key is the digest of all that a stage depends on, so nothing stale can pass as current.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from event_panel.core.digest import SOURCE, digest
from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.series import Array
from event_panel.core.workers import Workers
from event_panel.dataset.events import market_events
from event_panel.dataset.folds import PARTS, Fold, Part, matured_folds, nth_fold
from event_panel.dataset.inputs import Inputs
from event_panel.dataset.labels import REASONS, Benchmark, Labels, make_benchmark
from event_panel.dataset.macro import macro_calendar
from event_panel.dataset.samples import AssetSamples, FoldData, fold_data, on_sample_days
from event_panel.dataset.sequences import Events, merge, sequence_hash
from event_panel.dataset.stages import AssetJob, Shared, build_asset
from event_panel.recipe import Folds, Recipe

T = TypeVar("T")


class Keys(NamedTuple):
    events: str
    sequence: str
    labels: str


@dataclass(frozen=True)
class Built:
    """Each asset's `sequence_hash`, and its counts: `events` by name, `labels` by class, `unlabelled` by reason."""

    assets: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class FoldSummary:
    digest: str
    blind: str  # the digest of what a macro arm is given
    blind_without_macro: str
    rows: dict[str, int]  # by part


class Dataset:
    def __init__(self, recipe: Recipe, inputs: Inputs, workers: Workers) -> None:
        self.recipe, self.inputs, self.workers = recipe, inputs, workers
        self.store, self.calendar = inputs.store, inputs.calendar
        self.assets = tuple(inputs.histories)
        self._summaries: dict[str, FoldSummary] = {}
        self._streams = sorted({name for rule in inputs.rules for name in rule.streams})

    def with_inputs(self, inputs: Inputs) -> "Dataset":
        return Dataset(self.recipe, inputs, self.workers)

    @cached_property
    def macro(self) -> Events:
        inputs = self.inputs
        rows = inputs.stream_rows(None, {name for rule in inputs.macro_rules for name in rule.streams})
        with self.recipe.located():
            return macro_calendar(inputs.announced, market_events(inputs.macro_rules, rows), inputs.last_known)

    def events(self, asset: str) -> Events:
        """The asset's own events."""
        events = self.store.get(Events, self.keys(asset).events)
        return self._build_now(asset)[0] if events is None else events

    def sequence(self, asset: str) -> Events:
        """Its events merged with the macro calendar. That is quicker than reading it from the store."""
        return merge(asset, self.events(asset), self.macro, self.inputs.last_known)

    def labels(self, asset: str) -> Labels:
        return self.store.get(Labels, self.keys(asset).labels) or self._build_now(asset)[1]

    def samples(self, asset: str) -> AssetSamples:
        """The sampled days on which the asset is a member and has a label."""
        labels = self.labels(asset)
        sampled = on_sample_days(labels.date, self.recipe.samples.every, self.calendar, self.inputs.first_day)
        rows = sampled & labels.member & labels.resolved
        return AssetSamples(labels.date[rows], labels.end_date[rows], labels.label[rows])

    def keys(self, asset: str) -> Keys:
        if asset not in self._keys:
            raise Refusal(f"the study has no asset {asset!r}. {suggest(asset, self.assets)}")
        return self._keys[asset]

    @cached_property
    def digest(self) -> str:
        """Changes whenever any asset's stages do."""
        return digest(self._keys)

    def build(self, assets: Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """Build what is missing for some assets, or all. Returns their hashes and counts, as in `Built`."""
        if assets is None or set(assets) == set(self.assets):
            return self._built.assets
        if "_built" in vars(self):
            return {asset: self._built.assets[asset] for asset in assets}
        return self._build(tuple(assets))

    def each(self, task: Callable[[str], T], title: str, assets: Sequence[str] | None = None) -> dict[str, T]:
        """A light task's result for each asset, side by side on this machine."""
        assets = self.assets if assets is None else assets
        jobs = ((asset, asset) for asset in assets)
        done = dict(self.workers.local().map(task, jobs, title=title, total=len(assets), light=True))
        return {asset: done[asset] for asset in assets}

    @cached_property
    def _built(self) -> Built:
        return self.store.remember(Built, self.digest, lambda: Built(self._build(self.assets)))

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds that have matured, if the recipe asks for any."""
        if self.recipe.folds is None:
            return []
        inputs, horizon = self.inputs, self.recipe.label.horizon
        return matured_folds(self.recipe.folds, horizon, self.calendar, inputs.first_day, inputs.last_day)

    def fold(self, fold: Fold | str) -> Fold:
        if isinstance(fold, Fold):
            return fold
        named = {each.name: each for each in self.folds}
        if str(fold) not in named:
            raise Refusal(f"there is no matured fold {fold!r}. {suggest(str(fold), named)}")
        return named[str(fold)]

    def exploration(self, spec: Folds) -> Fold:
        """The first fold without its test window: all of its labels end before `first_test`."""
        first = nth_fold(spec, 0, self.inputs.first_day)
        return replace(first, test_stop=first.test_start)

    def fold_data(self, fold: Fold | str) -> FoldData:
        return fold_data(self.fold(fold), *self._panel, self.calendar)

    def rows(self, fold: Fold | str, part: Part) -> tuple[Array, Array, Array]:
        """The asset, date and label of a part's samples, in the order of `fold_data`."""
        fold, samples = self.fold(fold), self._panel[1]
        held = {asset: fold.holds(part, each.date, each.end_date) for asset, each in samples.items()}
        return (
            np.repeat(np.array(self.assets, object), [rows.sum() for rows in held.values()]),
            np.concatenate([samples[asset].date[rows] for asset, rows in held.items()]),
            np.concatenate([samples[asset].label[rows] for asset, rows in held.items()]),
        )

    def fold_summary(self, fold: Fold | str) -> FoldSummary:
        def summarise() -> FoldSummary:
            data = self.fold_data(fold)
            rows: dict[str, int] = {part: len(data.part(part)) for part in PARTS}
            return FoldSummary(data.digest, data.blind().digest, data.blind().without_macro().digest, rows)

        code = SOURCE
        key = digest(code, self.digest, self.recipe.samples, self.fold(fold))
        if key not in self._summaries:
            self._summaries[key] = self.store.remember(FoldSummary, key, summarise)
        return self._summaries[key]

    @cached_property
    def _panel(self) -> tuple[dict[str, Events], dict[str, AssetSamples]]:
        self.build()
        sequences = {asset: self.sequence(asset) for asset in self.assets}
        return sequences, {asset: self.samples(asset) for asset in self.assets}

    @cached_property
    def _keys(self) -> dict[str, Keys]:
        inputs, label = self.inputs, self.recipe.label
        span = digest(SOURCE, self.calendar, inputs.last_day)
        rules = {rule.name: rule.meaning for rule in inputs.rules}
        for_events = digest(span, SOURCE, rules)
        for_sequence = sequence_hash(self.macro)
        for_labels = digest(span, SOURCE, label, self._benchmark)
        keys = {}
        for asset, history in inputs.histories.items():
            events = digest(for_events, history.key, inputs.stream_rows(asset, self._streams))
            labels = digest(for_labels, history.key)
            keys[asset] = Keys(events, digest(events, for_sequence), labels)
        return keys

    @cached_property
    def _benchmark(self) -> Benchmark | None:
        inputs, label = self.inputs, self.recipe.label
        if label.relative_to == "none":
            return None
        if label.benchmark is not None and label.benchmark not in self.assets:
            message = f"{label.benchmark!r} is not among the prices. {suggest(label.benchmark, self.assets)}"
            with self.recipe.located():
                raise Refusal(Fault(message, key=("label", "benchmark")))
        assets = self.assets if label.benchmark is None else (label.benchmark,)
        bars = [inputs.histories[asset].key for asset in assets]
        key = digest(SOURCE, label, bars, self.calendar, inputs.last_day)
        return self.store.remember(
            Benchmark, key, lambda: make_benchmark(label, map(inputs.bars, assets), self.calendar, inputs.last_day)
        )

    @cached_property
    def _shared(self) -> Shared:
        inputs = self.inputs
        ends = (inputs.last_day, inputs.last_known)
        return Shared(inputs.rules, self.recipe.label, self.calendar, self._benchmark, *ends)

    def _job(self, asset: str) -> AssetJob:
        keys, inputs = self.keys(asset), self.inputs
        stored = self.store.get(Events, keys.events), self.store.get(Labels, keys.labels)
        return AssetJob(self._shared, inputs.bars(asset), inputs.stream_rows(asset, self._streams), *stored)

    def _keep(self, job: AssetJob, stages: tuple[Events, Labels]) -> tuple[Events, Labels]:
        keys = self.keys(job.bars.asset)
        if job.events is None:
            self.store.put(keys.events, stages[0])
        if job.labels is None:
            self.store.put(keys.labels, stages[1])
        return stages

    def _build_now(self, asset: str) -> tuple[Events, Labels]:
        job = self._job(asset)
        with self.recipe.located():
            return self._keep(job, build_asset(job))

    def _build(self, assets: tuple[str, ...]) -> dict[str, dict[str, Any]]:
        def summarised(asset: str, events: Events, labels: Labels) -> dict[str, Any]:
            return _summary(events, merge(asset, events, self.macro, self.inputs.last_known), labels)

        if not self.workers.cluster:
            return self.each(lambda asset: summarised(asset, *self._build_now(asset)), "dataset", assets)
        jobs = ((job, job) for job in map(self._job, assets))
        with self.recipe.located():
            done = self.workers.map(build_asset, jobs, title="dataset", total=len(assets))
            built = {job.bars.asset: summarised(job.bars.asset, *self._keep(job, stages)) for job, stages in done}
        return {asset: built[asset] for asset in assets}


def _summary(events: Events, sequence: Events, labels: Labels) -> dict[str, Any]:
    def counts(names: Iterable[str | None], codes: np.ndarray) -> dict[str, int]:
        pairs = zip(names, np.bincount(codes).tolist(), strict=False)
        return {name: count for name, count in pairs if name and count}

    return {
        "sequence_hash": sequence_hash(sequence),
        "events": counts(events.names, events.code),
        "labels": counts(("down", "flat", "up"), labels.label[labels.resolved] + 1),
        "unlabelled": counts(REASONS, labels.reason),
    }
