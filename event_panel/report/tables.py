"""What a report is made from, and its tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from event_panel.arms.experiment import Experiment
from event_panel.audits import Audit, findings_table
from event_panel.dataset.folds import PARTS
from event_panel.dataset.labels import CLASSES
from event_panel.dataset.samples import seen
from event_panel.dataset.sequences import Events
from event_panel.dataset.tables import dataset_table
from event_panel.inference import wording
from event_panel.inference.losses import log_losses
from event_panel.inference.metrics import METRICS
from event_panel.lock.ledger import Entry, describe
from event_panel.lock.published import Folder

ROUTINE = 0.3  # of all announcements
VERDICT = ["claim", "verdict", "gain", "low", "high", "p_value", "alpha", "fold_signs", "seed_low", "seed_high"]
CONFIRMATIONS = ["within_gain", "within_p", "frequency_gain", "frequency_p", "control_gain", "control_p"]


@dataclass(frozen=True)
class Contents:
    """What a report is made from."""

    experiment: Experiment
    results: Folder | None  # None if nothing has been trained
    effects: Folder | None
    audits: dict[str, Audit]
    ledger: list[Entry]

    def table(self, name: str) -> pd.DataFrame:
        assert self.results is not None
        return self.results.table(name).to_pandas(date_as_object=False)

    @cached_property
    def arms(self) -> list[str]:
        """The arms that the results hold, in the study's order."""
        scored = set(self.table("scores")["arm"] if self.results else ())
        return [arm for arm in self.experiment.arms if arm in scored]

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """Each arm's predictions. All have the same rows in the same order."""
        assert self.results is not None
        table = self.results.table("predictions").drop_columns("asset")
        rows = len(table) // len(self.arms)
        parts = {table["arm"][start].as_py(): table[start : start + rows] for start in range(0, len(table), rows)}
        return {arm: parts[arm].drop_columns("arm").to_pandas(date_as_object=False) for arm in self.arms}


def report_tables(contents: Contents) -> dict[str, pd.DataFrame]:
    arms, scores, verdicts = contents.arms, contents.table("scores"), contents.table("verdicts")
    overall = scores[scores["fold"] == "all"].pivot(index="arm", columns="metric", values="value").loc[arms]
    by_fold = scores[scores["metric"] == "log_loss"].pivot(index="arm", columns="fold", values="value").loc[arms]
    mcs = contents.table("confidence_set").set_index("arm")
    placebos = ["placebo_p", "placebos_run"] if contents.experiment.recipe.macro else []
    # Without these columns the rest fit across a page.
    trials = contents.table("trials").drop(columns=["epochs", "kept_epoch"], errors="ignore")
    return {
        "verdicts": verdicts.assign(verdict=verdicts.apply(wording.verdict, axis=1)).filter(VERDICT),
        "evidence": verdicts.filter(["claim", "move_gain", "direction_gain", *CONFIRMATIONS, *placebos]),
        "scores": overall.filter(METRICS).assign(mcs_p=mcs["p_value"], in_mcs=mcs["included"]).reset_index(),
        "log_loss_by_fold": by_fold.reset_index(),
        "gains_by_fold": contents.table("fold_gains"),
        "class_balance": _class_balance(contents),
        "regimes": _losses_by_landmark(contents),
        "trials": trials.assign(params=trials["params"].map(wording.params)).astype({"seed": "Int64"}),
    }


def record_tables(contents: Contents) -> dict[str, pd.DataFrame]:
    """The tables that every report has."""
    ledger = [{"time": each["at"], "entry": describe(each), "hash": each["hash"][:16]} for each in contents.ledger]
    return {
        "findings": findings_table(contents.audits).to_pandas(),
        "hashes": dataset_table(contents.experiment.dataset, "hashes").to_pandas(),
        "ledger": pd.DataFrame(ledger),
    }


def _class_balance(contents: Contents) -> pd.DataFrame:
    rows = []
    for fold in contents.experiment.folds:
        for part in PARTS:
            counts = np.bincount(contents.experiment.dataset.rows(fold, part)[2] + 1, minlength=len(CLASSES))
            rows.append((fold, part, int(counts.sum()), *(counts / counts.sum())))
    return pd.DataFrame(rows, columns=["fold", "part", "samples", *CLASSES.values()])


def landmarks(contents: Contents) -> Events:
    """The macro events that are not routine, as judged before the first test window."""
    macro = contents.experiment.dataset.macro
    first_test = next(iter(contents.experiment.folds.values())).test_start
    counts = np.bincount(macro.code[macro.known_at < first_test], minlength=len(macro.names))
    runner_up = np.sort(np.append(counts, [0, 0]))[-2]
    is_routine = (counts > ROUTINE * counts.sum()) & (counts > 1.5 * runner_up) & (len(counts) > 1)
    return macro.take(~is_routine[macro.code])


def _losses_by_landmark(contents: Contents) -> pd.DataFrame:
    """Return each arm's mean log loss over the test dates, by the latest landmark that their samples had seen."""
    daily, columns = pd.DataFrame(), [f"p_{name}" for name in CLASSES.values()]
    for arm, rows in contents.predictions.items():
        losses = log_losses(rows[columns].to_numpy(), rows["label"].to_numpy() + 1)
        daily[arm] = pd.Series(losses).groupby(rows["date"]).mean()
    events, calendar = landmarks(contents), contents.experiment.dataset.calendar
    names = np.array(["before any", *(f"after {name}" for name in events.event)], object)
    groups = daily.groupby(names[seen(events.known_at, calendar.close[calendar.index(daily.index.to_numpy())])])
    table = pd.concat([groups.size().rename("dates"), groups.mean()], axis=1).rename_axis("macro regime")
    return table.sort_values("dates", ascending=False, kind="stable").reset_index()
