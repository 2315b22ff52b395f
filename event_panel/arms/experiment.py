"""Plans a study's trials, and fits those that the store does not hold."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from event_panel.arms.base import Arm
from event_panel.arms.lineup import recipe_arms
from event_panel.arms.trials import FitJob, Outcome, Trial, fit_trial, select
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.method import METHOD
from event_panel.core.series import Array
from event_panel.core.text import matching
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import Fold, nth_fold
from event_panel.dataset.samples import FoldData
from event_panel.dataset.sequences import Events

Outcomes = dict[Trial, Outcome]
Plan = dict[Trial, Callable[[], FoldData]]  # each trial, and how to get what its arm is given


class Experiment:
    """Fits on `folds`, which are the dataset's matured ones unless given."""

    def __init__(self, dataset: Dataset, folds: Sequence[Fold] | None = None) -> None:
        self.dataset, self.recipe, self.store = dataset, dataset.recipe, dataset.store
        self.folds = {fold.name: fold for fold in (dataset.folds if folds is None else folds)}
        self._last_view: tuple[object, FoldData] | None = None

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
            Faults([*faults, *self._early_final_look(), *self._unknown_events()]).refuse()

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

        The arms that these start from are fitted first. `finished` is given the trials of one arm and fold, those
        too, as soon as all of them have an outcome.
        """
        self.require_samples()
        arms, folds = list(arms or self.arms), list(self.folds if folds is None else folds)
        chains = [self.chain(arm) for arm in arms]
        outcomes: Outcomes = {}
        for depth in range(max(map(len, chains))):
            level = list(dict.fromkeys(chain[depth] for chain in chains if depth < len(chain)))
            plan: Plan = {}
            # Late folds are the longest fits. They go first, so that the workers end together.
            for fold in sorted(folds, reverse=True):
                for arm in level:
                    plan |= dict.fromkeys(self.trials(arm, fold), partial(self._view, arm, fold))
            outcomes |= self._fit(plan, outcomes, level[0] if len(level) == 1 else "training", finished)
        return {trial: outcomes[trial] for trial in self.all_trials(arms, folds)}

    def chain(self, arm: str) -> list[str]:
        """The arms that must be fitted for this one, in order, and then itself."""
        base = self.arms[arm].starts_from
        return [*self.chain(base), arm] if base else [arm]

    def under_calendars(self, arm: str, calendars: Sequence[Events], folds: Sequence[str]) -> list[Array]:
        """An arm's test probabilities over some folds when each calendar takes the real one's place."""
        base = self.arms[arm].starts_from
        bases = self.train([base], folds) if base else {}
        plan: Plan = {}
        groups: list[list[list[Trial]]] = [[] for _ in calendars]
        for fold in folds:
            real = self._view(arm, fold)
            for calendar, by_fold in zip(calendars, groups, strict=True):
                data = real.with_macro(calendar)
                by_fold.append(self._trials(arm, fold, data.digest))
                plan |= dict.fromkeys(by_fold[-1], lambda data=data: data)  # type: ignore[misc]
        outcomes = self._fit(plan, bases, "placebo calendars", None)
        return [
            np.concatenate(
                [selected_test({each: outcomes[each] for each in trials}).mean(axis=0) for trials in by_fold]
            )
            for by_fold in groups
        ]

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
                events = {event for each in self.dataset.build().values() for event in each["events"]}
                events.update(self.dataset.macro.names if self.arms[claim.arm].uses_macro else ())
                if not matching([pattern], events):
                    message = f"{pattern!r} fits no event that {claim.arm} is given. {suggest(pattern, sorted(events))}"
                    yield Fault(message, key=("claims", name, "without", at))

    def _trials(self, name: str, fold: str, data: str) -> list[Trial]:
        arm, recipe = self.arms[name], self.recipe
        bases = [trial.key for trial in self.trials(arm.starts_from, fold)] if arm.starts_from else []
        withheld = sorted(arm.without), sorted(arm.delayed)
        common = digest(METHOD, data, name, arm.identity, withheld, recipe.training, bases)
        settings = [json.dumps(params, sort_keys=True) for params in arm.trials(recipe.grid, recipe.training)]
        seeds = sorted(recipe.seeds) if arm.seeded else [None]
        return [
            Trial(fold, name, params, seed, digest(common, params, seed))
            for params in sorted(settings)
            for seed in seeds
        ]

    def _view(self, arm: str, fold: str) -> FoldData:
        """What an arm is given of a fold. The last one is kept, as the next arm mostly needs the same."""
        wanted = fold, self.arms[arm].uses_macro, self.arms[arm].without, self.arms[arm].delayed
        if self._last_view is None or self._last_view[0] != wanted:
            self._last_view = wanted, self.arms[arm].view(self.dataset.fold_data(self.folds[fold]))
        return self._last_view[1]

    def _start(self, trial: Trial, bases: Outcomes) -> bytes:
        """The weights of the selected fit that a trial starts from: that of its own seed, if they have seeds."""
        base = self.arms[trial.arm].starts_from
        if base is None:
            return b""
        chosen = selected({each: bases[each] for each in self.trials(base, trial.fold)})
        key = next(bases[each].weights for each in chosen if each.seed in (None, trial.seed))
        if (weights := self.store.get_bytes(key or "")) is None:
            raise Refusal(f"the store lost the weights of {base} while they were in use. Run again")
        return weights

    def _stored(self, trial: Trial) -> Outcome | None:
        outcome = self.store.get(Outcome, trial.key)
        if outcome and outcome.weights and self.store.get_bytes(outcome.weights) is None:
            return None
        return outcome

    def _fit(self, plan: Plan, bases: Outcomes, title: str, finished: Callable[[Outcomes], object] | None) -> Outcomes:
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in plan:
            groups.setdefault((trial.fold, trial.arm), []).append(trial)
        outcomes: Outcomes = {}
        for trial, outcome in self._outcomes(plan, bases, title):
            outcomes[trial] = outcome
            group = groups[trial.fold, trial.arm]
            if finished and all(each in outcomes for each in group):
                finished({each: outcomes[each] for each in group})
        return outcomes

    def _outcomes(self, plan: Plan, bases: Outcomes, title: str) -> Iterator[tuple[Trial, Outcome]]:
        missing = []
        for trial in plan:
            if outcome := self._stored(trial):
                yield trial, outcome
            else:
                missing.append(trial)
        training = self.recipe.training
        jobs = (
            (each, FitJob(each, self.arms[each.arm], plan[each](), training, self._start(each, bases)))
            for each in missing
        )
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
