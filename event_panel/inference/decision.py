"""The rule that turns evidence into a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from event_panel.inference.claims import FREQUENCIES, Claim
from event_panel.inference.evidence import Evidence
from event_panel.inference.losses import MIN_ASSETS
from event_panel.inference.mean_test import dates_needed
from event_panel.inference.placebos import Ranking, placebos_needed

SUPPORTED, NOT_DETECTED, INSUFFICIENT_DATA = "supported", "not_detected", "insufficient_data"
NO_RANKING = Ranking(math.nan)


@dataclass(frozen=True)
class Decision:
    verdict: str
    reason: str
    route: str = ""
    ranking: Ranking = NO_RANKING


def decide(
    claim: Claim, evidence: Evidence, horizon: int, alpha: float, rank: Callable[[], Ranking] | None
) -> Decision:
    """`rank` runs the placebos, where the claim has them. It is called only if the verdict hangs on it."""
    if obstacle := _obstacle(claim, evidence, horizon, alpha, rank is not None):
        return Decision(INSUFFICIENT_DATA, obstacle)
    pooled, within = evidence.pooled, evidence.within
    if pooled.p_value > alpha:
        return Decision(
            NOT_DETECTED,
            f"The {claim.challenger} arm did not clearly beat {claim.baseline}; a true gain of "
            f"{pooled.detectable:.2g} nats would have been seen 4 times in 5.",
        )
    won = f"The {claim.challenger} arm beat {claim.baseline} by {pooled.mean:.2g} nats"
    if evidence.over_frequencies.p_value > alpha:
        return Decision(NOT_DETECTED, f"{won}, but did not clearly beat plain class frequencies.")
    if within.p_value <= alpha:
        return Decision(SUPPORTED, f"{won}, and the gain holds among assets on the same date.", "within_date")
    if rank is None:
        return Decision(
            NOT_DETECTED,
            f"{won}, but the gain is not confirmed among assets on the same date, so it may come from "
            "drifting class shares.",
        )
    ranking = rank()
    run = len(ranking.gains)
    if ranking.p_value <= alpha:
        reason = f"{won}, and the real calendar beat {run - ranking.beaten_by} of {run} placebo calendars."
        return Decision(SUPPORTED, reason, "placebo", ranking)
    reason = f"{won}, but {ranking.beaten_by} of {run} placebo calendars did at least as well as the real one."
    return Decision(NOT_DETECTED, reason, ranking=ranking)


def _obstacle(claim: Claim, evidence: Evidence, horizon: int, alpha: float, can_rank: bool) -> str:
    """Why no result could have been called supported, if that is so."""
    needed = dates_needed(horizon)
    if math.isnan(evidence.pooled.p_value):
        return f"The test windows hold {len(evidence.daily)} sampled dates, and a test at this horizon needs {needed}."
    if math.isnan(evidence.over_frequencies.p_value):
        return f"A winner must also beat class frequencies, and the study has no {FREQUENCIES} arm."
    if math.isnan(evidence.within.p_value) and not can_rank:
        otherwise = f", or else {placebos_needed(alpha)} placebo calendars" if claim.has_placebos else ""
        return f"Confirming a gain needs at least {MIN_ASSETS} assets on {needed} test dates{otherwise}."
    return ""
