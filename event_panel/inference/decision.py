"""The rule that turns the evidence of one look into a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from event_panel.arms.dates import MIN_ASSETS
from event_panel.arms.lineup import FREQUENCIES
from event_panel.arms.withholding import DELAY_DAYS
from event_panel.inference.claims import Claim
from event_panel.inference.evidence import Evidence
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
    """The pooled test has the evidence's own level, and the confirmations the whole of `alpha`.

    `rank` runs the placebos, where the claim has them. It is called only if the verdict hangs on it.
    """
    if obstacle := _obstacle(claim, evidence, horizon, alpha, rank is not None):
        return Decision(INSUFFICIENT_DATA, obstacle)
    won = f"The {claim.challenger} arm beat " + " and ".join(
        f"{each.rival} by {each.pooled.mean:.2g} nats" for each in evidence.comparisons
    )
    if shortfall := _shortfall(claim, evidence, alpha, won):
        return Decision(NOT_DETECTED, shortfall if evidence.learned_folds else _learned_nothing(claim))
    if all(each.within.p_value <= alpha for each in evidence.comparisons):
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
    needed, comparison = dates_needed(horizon), evidence.comparisons[0]
    if math.isnan(comparison.pooled.p_value):
        return f"The test windows hold {evidence.dates} sampled dates, and a test at this horizon needs {needed}."
    if math.isnan(comparison.within.p_value) and not can_rank:
        otherwise = f", or else {placebos_needed(alpha)} placebo calendars" if claim.placebo_events else ""
        return f"Confirming a gain needs at least {MIN_ASSETS} assets on {needed} test dates{otherwise}."
    return ""


def _shortfall(claim: Claim, evidence: Evidence, alpha: float, won: str) -> str:
    """Which pooled test the challenger failed, if any."""
    if unbeaten := [each.rival for each in evidence.comparisons if each.pooled.p_value > evidence.level]:
        return f"The {claim.challenger} arm did not clearly beat {' or '.join(unbeaten)}."
    if evidence.over[claim.floor].p_value > alpha:
        return f"{won}, but did not clearly beat {_named(claim.floor)}."
    if claim.delayed and evidence.over[claim.delayed].p_value > alpha:
        return f"{won}, but gained about as much with those events {DELAY_DAYS} days late: the luck of a fit, perhaps."
    return ""


def _learned_nothing(claim: Claim) -> str:
    about = {"all": "", "move": " about moves", "direction": " about direction"}[claim.part]
    return (
        f"The {claim.challenger} arm learned nothing{about}: in every test window it added nothing to "
        f"{_named(claim.start)}. That does not show that there is nothing to learn."
    )


def _named(arm: str) -> str:
    return "plain class frequencies" if arm == FREQUENCIES else f"the {arm} arm"
