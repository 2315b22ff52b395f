"""The control: what can be known without events, and the forecast that the learned arms start from."""

import json
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from event_panel.arms.base import Arm, Fit, Params
from event_panel.arms.baselines import class_frequencies
from event_panel.arms.log_odds import LogOdds, Question, ridge, to_log_odds, to_probabilities
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS
from event_panel.dataset.past import INPUTS
from event_panel.dataset.samples import FoldData, Rows
from event_panel.recipe import Training

PENALTIES = (1.0, 1e-1, 1e-2, 1e-3)
WIDEST = 5  # standard deviations of training
BENT = "volatility_63"  # its square is an input too, as the odds of a move are not linear in it


@dataclass(frozen=True)
class ControlModel:
    """A fitted control. Without inputs it gives the class frequencies."""

    inputs: list[str]
    centre: list[float]
    spread: list[float]
    coefficients: list[list[float]]  # for each question, one for each column of `features`

    @classmethod
    def of(cls, weights: bytes, data: FoldData) -> Self:
        """The control that the weights hold or, if there are none, the class frequencies of training."""
        if weights:
            saved = json.loads(weights)
            del saved["version"]
            return cls(**saved)
        return cls([], [], [], to_log_odds(class_frequencies(data.train)[None]).T.tolist())

    def weights(self) -> bytes:
        return json.dumps({"version": 1, **asdict(self)}).encode()

    def features(self, rows: Rows) -> Array:
        """A constant, the standardised inputs with 0 for unknown, and the square of BENT."""
        columns = {
            name: np.nan_to_num((rows.past[:, INPUTS.index(name)].astype(float) - centre) / spread).clip(
                -WIDEST, WIDEST
            )
            for name, centre, spread in zip(self.inputs, self.centre, self.spread, strict=True)
        }
        squares = [columns[BENT] ** 2 - 1] if BENT in columns else []
        return np.array([np.ones(len(rows)), *columns.values(), *squares]).T

    def log_odds(self, data: FoldData) -> LogOdds:
        return {part: self.features(data.part(part)) @ np.transpose(self.coefficients) for part in PARTS}


class Control(Arm):
    description = "Logistic regression on past volatility and returns, the market's, and the asset's own outcomes."
    weights_file = "control.json"

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        """For each question, validation chooses the penalty, or the class frequencies as they are."""
        columns = zip(INPUTS, data.train.past.T, strict=False)
        known = {name: values[~np.isnan(values)].astype(float) for name, values in columns}
        inputs = [name for name, values in known.items() if len(values)]
        centre, spread = [known[name].mean() for name in inputs], [max(known[name].std(), 0.05) for name in inputs]
        model, frequencies = ControlModel(inputs, centre, spread, []), ControlModel.of(b"", data)
        train, validation = model.features(data.train), model.features(data.validation)
        is_slope = np.arange(train.shape[1]) > 0
        questions = (Question.both(data, frequencies.log_odds(data), part) for part in ("train", "validation"))
        for (intercept,), taught, judge in zip(frequencies.coefficients, *questions, strict=True):
            candidates = [np.zeros(train.shape[1])]
            candidates += [ridge(train, taught, np.where(is_slope, penalty, 1e-4)) for penalty in PENALTIES]
            chosen = candidates[judge.best([validation @ each for each in candidates])]
            model.coefficients.append((chosen + intercept * ~is_slope).tolist())
        log_odds = model.log_odds(data)
        return Fit(
            to_probabilities(log_odds["validation"]), to_probabilities(log_odds["test"]), weights=model.weights()
        )
