"""The logistic arm: what a linear reading of the events adds to the control."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from event_panel.arms.base import CONTROL, Arm, Fit, Params
from event_panel.arms.control import ControlModel
from event_panel.arms.dates import within_date
from event_panel.arms.features import standardised_features
from event_panel.arms.histories import ValueScale, rows_by_asset
from event_panel.arms.log_odds import Question, ridge, to_probabilities
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training

FEWEST_ROWS = 10  # an asset's mean counts for half with this many training rows


class Logistic(Arm):
    description = "Logistic regression on each event type's counts, recency and last value."
    weights_file = "coefficients.json"
    starts_from = CONTROL
    shares_work = True
    seconds_per_cell = 2e-7
    bytes_per_cell = 100

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [{"penalty": penalty} for penalty in sorted(training.penalties)]

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        return next(self.fit_each(data, [(params, seed)], training, start))

    def fit_each(
        self, data: FoldData, trials: Sequence[tuple[Params, int]], training: Training, start: bytes = b""
    ) -> Iterator[Fit]:
        """The features take longer than a regression on them, and are made once."""
        control = ControlModel.of(start, data)
        log_odds = control.log_odds(data)
        scalers, features = standardised_features(data)
        taught_by, judged_by = features["train"], [features["validation"]]
        if start:
            scalers |= _hold_fixed(features, data, control)
            # What all assets share on a date has few independent outcomes, and would fill the fit with their noise.
            taught_by = within_date(features["train"], data.train)
            judged_by.append(within_date(features["validation"], data.validation))
        shared = {"version": 2, "control": asdict(control), "values": asdict(ValueScale.fit(data.events))}
        questions = [Question.both(data, log_odds, part) for part in ("train", "validation")]
        for params, _ in trials:
            coefficients = []
            for taught, judge in zip(*questions, strict=True):
                found = ridge(taught_by, taught, params["penalty"])
                coefficients.append(found * min(judge.best_step(each @ found) for each in judged_by))
            validation, test = (
                to_probabilities(log_odds[part] + features[part] @ np.transpose(coefficients))
                for part in ("validation", "test")
            )
            content = {**shared, "coefficients": [each.tolist() for each in coefficients], **scalers}
            yield Fit(validation, test, weights=json.dumps(content).encode())


def _hold_fixed(features: dict[Part, Array], data: FoldData, control: ControlModel) -> dict[str, object]:
    """Take out of each feature, in place, what the control's inputs and the asset's name told of it in training.

    Otherwise events would be credited for standing in for either. Returns what was taken out.
    """
    inputs = {part: control.features(data.part(part)).astype(np.float32) for part in features}
    train = inputs["train"].astype(float)
    slopes = np.linalg.solve(train.T @ train + np.eye(train.shape[1]), inputs["train"].T @ features["train"])
    for part, matrix in features.items():
        matrix -= inputs[part] @ slopes.astype(np.float32)
    means = {
        asset: features["train"][own].sum(axis=0) / (own.stop - own.start + FEWEST_ROWS)
        for asset, own in rows_by_asset(data.train)
    }
    for part, matrix in features.items():
        for asset, own in rows_by_asset(data.part(part)):
            matrix[own] -= means.get(asset, 0)
    return {
        "slopes_on_control": slopes.tolist(),
        "asset_means": {data.assets[asset]: mean.tolist() for asset, mean in means.items()},
    }
