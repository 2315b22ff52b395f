"""The Model Confidence Set (Hansen, Lunde and Nason 2011): the arms that cannot be told from the best."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from event_panel.core.series import Array
from event_panel.inference.losses import SAME
from event_panel.inference.mean_test import dates_needed

REPETITIONS = 2000


def confidence_set(losses: Mapping[str, Array], horizon: int, alpha: float) -> pd.DataFrame:
    """From each arm's daily losses, best arm first. With too few dates no arm is ruled out."""
    arms = [arm for arm, series in losses.items() if len(series)]
    table = pd.DataFrame(
        {
            "arm": pd.array(arms, dtype="str"),
            "log_loss": np.array([losses[arm].mean() for arm in arms]),
            "p_value": np.nan,
        }
    )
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
