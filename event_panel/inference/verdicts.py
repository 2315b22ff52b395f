"""The verdicts of a study, and the tables behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from event_panel.arms.base import CONTROL
from event_panel.arms.lineup import FREQUENCIES
from event_panel.core.series import Array
from event_panel.inference.claims import Claim
from event_panel.inference.evidence import Evidence, Gains
from event_panel.inference.judge import Judge, MacroContext, Ruling
from event_panel.inference.looks import Looks
from event_panel.inference.losses import Forecasts
from event_panel.inference.mean_test import MeanTest, mean_test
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
    **dict.fromkeys(["reason", "question", "part"], "str"),
    **dict.fromkeys(["is_primary", "exploratory"], "bool"),
    **dict.fromkeys(["alpha", "control_gain", "control_p", "replication_gain"], "float"),
    **dict.fromkeys(["learned_folds", "look", "looks"], "int"),
    "final_look": "str",
}
_FOLD_GAINS = {
    **dict.fromkeys(["claim", "fold"], "str"),
    **dict.fromkeys(["gain", "move_gain", "direction_gain"], "float"),
    "dates": "int",
    "p_to_date": "float",
    "role": "str",
}
_DAILY_GAINS = {"claim": "str", "fold": "str", "date": "datetime64[s]", "gain": "float", "role": "str"}
_PLACEBOS = {"placebo": "int", "gain": "float", "beats_real": "bool", "claim": "str"}


@dataclass(frozen=True)
class Evaluation:
    """docs/tables.md describes the columns."""

    verdicts: pd.DataFrame
    fold_gains: pd.DataFrame
    daily_gains: pd.DataFrame
    placebos: pd.DataFrame


def evaluate(
    forecasts: Forecasts,
    claims: Sequence[Claim],
    *,
    horizon: int,
    settings: Inference,
    looks: Looks,
    macro: MacroContext | None = None,
    exploratory: bool = False,
) -> Evaluation:
    """Judge the claims. `horizon` is in sampled dates."""
    gains = Gains(forecasts, horizon)
    judge = Judge(gains, looks, settings, macro)
    rulings = judge.rule(claims)
    verdicts: list[dict[str, Any]] = []
    by_fold, daily, placebos = [], [], []
    for claim in claims:
        ruling = rulings[claim.name]
        verdicts.append(_heading(claim, ruling, looks, settings.alpha) | {"exploratory": exploratory})
        if ruling.evidence is None:
            continue
        by_date = _by_date(claim, ruling.evidence, judge)
        folds = _by_fold(claim, by_date, horizon, settings.alpha)
        verdicts[-1] |= _tests(claim, ruling.evidence, gains) | _sums(by_date, folds)
        by_fold += folds
        daily += by_date.to_dict("records")
        ranking = ruling.decision.ranking
        placebos += [(number, gain, gain >= ranking.real, claim.name) for number, gain in enumerate(ranking.gains)]
    return Evaluation(
        _table(verdicts, _VERDICTS),
        _table(by_fold, _FOLD_GAINS),
        _table(daily, _DAILY_GAINS),
        _table(placebos, _PLACEBOS),
    )


def _by_date(claim: Claim, evidence: Evidence, judge: Judge) -> pd.DataFrame:
    """The gain over the closest rival on every test date, and what part that date has in the verdict."""
    gains, loss, rival = judge.gains, judge.gains.loss, evidence.comparisons[0].rival
    role: Array = np.where(loss.date < judge.looks.filling_from, "replication", "provisional").astype(object)
    role[judge.covered_dates(claim, len(role)) :] = "uncovered"
    role[: evidence.dates] = "verdict"
    return pd.DataFrame(
        {
            "claim": claim.name,
            "fold": loss.fold,
            "date": loss.date,
            "role": role,
            "gain": gains.daily(claim.challenger, rival, claim.part),
            "move_gain": gains.daily(claim.challenger, rival, "move"),
            "direction_gain": gains.daily(claim.challenger, rival, "direction"),
        }
    )


def _by_fold(claim: Claim, by_date: pd.DataFrame, horizon: int, alpha: float) -> list[dict[str, Any]]:
    """A window in which the final look fell has a row for each side of it."""
    return [
        {
            "claim": claim.name,
            "fold": fold,
            "role": role,
            **rows[["gain", "move_gain", "direction_gain"]].mean(),
            "dates": len(rows),
            "p_to_date": mean_test(by_date["gain"].to_numpy()[: rows.index[-1] + 1], horizon, alpha).p_value,
        }
        for (fold, role), rows in by_date.groupby(["fold", "role"], sort=False)
    ]


def _heading(claim: Claim, ruling: Ruling, looks: Looks, alpha: float) -> dict[str, Any]:
    """A row of the verdicts as it stands where there is nothing to measure."""
    decision = ruling.decision
    return {
        "claim": claim.name,
        "verdict": decision.verdict,
        "level": 1 - 2 * alpha,
        "challenger": claim.challenger,
        "baseline": claim.rivals[0],
        "route": decision.route,
        "placebo_p": decision.ranking.p_value,
        "placebos_run": len(decision.ranking.gains),
        "fold_signs": "",
        "seeds": 0,
        "dates": 0,
        "reason": decision.reason,
        "question": claim.question,
        "part": claim.part,
        "is_primary": claim.is_primary,
        "learned_folds": 0,
        "look": ruling.look,
        "looks": looks.planned,
        "final_look": str(looks.final),
    }


def _tests(claim: Claim, evidence: Evidence, gains: Gains) -> dict[str, Any]:
    closest = evidence.comparisons[0]
    frequencies, control = (evidence.over.get(arm, MeanTest()) for arm in (FREQUENCIES, CONTROL))
    by_seed = gains.by_seed(claim, closest.rival, evidence.dates)
    return {
        "baseline": closest.rival,
        "gain": closest.pooled.mean,
        "low": closest.pooled.low,
        "high": closest.pooled.high,
        "p_value": closest.pooled.p_value,
        "alpha": evidence.level,
        "level": 1 - 2 * evidence.level,
        "within_gain": closest.within.mean,
        "within_p": closest.within.p_value,
        "frequency_gain": frequencies.mean,
        "frequency_p": frequencies.p_value,
        "control_gain": control.mean,
        "control_p": control.p_value,
        "seed_low": min(by_seed),
        "seed_high": max(by_seed),
        "seeds": len(by_seed),
        "dates": evidence.dates,
        "learned_folds": evidence.learned_folds,
    }


def _sums(by_date: pd.DataFrame, folds: list[dict[str, Any]]) -> dict[str, Any]:
    counted, later = (by_date[by_date["role"] == role] for role in ("verdict", "replication"))
    signs = [np.sign(round(fold["gain"], 10)) for fold in folds if fold["role"] == "verdict"]
    return {
        **counted[["move_gain", "direction_gain"]].mean(),
        "replication_gain": later["gain"].mean(),
        "fold_signs": "".join({1: "+", 0: "0", -1: "-"}[sign] for sign in signs),
    }


def _table(rows: list[Any], types: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(types)).astype(types)
