"""A three-class forecast as two log-odds: that the price moves, and that it goes up if it does.

The log loss is the sum of the two questions' losses, so an arm can add to one and leave the other alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData

# How much of what training found is added. Adding nothing comes first, and so wins a tie.
STEPS = (0.0, 0.5, 1.0)
LARGEST = 15.0
ROWS_AT_ONCE = 8192

LogOdds = Mapping[Part, Array]  # (rows, 2) for each part


def to_probabilities(log_odds: Array) -> Array:
    move, up = _sigmoid(log_odds).T
    return np.column_stack([move * (1 - up), 1 - move, move * up])


def to_log_odds(probabilities: Array) -> Array:
    down, flat, up = probabilities.T
    return np.log(np.column_stack([(down + up) / flat, up / down]))


@dataclass(frozen=True)
class Question:
    """One of the two questions, on the rows of one part."""

    start: Array  # the log-odds to which an arm adds
    answer: Array  # bool
    asked: Array  # bool: the direction is asked only of rows that moved

    @classmethod
    def both(cls, data: FoldData, start: LogOdds, part: Part) -> tuple[Self, Self]:
        target = data.part(part).target
        moved = target != 1
        return cls(start[part][:, 0], moved, np.ones_like(moved)), cls(start[part][:, 1], target == 2, moved)

    def after(self, added: Array) -> Self:
        """Return the question that is left once something has been added to the start."""
        return replace(self, start=self.start + added)

    def loss(self, added: Array | float = 0.0) -> float:
        """The mean over all rows."""
        wrong = np.where(self.answer, -1, 1) * (self.start + added)
        return float(np.logaddexp(0, wrong[self.asked]).sum() / max(len(wrong), 1))

    def slopes(self, added: Array | float = 0.0) -> tuple[Array, Array]:
        """Each row's residual and weight: the first two derivatives of its log likelihood, up to sign."""
        chance = _sigmoid(self.start + added)
        return (self.answer - chance) * self.asked, chance * (1 - chance) * self.asked

    def best(self, additions: Sequence[Array | float]) -> int:
        """The place of the addition with the least loss; on a tie, the first."""
        return int(np.argmin([self.loss(added) for added in additions]))

    def best_step(self, added: Array) -> float:
        return STEPS[self.best([step * added for step in STEPS])]


def ridge(features: Array, question: Question, penalty: float | Array) -> Array:
    """The coefficients of a logistic regression that adds to the question's start.

    Half the penalty times each squared coefficient stands beside the mean loss, so it means the same for a panel of
    any size. Newton's method finds them, and measures the curvature anew only when a step falls short.
    """
    from scipy.linalg import lu_factor, lu_solve

    rows, count = features.shape
    penalties = np.broadcast_to(penalty, count)
    coefficients, added, loss = np.zeros(count), np.zeros(rows), question.loss()
    curvature, promised = None, np.inf
    for _ in range(100):
        residual, weight = (each.astype(features.dtype) for each in question.slopes(added))
        if curvature is None:
            curvature = lu_factor(_weighted_squares(features, weight) / rows + np.diag(penalties + 1e-6))
        gradient = residual @ features / rows - penalties * coefficients
        step = lu_solve(curvature, gradient)
        if step @ gradient < 1e-9:
            break
        if step @ gradient > promised / 10:
            curvature = None
        promised, moved = step @ gradient, features @ step.astype(features.dtype)
        for length in 0.5 ** np.arange(20):
            tried = coefficients + length * step
            tried_loss = question.loss(added + length * moved) + penalties @ tried**2 / 2
            if tried_loss <= loss:
                break
        coefficients, added, loss = tried, added + length * moved, tried_loss
    return coefficients


def _weighted_squares(features: Array, weight: Array) -> Array:
    """The sum over rows of the weight times the row's outer product, with no copy of all the features."""
    total = np.zeros((features.shape[1], features.shape[1]))
    for first in range(0, len(features), ROWS_AT_ONCE):
        rows = first + np.flatnonzero(weight[first : first + ROWS_AT_ONCE])
        weighted = features[rows] * np.sqrt(weight[rows, None])
        total += weighted.T @ weighted
    return total


def _sigmoid(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(-log_odds.clip(-LARGEST, LARGEST)))
