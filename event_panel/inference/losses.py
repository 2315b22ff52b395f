"""Log losses averaged over the assets of each date, which is the unit of every test."""

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.forecasts import Forecasts

# Three intercepts leave nothing to compare on a date with fewer assets than this.
MIN_ASSETS = 5
_SMALLEST = np.finfo(float).eps
_TOLERANCE, _MAX_STEPS = 1e-7, 500


def log_losses(probabilities: Array, target: Array) -> Array:
    return -np.log(np.maximum(probabilities[np.arange(len(target)), target], _SMALLEST))


class DailyLoss:
    """Turns probabilities for the test rows into one loss per date."""

    def __init__(self, forecasts: Forecasts) -> None:
        self.target = forecasts.target.astype(np.intp)
        self.date, first, self.day, self.assets = np.unique(
            forecasts.date, return_index=True, return_inverse=True, return_counts=True
        )
        self.fold = forecasts.fold[first]
        self.is_wide = self.assets >= MIN_ASSETS

    def total(self, probabilities: Array) -> Array:
        return self._mean(log_losses(probabilities, self.target))

    def move(self, probabilities: Array) -> Array:
        """The part that is due to "moves or not". The rest is due to the direction, given a move."""
        flat_or_not = np.column_stack([probabilities[:, 1], probabilities[:, 0] + probabilities[:, 2]])
        return self._mean(log_losses(flat_or_not, (self.target != 1).astype(np.intp)))

    def within(self, probabilities: Array) -> Array:
        """The loss once each date's three class intercepts are refitted, on dates with enough assets.

        Iterative scaling finds the maximum-likelihood intercepts: it rescales each class until the date's
        expected counts equal the observed ones. Each date stops on its own, so none depends on another.
        """
        observed = np.bincount(3 * self.day + self.target, minlength=3 * len(self.date)).reshape(-1, 3)
        fitted = np.maximum(probabilities, _SMALLEST).astype(float)
        rows = np.flatnonzero(self.is_wide[self.day])
        for _ in range(_MAX_STEPS):
            day, current = self.day[rows], fitted[rows]
            expected = np.column_stack([np.bincount(day, each, len(self.date)) for each in current.T])
            current *= np.divide(observed, expected, out=np.zeros(observed.shape), where=expected > 0)[day]
            fitted[rows] = current / current.sum(axis=1, keepdims=True)
            rows = rows[(np.abs(expected - observed).max(axis=1) > _TOLERANCE * self.assets)[day]]
            if not len(rows):
                break
        return self.total(fitted)[self.is_wide]

    def _mean(self, losses: Array) -> Array:
        return np.bincount(self.day, losses, len(self.date)) / self.assets
