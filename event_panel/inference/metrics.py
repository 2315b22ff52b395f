"""Scores of three-class forecasts."""

import numpy as np
import pandas as pd

from event_panel.core.series import Array
from event_panel.inference.forecasts import Forecasts
from event_panel.inference.losses import log_losses

METRICS = ("log_loss", "brier", "macro_f1", "balanced_accuracy", "auroc")


def scores(forecasts: Forecasts) -> pd.DataFrame:
    """Each arm's scores in each fold, then on all test rows together as the fold `all`."""
    code, names = pd.factorize(forecasts.fold, sort=True)
    parts = {name: np.flatnonzero(code == at) for at, name in enumerate(names)}
    if parts:
        parts["all"] = np.arange(len(code))
    arms = {arm: forecasts.probabilities(arm) for arm in forecasts.by_seed}
    rows = [
        (fold, arm, metric, value)
        for fold, part in parts.items()
        for arm, probabilities in arms.items()
        for metric, value in _metrics(probabilities[part], forecasts.target[part]).items()
    ]
    return pd.DataFrame(rows, columns=["fold", "arm", "metric", "value"]).astype({"value": float})


def _metrics(probabilities: Array, target: Array) -> dict[str, float]:
    """The means over classes are NaN unless all three occur: a mean over two would not be comparable."""
    occurred = target[:, None] == np.arange(3)
    values = dict.fromkeys(METRICS, np.nan)
    values["log_loss"] = log_losses(probabilities, target).mean()
    values["brier"] = np.square(probabilities - occurred).sum(axis=1).mean()
    actual = occurred.sum(axis=0)
    if actual.all():
        called = probabilities.argmax(axis=1)
        right = np.bincount(target[called == target], minlength=3)
        values["macro_f1"] = np.mean(2 * right / (actual + np.bincount(called, minlength=3)))
        values["balanced_accuracy"] = np.mean(right / actual)
        values["auroc"] = float(np.mean([_auroc(probabilities[:, k], occurred[:, k]) for k in range(3)]))
    return values


def _auroc(score: Array, positive: Array) -> float:
    """The chance that a positive row outscores a negative one, with ties as half."""
    positives, negatives = np.sort(score[positive]), np.sort(score[~positive])
    below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return float(below / 2 / len(positives) / len(negatives))
