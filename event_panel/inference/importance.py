"""Which event types each fitted arm relies on: the test gain that is lost when one type is hidden from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from event_panel.arms.experiment import Experiment
from event_panel.arms.features import MOST_HIDDEN
from event_panel.arms.impulse.model import ImpulseArm
from event_panel.arms.search import selected
from event_panel.arms.trials import Outcome, Outcomes, by_arm_and_fold
from event_panel.inference.losses import DailyLoss, Forecasts
from event_panel.inference.mean_test import mean_test

_COLUMNS = {**dict.fromkeys(["arm", "scope", "event"], "str"), **dict.fromkeys(["gain", "low", "high"], "float")}


def importance(experiment: Experiment, outcomes: Outcomes, predicted: Forecasts) -> pd.DataFrame:
    """Return a row for each arm that reads events and each type that it is given, the most important first."""
    groups, rows = by_arm_and_fold(selected(outcomes)), []
    for name, arm in experiment.arms.items():
        if name in predicted.by_seed and arm.reads_events and not (arm.without or arm.delayed):
            fits = [[outcomes[trial] for trial in groups[name, fold]] for fold in dict.fromkeys(predicted.fold)]
            rows += sorted(_arm_rows(experiment, name, fits, predicted), key=lambda row: -row["gain"])
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _arm_rows(
    experiment: Experiment, name: str, fits: list[list[Outcome]], predicted: Forecasts
) -> Iterator[dict[str, Any]]:
    """`fits` has each fold's selected seeds. The interval has the level 1 - alpha."""
    arm, dataset, loss = experiment.arms[name], experiment.dataset, DailyLoss(predicted)
    given = {f"asset:{event}" for summary in dataset.summaries.values() for event in summary["events"]}
    given |= {f"macro:{event}" for event in dataset.macro.names if arm.uses_macro}
    used = {event for seeds in fits for fit in seeds for event in fit.move_change}
    is_each_tried = isinstance(arm, ImpulseArm) or len(given) <= MOST_HIDDEN
    whole = loss.of(predicted.probabilities(name))
    for label in sorted(given if is_each_tried else used):
        gain = low = high = 0.0
        if label in used:
            hidden = np.concatenate([np.mean([fit.test_without(label) for fit in seeds], axis=0) for seeds in fits])
            lost = loss.of(hidden) - whole
            gain, low, high, _ = mean_test(lost, dataset.label_span, experiment.recipe.inference.alpha / 2)
        scope, _, event = label.partition(":")
        yield {"arm": name, "scope": scope, "event": event, "gain": gain, "low": low, "high": high}
