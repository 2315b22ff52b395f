"""The arms that look at no events. Among them is the control, whose forecast the other arms start from."""

import json
import zlib
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from event_panel.arms.base import Arm, Fit, Params
from event_panel.arms.histories import rows_by_asset, within_date
from event_panel.arms.log_odds import LogOdds, Question, ridge, to_log_odds
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS
from event_panel.dataset.past import INPUTS
from event_panel.dataset.samples import FoldData, Rows
from event_panel.recipe import Training

PENALTIES = (1.0, 1e-1, 1e-2, 1e-3)
WIDEST = 5  # standard deviations of training
BENT = "volatility_63"  # its square is an input too, as the odds of a move are not linear in it


def shares(counts: Array) -> Array:
    """Class shares with one added to each count, so that a class never seen keeps a finite loss."""
    return (counts + 1.0) / (counts.sum(axis=-1, keepdims=True) + 3.0)


def class_frequencies(rows: Rows) -> Array:
    return shares(np.bincount(rows.target, minlength=3))


class Majority(Arm):
    description = "The class frequencies of the training rows."
    reads_events = False
    weights_file = "frequencies.json"

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        frequencies = class_frequencies(data.train)
        validation, test = (np.tile(frequencies, (len(rows), 1)) for rows in (data.validation, data.test))
        content = {"version": 1, "frequencies": frequencies.tolist()}
        return Fit(validation, test, weights=json.dumps(content).encode())


class Trailing(Arm):
    description = "The panel's class frequencies among labels that ended in the two years before the sample."
    reads_events = False

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        return Fit(shares(data.validation.trailing), shares(data.test.trailing))


class Random(Arm):
    description = "Probabilities drawn at random for each row, with no class preferred."
    reads_events = False
    seeded = True

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        return Fit(_draw(data, data.validation, seed), _draw(data, data.test, seed))


def _draw(data: FoldData, rows: Rows, seed: int) -> Array:
    """Each asset has its own stream with a draw for every day, so that other rows do not move a row."""
    probabilities = np.empty((len(rows), 3))
    for asset, own in rows_by_asset(rows):
        days = rows.date[own].view(np.int64)
        stream = np.random.PCG64([seed, zlib.crc32(data.assets[asset].encode())])
        stream.advance(3 * int(days[0]) % 2**128)
        weights = 0.05 + np.random.Generator(stream).random((days[-1] - days[0] + 1, 3))[days - days[0]]
        probabilities[own] = weights / weights.sum(axis=1, keepdims=True)
    return probabilities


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
        """A constant, the standardised inputs with 0 for unknown, the square of BENT, and the size of each momentum."""
        columns = {}
        for name, centre, spread in zip(self.inputs, self.centre, self.spread, strict=True):
            values = rows.past[:, INPUTS.index(name)].astype(float)
            columns[name] = np.nan_to_num((values - centre) / spread).clip(-WIDEST, WIDEST)
        squares = [columns[BENT] ** 2 - 1] if BENT in columns else []
        # A drift either way makes a move likelier. 0.8 is the mean size of a standard normal value.
        sizes = [np.abs(each) - 0.8 for name, each in columns.items() if name.startswith("momentum")]
        return np.array([np.ones(len(rows)), *columns.values(), *squares, *sizes]).T

    def log_odds(self, data: FoldData) -> LogOdds:
        return {part: self.of_rows(data.part(part)) for part in PARTS}

    def of_rows(self, rows: Rows) -> Array:
        return self.features(rows) @ np.transpose(self.coefficients)


class Control(Arm):
    description = "Logistic regression on past volatility and returns, the market's, and the asset's own outcomes."
    reads_events = False
    weights_file = "control.json"
    seconds_per_cell = 5e-7

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        """For each question, validation chooses the penalty, or the class frequencies as they are."""
        columns = zip(INPUTS, data.train.past.T, strict=False)
        known = {name: values[~np.isnan(values)].astype(float) for name, values in columns}
        inputs = [name for name, values in known.items() if len(values)]
        centre, spread = [known[name].mean() for name in inputs], [max(known[name].std(), 0.05) for name in inputs]
        model, frequencies = ControlModel(inputs, centre, spread, []), ControlModel.of(b"", data)
        train, validation = model.features(data.train), model.features(data.validation)
        train_apart, validation_apart = within_date(train, data.train), within_date(validation, data.validation)
        is_slope = np.arange(train.shape[1]) > 0
        questions = (Question.both(data, frequencies.log_odds(data), part) for part in ("train", "validation"))
        for (intercept,), taught, judge in zip(frequencies.coefficients, *questions, strict=True):
            candidates = [np.zeros(train.shape[1])]
            candidates += [ridge(train, taught, np.where(is_slope, penalty, 1e-4)) for penalty in PENALTIES]
            chosen = candidates[judge.best([validation @ each for each in candidates])]
            # What all assets share on a date is mostly noise, and so asks for a heavy penalty. The rest needs less.
            taught, judge = taught.after(train @ chosen), judge.after(validation @ chosen)
            candidates = [0 * chosen, *(ridge(train_apart, taught, penalty) for penalty in PENALTIES)]
            chosen = chosen + candidates[judge.best([validation_apart @ each for each in candidates])]
            model.coefficients.append((chosen + intercept * ~is_slope).tolist())
        return Fit.from_log_odds(model.log_odds(data), weights=model.weights())
