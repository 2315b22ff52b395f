"""The verdicts of a study, and the tables behind them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from event_panel.dataset.sequences import Events
from event_panel.inference.claims import CLAIMS, Claim
from event_panel.inference.confidence_set import confidence_set
from event_panel.inference.decision import INSUFFICIENT_DATA, Decision, decide
from event_panel.inference.evidence import Evidence, weigh
from event_panel.inference.forecasts import Forecasts
from event_panel.inference.losses import DailyLoss
from event_panel.inference.placebos import Ranking, Refit, placebo_calendar, placebos_needed, rank_among_placebos
from event_panel.recipe import Inference

_VERDICTS = {
    **dict.fromkeys(["claim", "verdict"], "str"),
    **dict.fromkeys(["gain", "low", "high", "p_value", "level"], "float"),
    **dict.fromkeys(["challenger", "baseline", "route"], "str"),
    **dict.fromkeys(["within_gain", "within_p", "frequency_gain", "frequency_p", "placebo_p"], "float"),
    "placebos_run": "int",
    **dict.fromkeys(["detectable", "move_gain", "direction_gain"], "float"),
    "fold_signs": "str",
    **dict.fromkeys(["seed_low", "seed_high"], "float"),
    **dict.fromkeys(["seeds", "dates"], "int"),
    "reason": "str",
}
_FOLD_GAINS = {
    **dict.fromkeys(["claim", "fold"], "str"),
    **dict.fromkeys(["gain", "move_gain", "direction_gain"], "float"),
    "dates": "int",
    "p_to_date": "float",
}
_DAILY_GAINS = {"claim": "str", "fold": "str", "date": "datetime64[s]", "gain": "float"}
_PLACEBOS = {"placebo": "int", "gain": "float", "beats_real": "bool"}


@dataclass(frozen=True)
class Evaluation:
    """docs/tables.md describes the columns."""

    verdicts: pd.DataFrame
    fold_gains: pd.DataFrame
    daily_gains: pd.DataFrame
    confidence_set: pd.DataFrame
    placebos: pd.DataFrame


def evaluate(
    forecasts: Forecasts, *, horizon: int, settings: Inference, macro: Events | None, placebo: Refit | None
) -> Evaluation:
    """Judge the three claims. `horizon` is in sampled dates."""
    loss, alpha = DailyLoss(forecasts), settings.alpha
    verdicts: list[dict[str, Any]] = []
    by_fold, daily, placebos = [], [], []
    for claim in CLAIMS:
        if lacking := _lacking(claim, forecasts, macro):
            verdicts.append(_heading(claim, Decision(INSUFFICIENT_DATA, lacking), alpha))
            continue
        evidence = weigh(claim, forecasts, loss, horizon, alpha)
        rank = None
        if claim.has_placebos and macro and placebo and settings.placebos >= placebos_needed(alpha):
            rank = partial(_rank, claim, evidence, forecasts, loss, macro, placebo, settings)
        decision = decide(claim, evidence, horizon, alpha, rank)
        verdicts.append(_heading(claim, decision, alpha) | _figures(evidence))
        by_fold += evidence.by_fold
        daily += [(claim.name, *row) for row in zip(loss.fold, loss.date, evidence.daily, strict=True)]
        ranking = decision.ranking
        placebos += [(number, gain, gain >= ranking.real) for number, gain in enumerate(ranking.gains)]
    losses = {arm: loss.total(forecasts.probabilities(arm)) for arm in forecasts.by_seed}
    return Evaluation(
        _table(verdicts, _VERDICTS),
        _table(by_fold, _FOLD_GAINS),
        _table(daily, _DAILY_GAINS),
        confidence_set(losses, horizon, alpha),
        _table(placebos, _PLACEBOS),
    )


def _lacking(claim: Claim, forecasts: Forecasts, macro: Events | None) -> str:
    if not len(forecasts.target):
        return "No fold has test samples yet."
    if missing := [arm for arm in (claim.challenger, claim.baseline) if arm not in forecasts.by_seed]:
        return f"The study has no {' arm and no '.join(missing)} arm."
    if claim.has_placebos and macro is not None and not len(macro):
        return "The macro calendar holds no announcement."
    return ""


def _rank(
    claim: Claim,
    evidence: Evidence,
    forecasts: Forecasts,
    loss: DailyLoss,
    macro: Events,
    refit: Refit,
    settings: Inference,
) -> Ranking:
    baseline = loss.total(forecasts.probabilities(claim.baseline))

    def gains_of(numbers: range) -> list[float]:
        calendars = [placebo_calendar(macro, loss.date[-1], number) for number in numbers]
        return [float(np.mean(baseline - loss.total(each.astype(float)))) for each in refit(calendars)]

    return rank_among_placebos(evidence.pooled.mean, gains_of, settings.placebos, settings.alpha)


def _heading(claim: Claim, decision: Decision, alpha: float) -> dict[str, Any]:
    """A row of the verdicts as it stands where there is nothing to measure."""
    return {
        "claim": claim.name,
        "verdict": decision.verdict,
        "level": 1 - 2 * alpha,
        "challenger": claim.challenger,
        "baseline": claim.baseline,
        "route": decision.route,
        "placebo_p": decision.ranking.p_value,
        "placebos_run": len(decision.ranking.gains),
        "fold_signs": "",
        "seeds": 0,
        "dates": 0,
        "reason": decision.reason,
    }


def _figures(evidence: Evidence) -> dict[str, Any]:
    pooled = evidence.pooled
    return {
        "gain": pooled.mean,
        "low": pooled.low,
        "high": pooled.high,
        "p_value": pooled.p_value,
        "within_gain": evidence.within.mean,
        "within_p": evidence.within.p_value,
        "frequency_gain": evidence.over_frequencies.mean,
        "frequency_p": evidence.over_frequencies.p_value,
        "detectable": pooled.detectable,
        "move_gain": evidence.move_gain,
        "direction_gain": pooled.mean - evidence.move_gain,
        "fold_signs": "".join({1: "+", 0: "0", -1: "-"}[np.sign(fold["gain"])] for fold in evidence.by_fold),
        "seed_low": min(evidence.by_seed),
        "seed_high": max(evidence.by_seed),
        "seeds": len(evidence.by_seed),
        "dates": len(evidence.daily),
    }


def _table(rows: list[Any], types: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(types)).astype(types)
