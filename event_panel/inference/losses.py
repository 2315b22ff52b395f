"""The arms' test forecasts, and their log losses averaged by date. The date is the unit of every test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from event_panel.arms.histories import MIN_ASSETS
from event_panel.core.series import Array
from event_panel.recipe import LossPart

# Daily losses closer than this differ by rounding alone.
SAME = 1e-6
_SMALLEST = np.finfo(float).eps
_TOLERANCE, _MAX_STEPS = 1e-7, 500


@dataclass(frozen=True)
class Forecasts:
    """Test rows of all folds, by fold, asset and date."""

    fold: Array  # names, as objects
    asset: Array  # names, as objects
    date: Array
    target: Array  # 0 down, 1 flat, 2 up
    by_seed: dict[str, Array]  # arm -> (seeds, rows, 3), from the settings that validation selected
    validation_loss: dict[tuple[str, str], float] = field(default_factory=dict)  # of those, by arm and fold

    def probabilities(self, arm: str) -> Array:
        """An arm's forecast: the mean over its seeds."""
        return self.by_seed[arm].mean(axis=0, dtype=float)

    def chosen(self, arms: Sequence[str], fold: str) -> str:
        """Return the arm with the least validation loss in a fold. The first wins a tie."""
        return min(arms, key=lambda arm: self.validation_loss.get((arm, fold), 0))

    def of_chosen(self, arms: Sequence[str]) -> Array:
        """Return (seeds, rows, 3), with each fold's rows from the arm that its validation chose."""
        joined = self.by_seed[arms[0]].copy()
        for fold in dict.fromkeys(self.fold):
            joined[:, self.fold == fold] = self.by_seed[self.chosen(arms, fold)][:, self.fold == fold]
        return joined


def log_losses(probabilities: Array, target: Array) -> Array:
    return -np.log(np.maximum(probabilities[np.arange(len(target)), target], _SMALLEST))


class DailyLoss:
    """Turns probabilities for the test rows into one loss per date.

    Where samples are scattered over the dates, neighbouring dates are pooled for the comparison within a date.
    """

    def __init__(self, forecasts: Forecasts, is_scattered: bool = False) -> None:
        self.target = forecasts.target.astype(np.intp)
        self.date, first, self.day, self.assets = np.unique(
            forecasts.date, return_index=True, return_inverse=True, return_counts=True
        )
        self.fold = forecasts.fold[first]
        self.pool = _pools(self.assets) if is_scattered else np.arange(len(self.date))
        self.pool_size = np.bincount(self.pool, self.assets)
        self.is_wide = self.pool_size[self.pool] >= MIN_ASSETS

    def of(self, probabilities: Array, part: LossPart = "all") -> Array:
        """The whole loss, the part due to "moves or not", or the rest, which is due to the direction of a move."""
        whole = self._mean(log_losses(probabilities, self.target))
        if part == "all":
            return whole
        flat_or_not = np.column_stack([probabilities[:, 1], probabilities[:, 0] + probabilities[:, 2]])
        move = self._mean(log_losses(flat_or_not, (self.target != 1).astype(np.intp)))
        return move if part == "move" else whole - move

    def within(self, probabilities: Array, part: LossPart = "all") -> Array:
        """The loss once each date's three class intercepts are refitted, on dates with enough assets.

        Iterative scaling finds the maximum-likelihood intercepts: it rescales each class until the date's
        expected counts equal the observed ones. Each date stops on its own, so none depends on another.
        """
        pools, count = self.pool[self.day], len(self.pool_size)
        observed = np.bincount(3 * pools + self.target, minlength=3 * count).reshape(-1, 3)
        fitted = _only(part, np.maximum(probabilities, _SMALLEST).astype(float))
        rows = np.flatnonzero(self.is_wide[self.day])
        for _ in range(_MAX_STEPS):
            pool, current = pools[rows], fitted[rows]
            expected = np.column_stack([np.bincount(pool, each, count) for each in current.T])
            current *= np.divide(observed, expected, out=np.zeros(observed.shape), where=expected > 0)[pool]
            fitted[rows] = current / current.sum(axis=1, keepdims=True)
            rows = rows[(np.abs(expected - observed).max(axis=1) > _TOLERANCE * self.pool_size)[pool]]
            if not len(rows):
                break
        return self.of(fitted, part)[self.is_wide]

    def _mean(self, losses: Array) -> Array:
        return np.bincount(self.day, losses, len(self.date)) / self.assets


def _pools(samples: Array) -> Array:
    """Number the runs of dates. Each ends with the date that brings it to MIN_ASSETS samples."""
    numbers, number, held = [], 0, 0
    for count in samples.tolist():
        numbers.append(number)
        number, held = (number + 1, 0) if held + count >= MIN_ASSETS else (number, held + count)
    return np.array(numbers, int)


def _only(part: LossPart, probabilities: Array) -> Array:
    """The same forecast of one part, with even odds for the other, so that the other cannot sway a refit."""
    down, flat, up = probabilities.T
    if part == "move":
        return np.column_stack([(down + up) / 2, flat, (down + up) / 2])
    if part == "direction":
        return np.column_stack([down, down + up, up]) / (2 * (down + up))[:, None]
    return probabilities
