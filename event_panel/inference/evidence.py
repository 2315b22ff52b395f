"""What the forecasts say of one claim, before any verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.claims import FREQUENCIES, Claim
from event_panel.inference.forecasts import Forecasts
from event_panel.inference.losses import DailyLoss
from event_panel.inference.mean_test import MeanTest, mean_test


@dataclass(frozen=True)
class Evidence:
    """Gains are the baseline's log loss less the challenger's, in nats."""

    daily: Array
    move_gain: float
    pooled: MeanTest
    within: MeanTest
    over_frequencies: MeanTest
    by_seed: list[float]
    by_fold: list[dict[str, Any]]


def weigh(claim: Claim, forecasts: Forecasts, loss: DailyLoss, horizon: int, alpha: float) -> Evidence:
    challenger, baseline = map(forecasts.probabilities, (claim.challenger, claim.baseline))
    own_loss = loss.total(challenger)
    daily, move = loss.total(baseline) - own_loss, loss.move(baseline) - loss.move(challenger)
    over_frequencies = MeanTest()
    if FREQUENCIES in forecasts.by_seed:
        frequencies = loss.total(forecasts.probabilities(FREQUENCIES))
        over_frequencies = mean_test(frequencies - own_loss, horizon, alpha)
    by_fold = []
    for fold in dict.fromkeys(loss.fold):
        days = np.flatnonzero(loss.fold == fold)
        by_fold.append(
            {
                "claim": claim.name,
                "fold": fold,
                "gain": daily[days].mean(),
                "move_gain": move[days].mean(),
                "direction_gain": (daily - move)[days].mean(),
                "dates": len(days),
                "p_to_date": mean_test(daily[: days[-1] + 1], horizon, alpha).p_value,
            }
        )
    # An arm that is fitted once is set against each seed of the other.
    seed_losses = [
        np.array([loss.total(seed.astype(float)).mean() for seed in forecasts.by_seed[arm]])
        for arm in (claim.baseline, claim.challenger)
    ]
    return Evidence(
        daily,
        float(move.mean()),
        mean_test(daily, horizon, alpha),
        mean_test(loss.within(baseline) - loss.within(challenger), horizon, alpha),
        over_frequencies,
        (seed_losses[0] - seed_losses[1]).tolist(),
        by_fold,
    )
