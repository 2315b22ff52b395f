"""Checks that a study can be trained, plans its trials, and has those fitted that the store does not hold."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from event_panel.arms.base import Arm
from event_panel.arms.lineup import recipe_arms
from event_panel.arms.scheduling import FitQueue, Search
from event_panel.arms.search import selected_test
from event_panel.arms.trials import Outcome, Outcomes, Trial
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Faults, suggest
from event_panel.core.method import METHOD
from event_panel.core.series import Array
from event_panel.core.text import matching
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import Fold, nth_fold
from event_panel.dataset.samples import FoldData
from event_panel.dataset.sequences import Events
from event_panel.recipe import Recipe


class Experiment:
    """A study's arms on some folds, which are by default all the dataset's matured ones."""

    def __init__(self, recipe: Recipe, dataset: Dataset, folds: Sequence[Fold] | None = None) -> None:
        self.dataset, self.recipe, self.store = dataset, recipe, dataset.store
        self.folds = {fold.name: fold for fold in (dataset.folds if folds is None else folds)}
        self._last_view: tuple[object, FoldData] | None = None

    @cached_property
    def arms(self) -> dict[str, Arm]:
        return recipe_arms(self.recipe)

    def require_samples(self) -> None:
        """Refuse unless the study can be trained."""
        faults = Faults([*self._lacking_samples(), *self._early_final_look(), *self._unknown_events()])
        with self.recipe.located():
            faults.refuse()

    def trials(self, name: str, fold: str, data_digest: str | None = None) -> list[Trial]:
        """An arm's pre-registered trials, in the grid's order. `data_digest` is given for a fold with other data."""
        arm, recipe, summary = self.arms[name], self.recipe, self.dataset.fold_summary(self.folds[fold])
        data = data_digest or (summary.blind if arm.uses_macro else summary.blind_without_macro)
        base = arm.starts_from
        bases = base and ([trial.key for trial in self.trials(base, fold)], self.is_staged(base))
        withheld = sorted(arm.without), sorted(arm.delayed)
        common = digest(METHOD, data, name, arm.identity, withheld, recipe.training, bases)
        settings = [json.dumps(params, sort_keys=True) for params in arm.trials(recipe.grid, recipe.training)]
        seeds = sorted(recipe.seeds) if arm.seeded else [None]
        return [Trial(fold, name, params, seed, digest(common, params, seed)) for params in settings for seed in seeds]

    def all_trials(self) -> list[Trial]:
        return [trial for fold in self.folds for arm in self.arms for trial in self.trials(arm, fold)]

    def train(
        self,
        arms: Iterable[str] | None = None,
        folds: Iterable[str] | None = None,
        finished: Callable[[Outcomes], object] | None = None,
    ) -> Outcomes:
        """The outcome of every trial that the search reaches, fitting what is missing.

        The arms that these start from are fitted too. `finished` is called with the outcomes of each arm and fold,
        including those arms, as soon as they are complete.
        """
        self.require_samples()
        arms, folds = list(arms or self.arms), list(self.folds if folds is None else folds)
        searches = self._searches(arms, folds)
        FitQueue(searches.values(), self.store, self.recipe.training).run(self.dataset.workers, "training", finished)
        return {trial: each for fold in folds for arm in arms for trial, each in searches[arm, fold].outcomes.items()}

    def fit_queue(self) -> FitQueue:
        """The queue of the whole study's fits, with those in the store already taken in. Nothing is fitted."""
        return FitQueue(self._searches(self.arms, self.folds).values(), self.store, self.recipe.training)

    def stored(self, arm: str, fold: str) -> Outcomes:
        """The outcomes of one arm and fold that the store holds."""
        return {each: found for each in self.trials(arm, fold) if (found := self.store.get(Outcome, each.key))}

    def is_staged(self, arm: str) -> bool:
        return self.arms[arm].searches_grid and self.recipe.grid.search == "staged"

    def with_bases(self, arms: Iterable[str]) -> list[str]:
        """Some arms, each after those that must be fitted for it."""
        found: dict[str, None] = {}
        for arm in arms:
            base = self.arms[arm].starts_from
            found |= dict.fromkeys([*self.with_bases([base] if base else []), arm])
        return list(found)

    def under_calendars(self, arm: str, calendars: Sequence[Events], folds: Sequence[str]) -> list[Array]:
        """An arm's test probabilities over some folds when each calendar takes the real one's place."""
        real = self._searches([arm], folds)
        placebos: list[list[Search]] = [[] for _ in calendars]
        for fold in folds:
            search = real.pop((arm, fold))
            view = search.data()
            for calendar, by_fold in zip(calendars, placebos, strict=True):
                data = partial(view.with_macro, calendar)
                by_fold.append(self._search(self.trials(arm, fold, data().digest), data, search.base))
        searches = [*real.values(), *(each for by_fold in placebos for each in by_fold)]
        FitQueue(searches, self.store, self.recipe.training).run(self.dataset.workers, "placebo calendars")
        return [np.concatenate([selected_test(each.outcomes).mean(axis=0) for each in by_fold]) for by_fold in placebos]

    def _searches(self, arms: Iterable[str], folds: Iterable[str]) -> dict[tuple[str, str], Search]:
        """The search of each arm and fold, for these arms and those that they start from."""
        needed, searches = self.with_bases(arms), dict[tuple[str, str], Search]()
        for fold in folds:
            for arm in needed:
                base = searches[name, fold] if (name := self.arms[arm].starts_from) else None
                searches[arm, fold] = self._search(self.trials(arm, fold), partial(self._view, arm, fold), base)
        return searches

    def _search(self, trials: list[Trial], data: Callable[[], FoldData], base: Search | None) -> Search:
        name, size = trials[0].arm, self.dataset.fold_summary(self.folds[trials[0].fold])
        arm, training = self.arms[name], self.recipe.training
        seconds = {trial: arm.seconds(size, json.loads(trial.params), training) for trial in trials}
        return Search(arm, seconds, self.is_staged(name), data, base, arm.memory(size))

    def _view(self, arm: str, fold: str) -> FoldData:
        """What an arm is given of a fold. The last one is kept, as the next arm mostly needs the same."""
        wanted = fold, self.arms[arm].uses_macro, self.arms[arm].without, self.arms[arm].delayed
        if self._last_view is None or self._last_view[0] != wanted:
            self._last_view = wanted, self.arms[arm].view(self.dataset.fold_data(self.folds[fold]))
        return self._last_view[1]

    def _lacking_samples(self) -> Iterator[Fault]:
        """There must be a fold, and each must have samples in every part."""
        recipe, inputs = self.dataset.recipe, self.dataset.inputs
        spec, span = recipe.folds, f"The prices run from {inputs.first_day} to {inputs.last_day}"
        if spec is None:
            yield Fault(f"is needed to train. Add folds: {{first_test: DATE}}. {span}", key=("folds",))
        elif not self.folds:
            message = (
                f"no fold has matured: a test window of {spec.test} from {spec.first_test}, and "
                f"{recipe.label.horizon} trading days more, must lie within the data. {span}. "
                "Choose an earlier date or a shorter test"
            )
            yield Fault(message, key=("folds", "first_test"))
        for name, fold in self.folds.items():
            rows = self.dataset.fold_summary(fold).rows
            parts = ["train", "validation"] + ["test"] * bool(fold.test_stop > fold.test_start)
            if empty := [part for part in parts if not rows[part]]:
                message = (
                    f"the fold {name} has no {' or '.join(empty)} samples (validation starts on "
                    f"{fold.validation_start}). {span}. Move first_test, or change the spans or the horizon"
                )
                yield Fault(message, key=("folds",))

    def _early_final_look(self) -> Iterator[Fault]:
        spec, final = self.recipe.folds, self.recipe.inference.final_look
        if spec and final:
            first = nth_fold(spec, 0, self.dataset.inputs.first_day)
            earliest = first.test_stop if spec.last == "whole" else first.test_start + 1
            if np.datetime64(final) < earliest:
                message = f"is {final}, which would take in no test window. Give {earliest} or later"
                yield Fault(message, key=("inference", "final_look"))

    def _unknown_events(self) -> Iterator[Fault]:
        """A claim's `without` must take away something that its arm is given."""
        for name, claim in self.recipe.claims.items():
            for at, pattern in enumerate(claim.without or ()):
                events = {event for each in self.dataset.summaries.values() for event in each["events"]}
                events.update(self.dataset.macro.names if self.arms[claim.arm].uses_macro else ())
                if not matching([pattern], events):
                    message = f"{pattern!r} fits no event that {claim.arm} is given. {suggest(pattern, sorted(events))}"
                    yield Fault(message, key=("claims", name, "without", at))


def forecasts_digest(outcomes: Outcomes) -> str:
    """A digest of every fit's test probabilities. The ledger holds it, for a referee who has no results."""
    return digest(sorted((trial.name, digest(outcome.test)) for trial, outcome in outcomes.items()))
