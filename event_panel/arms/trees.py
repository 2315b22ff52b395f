"""The trees arm: what the logistic arm's features add to the control when they may act together."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from event_panel.arms.base import CONTROL, Arm, Fit, Params
from event_panel.arms.control import ControlModel
from event_panel.arms.features import ranked_features
from event_panel.arms.log_odds import Question, to_probabilities
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

LEVELS = 32  # of a feature. So few leave scikit-learn nothing to bin
MOST_TREES, PATIENCE, LEAVES, LEARNING_RATE = 200, 12, 8, 0.15
SMALLEST_LEAF = 0.01  # of the rows


class Trees(Arm):
    description = "Gradient-boosted trees on the logistic arm's features."
    starts_from = CONTROL
    seconds_per_cell = 2.5e-6
    bytes_per_cell = 120

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        from sklearn.ensemble import HistGradientBoostingRegressor

        model = HistGradientBoostingRegressor(
            learning_rate=LEARNING_RATE,
            max_iter=MOST_TREES,
            max_leaf_nodes=LEAVES,
            min_samples_leaf=max(20, round(SMALLEST_LEAF * len(data.train))),
            early_stopping=True,
            n_iter_no_change=PATIENCE,
            random_state=0,
        )
        log_odds = ControlModel.of(start, data).log_odds(data)
        features = ranked_features(data, LEVELS)
        questions = (Question.both(data, log_odds, part) for part in ("train", "validation"))
        with threadpool_limits(1):
            added = [_boost(model, features, taught, judge) for taught, judge in zip(*questions, strict=True)]
        validation, test = (
            to_probabilities(log_odds[part] + np.column_stack([each[part] for each in added]))
            for part in ("validation", "test")
        )
        return Fit(validation, test)


def _boost(model: Any, features: dict[Part, Array], taught: Question, judge: Question) -> dict[Part, Array]:
    """What the trees add to one question's log-odds: as many trees as validation likes best, which may be none.

    scikit-learn's classifier cannot start from a forecast. Its regressor can, by fitting the weighted residuals,
    whose squared error is the log loss to second order.
    """
    parts: tuple[Part, ...] = ("validation", "test")
    added = {part: np.zeros(len(features[part])) for part in parts}
    if not (features["train"].shape[1] and taught.asked.any() and judge.asked.any()):
        return added
    held_out = dict(zip(("X_val", "y_val", "sample_weight_val"), _problem(features["validation"], judge), strict=True))
    model.fit(*_problem(features["train"], taught), **held_out)
    stages: list[Any] = [0.0, *model.staged_predict(features["validation"])]
    if best := judge.best(stages):
        added["validation"] = stages[best]
        if len(features["test"]):
            added["test"] = next(
                each for at, each in enumerate(model.staged_predict(features["test"]), 1) if at == best
            )
    return added


def _problem(features: Array, question: Question) -> tuple[Array, Array, Array]:
    """The features, targets and weights of the rows that are asked."""
    residual, weight = (each[question.asked] for each in question.slopes())
    return features[question.asked], residual / weight, weight
