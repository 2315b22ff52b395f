"""The verdicts of a study, and the tables behind them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from event_panel.arms.base import CONTROL
from event_panel.arms.lineup import FREQUENCIES
from event_panel.core.series import Array
from event_panel.inference.claims import Claim
from event_panel.inference.evidence import Evidence, Gains
from event_panel.inference.judge import SUPPORTED, AnalysisPlan, Ruling
from event_panel.inference.mean_test import MeanTest, mean_test
from event_panel.recipe import LossPart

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
    **dict.fromkeys(["final_look", "earlier_verdict"], "str"),
}
_FOLD_GAINS = {
    **dict.fromkeys(["claim", "fold"], "str"),
    **dict.fromkeys(["gain", "move_gain", "direction_gain"], "float"),
    "dates": "int",
    "p_to_date": "float",
    **dict.fromkeys(["role", "challenger"], "str"),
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


@dataclass(frozen=True)
class Standing:
    """What the ledger says of the looks that were taken before."""

    is_exploratory: bool = False
    earlier_verdicts: Mapping[str, str] = field(default_factory=dict)  # by claim, the last of an earlier method
    earlier_folds: Collection[str] = ()  # on which those were given

    def of(self, claim: Claim, ruling: Ruling) -> dict[str, Any]:
        """An upgrade is no second try: a verdict that the new method changes on the same windows is exploratory."""
        earlier = self.earlier_verdicts.get(claim.name, ruling.verdict)
        has_new_windows = bool(ruling.evidence and set(ruling.evidence.chosen) - set(self.earlier_folds))
        is_changed = earlier != ruling.verdict and (earlier == SUPPORTED or not has_new_windows)
        return {"exploratory": self.is_exploratory or is_changed, "earlier_verdict": earlier if is_changed else ""}


def evaluate(gains: Gains, plan: AnalysisPlan, rulings: Mapping[str, Ruling], standing: Standing) -> Evaluation:
    """The tables of the claims' final rulings."""
    verdicts, by_fold, daily, placebos = [], [], [], []
    for claim in plan.claims:
        ruling = rulings[claim.name]
        row = _heading(claim, ruling, plan) | standing.of(claim, ruling)
        if ruling.evidence:
            by_date = _by_date(claim, ruling.evidence, gains, plan)
            folds = _by_fold(claim, by_date, gains.horizon, plan.settings.alpha)
            row |= _tests(claim, ruling.evidence, gains) | _sums(by_date, folds)
            by_fold += [each | {"challenger": gains.forecasts.chosen(claim.candidates, each["fold"])} for each in folds]
            daily += by_date.to_dict("records")
        if ranking := ruling.ranking:
            placebos += [(number, gain, gain >= ranking.real, claim.name) for number, gain in enumerate(ranking.gains)]
        verdicts.append(row)
    return Evaluation(
        _table(verdicts, _VERDICTS),
        _table(by_fold, _FOLD_GAINS),
        _table(daily, _DAILY_GAINS),
        _table(placebos, _PLACEBOS),
    )


def _by_date(claim: Claim, evidence: Evidence, gains: Gains, plan: AnalysisPlan) -> pd.DataFrame:
    """The gain over the closest rival on every test date, and what part that date has in the verdict."""
    loss, rival = gains.loss, evidence.closest.rival
    role: Array = np.where(loss.date < plan.looks.filling_from, "replication", "provisional").astype(object)
    role[plan.covered_dates(claim, loss.fold) :] = "uncovered"
    role[: evidence.dates] = "verdict"
    parts: dict[str, LossPart] = {"gain": claim.part, "move_gain": "move", "direction_gain": "direction"}
    daily = {column: gains.daily(claim.challenger, rival, part) for column, part in parts.items()}
    return pd.DataFrame({"claim": claim.name, "fold": loss.fold, "date": loss.date, "role": role, **daily})


def _by_fold(claim: Claim, by_date: pd.DataFrame, horizon: int, alpha: float) -> list[dict[str, Any]]:
    """The mean gains of each fold. A test window that holds the final look has a row for each side of it."""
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


def _heading(claim: Claim, ruling: Ruling, plan: AnalysisPlan) -> dict[str, Any]:
    """The columns of the verdicts that need no measurement, with defaults for those that cannot be null."""
    return {
        "claim": claim.name,
        "verdict": ruling.verdict,
        "level": 1 - 2 * plan.settings.alpha,
        "challenger": next(iter(ruling.evidence.earned if ruling.evidence else claim.candidates)),
        "baseline": claim.rivals[0],
        "route": ruling.route,
        "placebo_p": ruling.ranking.p_value if ruling.ranking else np.nan,
        "placebos_run": len(ruling.ranking.gains) if ruling.ranking else 0,
        "fold_signs": "",
        "seeds": 0,
        "dates": 0,
        "reason": ruling.reason,
        "question": claim.question,
        "part": claim.part,
        "is_primary": claim.is_primary,
        "learned_folds": 0,
        "look": ruling.look,
        "looks": plan.looks.planned,
        "final_look": str(plan.looks.final),
    }


def _tests(claim: Claim, evidence: Evidence, gains: Gains) -> dict[str, Any]:
    closest = evidence.closest
    frequencies, control = (evidence.over.get(arm, MeanTest()) for arm in (FREQUENCIES, CONTROL))
    by_seed = gains.by_seed(claim, evidence)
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
