"""Each arm's scores, and the Model Confidence Set of the arms that cannot be told from the best.

The scores equal scikit-learn's, which take 6 to 20 times as long. The set is that of Hansen, Lunde and Nason (2011).
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from event_panel.core.series import Array
from event_panel.inference.losses import SAME, Forecasts, log_losses
from event_panel.inference.mean_test import dates_needed

DIRECTION_METRICS = ("direction_accuracy", "direction_mcc")
METRICS = ("log_loss", "brier", "macro_f1", "balanced_accuracy", "auroc", *DIRECTION_METRICS)
REPETITIONS = 2000  # of the bootstrap


def scores(forecasts: Forecasts) -> pd.DataFrame:
    """Each arm's scores in each fold, and their mean over the folds, weighted by rows, as the fold `all`.

    Ranking the rows of all folds together would score an arm for how its level shifts between refits.
    """
    code, names = pd.factorize(forecasts.fold, sort=True)
    arms = {arm: forecasts.probabilities(arm) for arm in forecasts.by_seed}
    rows = []
    for at, fold in enumerate(names):
        own = np.flatnonzero(code == at)
        target = forecasts.target[own]
        counts = dict.fromkeys(METRICS, len(own)) | dict.fromkeys(DIRECTION_METRICS, np.count_nonzero(target != 1))
        for arm, probabilities in arms.items():
            values = _metrics(probabilities[own], target) | _direction_metrics(probabilities[own], target)
            rows += [(fold, arm, name, values[name], counts[name]) for name in METRICS]
    table = pd.DataFrame(rows, columns=["fold", "arm", "metric", "value", "rows"]).astype({"value": float})
    weights = table["rows"].where(table["value"].notna())
    sums = table.assign(value=table["value"] * weights, rows=weights).groupby(["arm", "metric"], sort=False)
    overall = (sums["value"].sum() / sums["rows"].sum()).reset_index(name="value").assign(fold="all")
    return pd.concat([table.drop(columns="rows"), overall], ignore_index=True)


def _direction_metrics(probabilities: Array, target: Array) -> dict[str, float]:
    """Over the rows that moved, of the call "up" wherever up is at least as likely as down."""
    moved = target != 1
    if not moved.any():
        return dict.fromkeys(DIRECTION_METRICS, np.nan)
    called, rose = (probabilities[:, 2] >= probabilities[:, 0])[moved], target[moved] == 2
    varies = called.std() > 0 and rose.std() > 0
    return {
        "direction_accuracy": float(np.mean(called == rose)),
        "direction_mcc": float(np.corrcoef(called, rose)[0, 1]) if varies else 0.0,
    }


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


def confidence_set(losses: Mapping[str, Array], horizon: int, alpha: float) -> pd.DataFrame:
    """Each arm's p-value and membership, from its daily losses, the best first. Too few dates rule out none."""
    arms = [arm for arm, series in losses.items() if len(series)]
    means = np.array([losses[arm].mean() for arm in arms])
    table = pd.DataFrame({"arm": pd.array(arms, dtype="str"), "log_loss": means, "p_value": np.nan})
    if arms and len(losses[arms[0]]) >= dates_needed(horizon):
        table["p_value"] = _p_values(np.column_stack([losses[arm] for arm in arms]), horizon)
    table["included"] = ~(table["p_value"] <= alpha)
    return table.sort_values("log_loss", kind="stable", ignore_index=True)


def _p_values(losses: Array, horizon: int) -> Array:
    from arch.bootstrap import MCS

    # Arms with the same forecasts share a column: arch divides by the variance of a difference, however small.
    twin = [np.argmax(np.abs(losses - own[:, None]).max(axis=0) <= SAME) for own in losses.T]
    first, column = np.unique(twin, return_inverse=True)
    distinct = losses[:, first]
    if distinct.shape[1] == 1:
        return np.ones(losses.shape[1])
    block = max(2 * horizon, round(len(losses) ** (1 / 3)))
    procedure = MCS(distinct, size=0.05, reps=REPETITIONS, block_size=block, method="R", seed=0)
    procedure.compute()
    return np.asarray(procedure.pvalues["Pvalue"].sort_index())[column]
