"""What a recipe and its data must hold before anything is fitted."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from event_panel.arms.lineup import recipe_arms
from event_panel.core.errors import Fault, Faults, suggest
from event_panel.core.text import matching
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import Fold, nth_fold
from event_panel.recipe import Recipe


def faults(recipe: Recipe, dataset: Dataset, folds: Mapping[str, Fold]) -> Faults:
    found = _lacking_samples(dataset, folds), _early_final_look(recipe, dataset), _unknown_events(recipe, dataset)
    return Faults(chain(*found))


def _lacking_samples(dataset: Dataset, folds: Mapping[str, Fold]) -> Iterator[Fault]:
    """There must be a fold, and each must have samples in every part."""
    recipe, inputs = dataset.recipe, dataset.inputs
    spec, span = recipe.folds, f"The prices run from {inputs.first_day} to {inputs.last_day}"
    if spec is None:
        yield Fault(f"is needed to train. Add folds: {{first_test: DATE}}. {span}", key=("folds",))
    elif not folds:
        message = (
            f"no fold has matured: a test window of {spec.test} from {spec.first_test}, and "
            f"{recipe.label.horizon} trading days more, must lie within the data. {span}. "
            "Choose an earlier date or a shorter test"
        )
        yield Fault(message, key=("folds", "first_test"))
    for name, fold in folds.items():
        rows = dataset.fold_summary(fold).rows
        parts = ["train", "validation"] + ["test"] * bool(fold.test_stop > fold.test_start)
        if empty := [part for part in parts if not rows[part]]:
            message = (
                f"the fold {name} has no {' or '.join(empty)} samples (validation starts on "
                f"{fold.validation_start}). {span}. Move first_test, or change the spans or the horizon"
            )
            yield Fault(message, key=("folds",))


def _early_final_look(recipe: Recipe, dataset: Dataset) -> Iterator[Fault]:
    spec, final = recipe.folds, recipe.inference.final_look
    if spec and final:
        first = nth_fold(spec, 0, dataset.inputs.first_day)
        earliest = first.test_stop if spec.last == "whole" else first.test_start + 1
        if np.datetime64(final) < earliest:
            message = f"is {final}, which would take in no test window. Give {earliest} or later"
            yield Fault(message, key=("inference", "final_look"))


def _unknown_events(recipe: Recipe, dataset: Dataset) -> Iterator[Fault]:
    """A claim's `without` must take away something that its arm is given."""
    for name, claim in recipe.claims.items():
        for at, pattern in enumerate(claim.without or ()):
            events = {event for each in dataset.summaries.values() for event in each["events"]}
            events.update(dataset.macro.names if recipe_arms(recipe)[claim.arm].uses_macro else ())
            if not matching([pattern], events):
                message = f"{pattern!r} fits no event that {claim.arm} is given. {suggest(pattern, sorted(events))}"
                yield Fault(message, key=("claims", name, "without", at))
