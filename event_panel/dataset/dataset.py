"""A study's dataset: each asset's events, labels and samples, and the folds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal, suggest
from event_panel.core.series import Array, Calendar
from event_panel.core.store import Lazy, Store
from event_panel.core.workers import Workers
from event_panel.dataset.cross_section import CrossSections
from event_panel.dataset.daily import DailyReturns
from event_panel.dataset.events import AssetRules
from event_panel.dataset.folds import PARTS, Fold, Part, labelled_until, nth_fold, whole_folds
from event_panel.dataset.inputs import Inputs
from event_panel.dataset.labels import Labels
from event_panel.dataset.past import past_inputs
from event_panel.dataset.returns import log_returns, market_returns
from event_panel.dataset.samples import AssetSamples, FoldData, fold_data
from event_panel.dataset.sequences import Events, first_session
from event_panel.recipe import Folds, Recipe

T = TypeVar("T")
# Vendors still correct and complete the data of this last stretch.
SETTLING = np.timedelta64(31, "D")


@dataclass(frozen=True)
class FoldSummary:
    digest: str
    blind: str  # the digest of what a macro arm is given
    blind_without_macro: str
    rows: dict[str, int]  # by part
    training_events: int  # of assets
    event_types: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """The outputs of the stages up to `panel`, by asset, and what follows from them."""

    recipe: Recipe  # only the sections that the stage `panel` declares
    inputs: Inputs
    macro: Events
    cross_sections: CrossSections
    events: Mapping[str, Events]  # each asset's own
    sequences: Mapping[str, Events]  # its events merged with the macro calendar
    labels: Mapping[str, Labels]
    # Each asset's `sequence_hash`, and its counts: `events` by name, `labels` by class and `unlabelled` by reason.
    summaries: Mapping[str, dict[str, Any]]
    store: Store
    workers: Workers
    key: str | None = None  # changes whenever anything above can. None for a dataset that was built in memory
    _remembered: dict[str, Any] = field(default_factory=dict, init=False)

    @cached_property
    def assets(self) -> tuple[str, ...]:
        return tuple(self.inputs.histories)

    @property
    def calendar(self) -> Calendar:
        return self.inputs.calendar

    def rules_on(self, asset: str) -> AssetRules:
        return self.inputs.rules_on(self.inputs.bars(asset), self.cross_sections.of(asset))

    def samples(self, asset: str) -> AssetSamples:
        """The sampled days on which the asset is a member and has a label."""
        labels = self.labels[asset]
        rows = self.is_sampled(asset, labels.date) & labels.member & labels.resolved
        return AssetSamples(labels.date[rows], labels.end_date[rows], labels.label[rows])

    def is_sampled(self, asset: str, dates: Array) -> Array:
        """Which days the recipe picks: every n-th session, or the first close that sees each event of `samples.at`."""
        sessions, at = self.calendar.index(dates), self.recipe.samples.at
        if at is None:
            return self._is_nth_session(sessions)
        return np.isin(sessions, first_session(self.sequences[asset].named(at).known_at, self.calendar))

    def _is_nth_session(self, sessions: Array) -> Array:
        """Return which sessions `samples.every` picks, counted from the panel's first day."""
        return (sessions - self.calendar.index(self.inputs.first_day)) % self.recipe.samples.every == 0

    @cached_property
    def sample_days(self) -> Array:
        """The sessions on which any asset can have a sample."""
        if self.recipe.samples.at is None:
            return self.calendar.date[self._is_nth_session(np.arange(len(self.calendar.date)))]
        return np.unique(np.concatenate([self.samples(asset).date for asset in self.assets]))

    @cached_property
    def label_span(self) -> int:
        """How many sampled dates a label spans. With `samples.at`, the mean over the first validation and test."""
        horizon, spec = self.recipe.label.horizon, self.recipe.samples
        if spec.at is None or not self.folds:
            return math.ceil(horizon / spec.every)
        days, first = self.sample_days, self.folds[0]
        sessions = self.calendar.index(days[(days >= first.validation_start) & (days < first.test_stop)])
        spans = np.searchsorted(sessions, sessions + horizon) - np.arange(len(sessions))
        return math.ceil(spans.mean()) if len(spans) else horizon

    def remember(self, kind: type[T], compute: Callable[[], T], *name: Any) -> T:
        """Return `compute()`, cached in the store for this dataset. `name` must hold all else that it depends on."""
        key = digest(self.key, kind.__name__, name)
        if key not in self._remembered:
            self._remembered[key] = self.store.remember(kind, key, compute) if self.key else compute()
        return self._remembered[key]

    def each(self, task: Callable[[str], T], title: str, assets: Sequence[str] | None = None) -> dict[str, T]:
        """Return a light task's result for each asset, or for some."""
        return self.workers.each(task, self.assets if assets is None else assets, title)

    @cached_property
    def settled(self) -> np.datetime64:
        """The last session whose data has had time to settle, or that the lock has frozen already."""
        session = self.calendar.date[max(self.calendar.index(self.inputs.last_day - SETTLING + 1) - 1, 0)]
        return max(session, min(np.datetime64(self.inputs.frozen or session), self.inputs.last_day))

    @cached_property
    def frozen(self) -> np.datetime64:
        """The last session that a lock freezes: what has settled, and all that a matured fold rests on."""
        ends = (self.calendar.index(fold.test_stop) - 1 + self.recipe.label.horizon for fold in self.folds)
        return max([self.settled, *(self.calendar.date[end] for end in ends)])

    @property
    def labelled_until(self) -> np.datetime64:
        """The first day that no fold can test yet. With a schedule, more data will come, so labels wait to settle."""
        last_day = self.settled if self.recipe.schedule else self.inputs.last_day
        return labelled_until(self.recipe.label.horizon, self.calendar, last_day)

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds whose test window has all its labels. With `last: partial`, also the labelled part of the next."""
        spec, first_day, until = self.recipe.folds, self.inputs.first_day, self.labelled_until
        if spec is None or not self.recipe.label.is_given:
            return []
        folds = whole_folds(spec, first_day, until)
        if spec.last == "partial":
            filling = replace(nth_fold(spec, len(folds), first_day), test_stop=until)
            if self._is_nth_session(np.arange(*self.calendar.index([filling.test_start, until]))).any():
                folds.append(filling)
            if self.recipe.samples.at:  # a window waits for its first event
                return [fold for fold in folds if (self.sample_days >= fold.test_start).any()]
        return folds

    @property
    def settling_folds(self) -> list[Fold]:
        """The whole folds that have matured and, as the study has a schedule, wait for their data to settle."""
        until = labelled_until(self.recipe.label.horizon, self.calendar, self.inputs.last_day)
        matured = whole_folds(self.recipe.folds, self.inputs.first_day, until) if self.recipe.folds else []
        return [fold for fold in matured if fold not in self.folds]

    @property
    def covered_folds(self) -> list[str]:
        """The names of the folds whose test window the macro calendars cover. The macro claim is tested on these."""
        through = self.inputs.macro_through
        return [fold.name for fold in self.folds if through is None or fold.test_stop - 1 <= through]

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

    @property
    def fold_digests(self) -> dict[str, str]:
        """By fold, the digest of all that its fits are given and are scored on."""
        return {fold.name: self.fold_summary(fold).digest for fold in self.folds}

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
            digests = data.recorded_digest, data.blind().digest, data.blind().without_macro().digest
            return FoldSummary(*digests, rows, int(data.events.in_training.sum()), len(data.events.names))

        return self.remember(FoldSummary, summarise, self.fold(fold))

    @cached_property
    def _panel(self) -> tuple[dict[str, Events], dict[str, AssetSamples], DailyReturns]:
        samples = {asset: self.samples(asset) for asset in self.assets}
        panel = Lazy(self.assets, self.inputs.bars).values()
        (market,) = market_returns(panel, self.calendar, log_returns)
        if self.recipe.control != "none":
            for asset, own in samples.items():
                past = past_inputs(self.inputs.bars(asset), self.labels[asset], market, self.calendar, own.date)
                samples[asset] = replace(own, past=past)
        return dict(self.sequences), samples, DailyReturns.of(panel, market, self.calendar, self.inputs.first_day)
