"""Plans a study's trials, and fits those that the store does not hold."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from event_panel.arms import Arm, arm_names, get_arm
from event_panel.arms.trials import FitJob, Outcome, Trial, fit_trial, select
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.method import METHOD
from event_panel.core.plugins import load_plugins
from event_panel.core.series import Array
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import Fold
from event_panel.dataset.samples import FoldData
from event_panel.dataset.sequences import Events
from event_panel.recipe import Recipe

Outcomes = dict[Trial, Outcome]
Plan = dict[Trial, Callable[[], FoldData]]


def recipe_arms(recipe: Recipe) -> dict[str, Arm]:
    faults, arms = Faults(), {}
    if not set(recipe.arms) <= set(arm_names()):
        load_plugins()
    for at, name in enumerate(recipe.arms):
        try:
            arms[name] = get_arm(name)
            if arms[name].uses_macro and recipe.macro is None:
                raise Refusal(f"{name} needs a macro calendar. Add macro: {{calendar: us}}, or remove the arm")
        except Refusal as refusal:
            faults.append(Fault(str(refusal), key=("arms", at)))
    with recipe.located():
        faults.refuse()
    return arms


class Experiment:
    """Fits on `folds`, which are the dataset's matured ones unless given."""

    def __init__(self, dataset: Dataset, folds: Sequence[Fold] | None = None) -> None:
        self.dataset, self.recipe, self.store = dataset, dataset.recipe, dataset.store
        self.folds = {fold.name: fold for fold in (dataset.folds if folds is None else folds)}
        self.placebo_keys: set[str] = set()

    @cached_property
    def arms(self) -> dict[str, Arm]:
        return recipe_arms(self.recipe)

    def require_samples(self) -> None:
        """Refuse unless there is a fold, and each has samples in every part."""
        spec, inputs = self.recipe.folds, self.dataset.inputs
        faults = Faults()
        span = f"The prices run from {inputs.first_day} to {inputs.last_day}"
        if spec is None:
            faults.append(Fault(f"is needed to train. Add folds: {{first_test: DATE}}. {span}", key=("folds",)))
        elif not self.folds:
            message = (
                f"no fold has matured: a test window of {spec.test} from {spec.first_test}, and "
                f"{self.recipe.label.horizon} trading days more, must lie within the data. {span}. "
                "Choose an earlier date or a shorter test"
            )
            faults.append(Fault(message, key=("folds", "first_test")))
        for name, fold in self.folds.items():
            rows = self.dataset.fold_summary(fold).rows
            parts = ["train", "validation"] + ["test"] * bool(fold.test_stop > fold.test_start)
            if empty := [part for part in parts if not rows[part]]:
                message = (
                    f"the fold {name} has no {' or '.join(empty)} samples (validation starts on "
                    f"{fold.validation_start}). {span}. Move first_test, or change the spans or the horizon"
                )
                faults.append(Fault(message, key=("folds",)))
        with self.recipe.located():
            faults.refuse()

    def trials(self, arm: str, fold: str) -> list[Trial]:
        summary = self.dataset.fold_summary(self.folds[fold])
        return self._trials(arm, fold, summary.blind if self.arms[arm].uses_macro else summary.blind_without_macro)

    def all_trials(self, arms: Iterable[str] | None = None, folds: Iterable[str] | None = None) -> list[Trial]:
        arms = list(arms or self.arms)
        return [trial for fold in folds or self.folds for arm in arms for trial in self.trials(arm, fold)]

    def train(
        self,
        arms: Iterable[str] | None = None,
        folds: Iterable[str] | None = None,
        finished: Callable[[Outcomes], object] | None = None,
    ) -> Outcomes:
        """The outcome of every trial, fitting what is missing.

        `finished` is given the trials of one arm and fold as soon as all of them have an outcome.
        """
        self.require_samples()
        arms, folds = list(arms or self.arms), list(self.folds if folds is None else folds)
        plan: Plan = {}
        # The longest fits first, so that the workers end together: late folds, and arms with macro tokens.
        for fold in sorted(folds, reverse=True):
            for arm in sorted(arms, key=lambda name: not self.arms[name].uses_macro):
                plan |= dict.fromkeys(self.trials(arm, fold), self._loader(fold, self.arms[arm].uses_macro))
        outcomes = self._fit(plan, arms[0] if len(arms) == 1 else "training", finished)
        return {trial: outcomes[trial] for trial in self.all_trials(arms, folds)}

    def under_calendars(self, arm: str, calendars: Sequence[Events]) -> list[Array]:
        """An arm's test probabilities over all folds when each calendar takes the real one's place."""
        plan: Plan = {}
        groups: list[list[list[Trial]]] = [[] for _ in calendars]
        for name, fold in self.folds.items():
            blind = self.dataset.fold_data(fold).blind()
            for calendar, by_fold in zip(calendars, groups, strict=True):
                data = blind.with_macro(calendar)
                by_fold.append(self._trials(arm, name, data.digest))
                plan |= dict.fromkeys(by_fold[-1], lambda data=data: data)  # type: ignore[misc]
        self.placebo_keys |= {trial.key for trial in plan}
        outcomes = self._fit(plan, "placebo calendars", None)
        return [
            np.concatenate(
                [selected_test({each: outcomes[each] for each in trials}).mean(axis=0) for trials in by_fold]
            )
            for by_fold in groups
        ]

    def _trials(self, name: str, fold: str, data: str) -> list[Trial]:
        arm, recipe = self.arms[name], self.recipe
        base = digest(METHOD, data, name, arm.identity, recipe.training)
        settings = [json.dumps(params, sort_keys=True) for params in arm.trials(recipe.grid, recipe.training)]
        seeds = sorted(recipe.seeds) if arm.seeded else [None]
        return [
            Trial(fold, name, params, seed, digest(base, params, seed)) for params in sorted(settings) for seed in seeds
        ]

    def _loader(self, fold: str, with_macro: bool) -> Callable[[], FoldData]:
        def load() -> FoldData:
            if self._last is None or self._last[0] != (fold, with_macro):
                data = self.dataset.fold_data(self.folds[fold]).blind()
                self._last = (fold, with_macro), data if with_macro else data.without_macro()
            return self._last[1]

        return load

    _last: tuple[tuple[str, bool], FoldData] | None = None

    def _stored(self, trial: Trial) -> Outcome | None:
        outcome = self.store.get(Outcome, trial.key)
        if outcome and outcome.weights and self.store.get_bytes(outcome.weights) is None:
            return None
        return outcome

    def _fit(self, plan: Plan, title: str, finished: Callable[[Outcomes], object] | None) -> Outcomes:
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in plan:
            groups.setdefault((trial.fold, trial.arm), []).append(trial)
        outcomes: Outcomes = {}
        for trial, outcome in self._outcomes(plan, title):
            outcomes[trial] = outcome
            group = groups[trial.fold, trial.arm]
            if finished and all(each in outcomes for each in group):
                finished({each: outcomes[each] for each in group})
        return outcomes

    def _outcomes(self, plan: Plan, title: str) -> Iterator[tuple[Trial, Outcome]]:
        missing = []
        for trial in plan:
            if outcome := self._stored(trial):
                yield trial, outcome
            else:
                missing.append(trial)
        training = self.recipe.training
        jobs = ((each, FitJob(each, self.arms[each.arm], plan[each](), training)) for each in missing)
        for trial, (outcome, weights) in self.dataset.workers.map(fit_trial, jobs, title=title, total=len(missing)):
            outcome = replace(outcome, weights=self.store.put_bytes(weights) if weights else None)
            self.store.put(trial.key, outcome)
            yield trial, outcome


def selected(outcomes: Outcomes) -> list[Trial]:
    """The trials that validation selects in each fold and arm."""
    groups: dict[tuple[str, str], dict[Trial, float]] = {}
    for trial, outcome in outcomes.items():
        groups.setdefault((trial.fold, trial.arm), {})[trial] = outcome.validation_loss
    return [trial for losses in groups.values() for trial in select(losses)]


def selected_test(outcomes: Outcomes) -> Array:
    """(seeds, rows, 3) for the trials of one fold and arm."""
    return np.stack([outcomes[trial].test for trial in selected(outcomes)])


def forecasts_digest(outcomes: Outcomes) -> str:
    """Of every fit's test probabilities. The ledger holds it, for a referee who has no results."""
    return digest(sorted((trial.name, digest(outcome.test)) for trial, outcome in outcomes.items()))
