"""The report's tables."""

import numpy as np
import pandas as pd

from event_panel.audits import findings_table
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS
from event_panel.dataset.samples import seen
from event_panel.dataset.sequences import Events
from event_panel.inference import wording
from event_panel.inference.losses import log_losses
from event_panel.inference.metrics import METRICS
from event_panel.lock.ledger import describe
from event_panel.report.contents import Contents

CLASSES = ("down", "flat", "up")
ROUTINE = 0.3  # of all announcements


def report_tables(contents: Contents) -> dict[str, pd.DataFrame]:
    arms, scores, trials = contents.arms, contents.table("scores"), contents.table("trials")
    overall = (
        scores[scores["fold"] == "all"].pivot(index="arm", columns="metric", values="value").loc[arms].filter(METRICS)
    )
    confidence = contents.table("confidence_set").set_index("arm")
    by_fold = scores[scores["metric"] == "log_loss"].pivot(index="arm", columns="fold", values="value").loc[arms]
    verdicts = contents.table("verdicts")
    evidence = [
        "claim",
        "move_gain",
        "direction_gain",
        "within_gain",
        "within_p",
        "frequency_gain",
        "frequency_p",
        "control_gain",
        "control_p",
    ]
    if contents.experiment.recipe.macro:
        evidence += ["placebo_p", "placebos_run"]
    trials = trials.drop(columns=["epochs", "kept_epoch"], errors="ignore")  # so that the rest fit across a page
    built = contents.experiment.dataset.summaries
    return {
        "verdicts": verdicts.assign(verdict=verdicts.apply(wording.verdict, axis=1)).filter(
            ["claim", "verdict", "gain", "low", "high", "p_value", "alpha", "fold_signs", "seed_low", "seed_high"]
        ),
        "evidence": verdicts.filter(evidence),
        "scores": overall.assign(mcs_p=confidence["p_value"], in_mcs=confidence["included"]).reset_index(),
        "log_loss_by_fold": by_fold.reset_index(),
        "gains_by_fold": contents.table("fold_gains"),
        "class_balance": _class_balance(contents),
        "regimes": _regimes(contents),
        "gates": contents.table("gates").groupby(["arm", "scope", "event"], as_index=False)["gate"].mean(),
        "trials": trials.assign(params=trials["params"].map(wording.params)).astype({"seed": "Int64"}),
        "findings": findings_table(contents.audits).to_pandas(),
        "hashes": pd.DataFrame(
            {"asset": list(built), "sequence_hash": [each["sequence_hash"] for each in built.values()]}
        ),
        "ledger": pd.DataFrame(
            [{"time": each["at"], "entry": describe(each), "hash": each["hash"][:16]} for each in contents.ledger]
        ),
    }


def _class_balance(contents: Contents) -> pd.DataFrame:
    rows = []
    for fold in contents.experiment.folds:
        for part in PARTS:
            counts = np.bincount(contents.experiment.dataset.rows(fold, part)[2] + 1, minlength=3)
            rows.append((fold, part, int(counts.sum()), *(counts / counts.sum())))
    return pd.DataFrame(rows, columns=["fold", "part", "samples", *CLASSES])


def landmarks(contents: Contents) -> Events:
    """The macro events that are not routine, as judged before the first test window."""
    macro = contents.experiment.dataset.macro
    first_test = next(iter(contents.experiment.folds.values())).test_start
    counts = np.bincount(macro.code[macro.known_at < first_test], minlength=len(macro.names))
    commonest = (
        (counts > ROUTINE * counts.sum()) & (counts > 1.5 * np.sort(np.append(counts, [0, 0]))[-2]) & (len(counts) > 1)
    )
    return macro.take(~commonest[macro.code])


def regime_on(contents: Contents, dates: Array) -> Array:
    """Named for the latest landmark that a sample of each day had seen."""
    events, calendar = landmarks(contents), contents.experiment.dataset.calendar
    names = np.array(["before any", *(f"after {name}" for name in events.event)], object)
    return np.asarray(names[seen(events.known_at, calendar.close[calendar.index(dates)])])


def _regimes(contents: Contents) -> pd.DataFrame:
    losses = {
        arm: pd.Series(log_losses(rows[[f"p_{name}" for name in CLASSES]].to_numpy(), rows["label"].to_numpy() + 1))
        .groupby(rows["date"])
        .mean()
        for arm, rows in contents.predictions.items()
    }
    daily = pd.DataFrame(losses)
    groups = daily.groupby(regime_on(contents, daily.index.to_numpy().astype("M8[D]")))
    table = pd.concat([groups.size().rename("dates"), groups.mean()], axis=1).rename_axis("macro regime")
    return table.sort_values("dates", ascending=False, kind="stable").reset_index()
