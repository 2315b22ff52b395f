"""What MLflow is told of each fit (6.8)."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from event_panel.arms.experiment import Experiment, Outcomes, selected
from event_panel.arms.trials import Outcome, Trial
from event_panel.core.provenance import checkouts, versions
from event_panel.core.tracking import Receipt, Run, Tracker


class Logbook:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.recipe = experiment, experiment.recipe
        self.tracker = Tracker(experiment.store, experiment.recipe.name)

    def receipt(self, trial: Trial) -> Receipt | None:
        return self.tracker.receipt(trial.key)

    def run_ids(self, trials: Iterable[Trial]) -> dict[Trial, str]:
        return {trial: receipt.run_id for trial in trials if (receipt := self.receipt(trial))}

    def train(self, arms: Iterable[str] | None = None, folds: Iterable[str] | None = None) -> Outcomes:
        """Fit and log what is missing. An MLflow that cannot be reached is found before any fit."""
        self.experiment.require_samples()
        if not all(map(self.receipt, self.experiment.all_trials(arms, folds))):
            self.tracker.connect()
        return self.experiment.train(arms, folds, self._log_fits)

    def log_report(self, key: str, report: Path, verdicts: list[dict[str, Any]], lock: str) -> None:
        if self.tracker.receipt(key) is None:
            tags, files = self.provenance
            tags = tags | {"lock": lock} | {f"verdict.{row['claim']}": row["verdict"] for row in verdicts}
            figures = [
                (row["claim"], name, row[name]) for row in verdicts for name in ("gain", "low", "high", "p_value")
            ]
            metrics = {f"{claim}/{name}": [value] for claim, name, value in figures if value is not None}
            folds = {"folds": ", ".join(self.experiment.folds)}
            self.tracker.log(key, Run("report", folds, tags, metrics, files | {report.name: report.read_bytes()}))

    def _log_fits(self, outcomes: Outcomes) -> None:
        """Log the trials of one fold and arm, with the weights of those selected."""
        chosen = selected(outcomes)
        for trial, outcome in outcomes.items():
            if self.receipt(trial) is None:
                self.tracker.log(trial.key, self._entry(trial, outcome, trial in chosen))

    @cached_property
    def provenance(self) -> tuple[dict[str, str], dict[str, bytes]]:
        """The tags and files that every run of the study carries."""
        dataset = self.experiment.dataset
        hashes = {asset: summary["sequence_hash"] for asset, summary in dataset.build().items()}
        tags = {"study": self.recipe.name, **{f"version.{name}": each for name, each in versions().items()}}
        files = {"recipe.yaml": self.recipe.text, "sequence_hashes.json": json.dumps(hashes, indent=0)}
        for name, checkout in checkouts(self.recipe.folder).items():
            tags["mlflow.source.git.commit"] = tags[f"git.{name}.commit"] = checkout.commit
            tags[f"git.{name}.uncommitted"] = str(bool(checkout.changes)).lower()
            if checkout.changes:
                files[f"uncommitted_{name}.patch"] = checkout.changes
        return tags, {name: text.encode() for name, text in files.items()}

    def _entry(self, trial: Trial, outcome: Outcome, is_selected: bool) -> Run:
        experiment = self.experiment
        summary = experiment.dataset.fold_summary(experiment.folds[trial.fold])
        tags, files = self.provenance
        if is_selected and outcome.weights:
            weights = experiment.store.get_bytes(outcome.weights) or b""
            files = files | {experiment.arms[trial.arm].weights_file: weights}
        place = {"fold": trial.fold, "arm": trial.arm}
        training = {f"training.{name}": value for name, value in self.recipe.training}
        seeds = {"seed": trial.seed, "random_state": trial.random_state}
        rows = {f"{part}_rows": [count] for part, count in summary.rows.items()}
        curves = {f"curve/{name}": curve for name, curve in outcome.curves.items()}
        return Run(
            trial.name,
            place | json.loads(trial.params) | seeds | training,
            tags | place | {"selected": str(is_selected).lower(), "data_hash": summary.digest},
            curves | rows | {"validation_loss": [outcome.validation_loss], "cpu_seconds": [outcome.seconds]},
            files,
            outcome.seconds,
        )
