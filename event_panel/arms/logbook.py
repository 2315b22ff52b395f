"""What MLflow is told of each fit (6.8)."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from event_panel.arms.experiment import Experiment
from event_panel.arms.search import selected
from event_panel.arms.trials import Outcome, Outcomes, Trial, by_arm_and_fold
from event_panel.core.digest import digest
from event_panel.core.provenance import checkouts, versions
from event_panel.core.tracking import Run, Tracker

VERDICT_METRICS = ("gain", "low", "high", "p_value")


class Locked(Protocol):
    @property
    def digest(self) -> str: ...
    @property
    def amendments(self) -> int: ...


class Logbook:
    """Logs an experiment's fits and reports. `lock` is None for an exploration."""

    def __init__(self, experiment: Experiment, lock: Locked | None) -> None:
        self.experiment, self.recipe, self.lock = experiment, experiment.recipe, lock
        self.tracker = Tracker(experiment.store, experiment.recipe.name)

    def run_ids(self, trials: Iterable[Trial]) -> dict[Trial, str]:
        return {trial: self.tracker.logged.run_ids[key] for trial, key in self._keys(trials).items()}

    def require_ready(self) -> None:
        """Refuse now what would stop the training: a fold without samples, too little memory, or no MLflow."""
        self.experiment.require_samples()
        self.experiment.fit_queue().require_memory(self.experiment.dataset.workers)
        _ = self.tracker.logged

    def train(self, arms: Iterable[str] | None = None, folds: Iterable[str] | None = None) -> Outcomes:
        """Fit and log what is missing."""
        return self.experiment.train(arms, folds, self._log_fits)

    def log_stored(self) -> None:
        """Log the fits that the store holds and MLflow lacks. Nothing is fitted."""
        for search in self.experiment.fit_queue().searches:
            if not search.due():
                self._log_fits(search.outcomes)

    def log_report(self, key: str, report: Path, verdicts: list[dict[str, Any]], lock: str) -> str:
        """Log a report and its verdicts, unless MLflow has them. Returns the run's id."""
        if key not in self.tracker.logged.run_ids:
            tags, files = self.provenance
            tags = tags | {"lock": lock}
            metrics: dict[str, list[float]] = {}
            for row in verdicts:
                tags[f"verdict.{row['claim']}"] = row["verdict"] + (" (exploratory)" if row.get("exploratory") else "")
                metrics |= {f"{row['claim']}/{name}": [row[name]] for name in VERDICT_METRICS if row[name] is not None}
            folds = list(self.experiment.folds)
            name, params = " to fold ".join([f"report {lock[:8]}", *folds[-1:]]), {"folds": ", ".join(folds)}
            self.tracker.log({key: Run(name, params, tags, metrics, files | {report.name: report.read_bytes()})})
        return self.tracker.logged.run_ids[key]

    def _keys(self, trials: Iterable[Trial]) -> dict[Trial, str]:
        """Each trial's key in MLflow. It depends on the amendments, and on the trials that compete for selection."""
        keys: dict[Trial, str] = {}
        for group in by_arm_and_fold(trials).values():
            setting = digest(sorted(each.key for each in group), self.lock and self.lock.amendments)
            keys |= {trial: digest(trial.key, setting) for trial in group}
        return keys

    def _log_fits(self, outcomes: Outcomes) -> None:
        """Log the trials of one fold and arm, with the weights of those selected."""
        chosen, logged = selected(outcomes), self.tracker.logged.run_ids
        missing = {key: trial for trial, key in self._keys(outcomes).items() if key not in logged}
        self.tracker.log({key: self._run(trial, outcomes[trial], trial in chosen) for key, trial in missing.items()})

    @cached_property
    def provenance(self) -> tuple[dict[str, str], dict[str, bytes]]:
        """The tags and files that every run of the study carries."""
        dataset = self.experiment.dataset
        hashes = {asset: summary["sequence_hash"] for asset, summary in dataset.summaries.items()}
        tags = {"study": self.recipe.name, **{f"version.{name}": each for name, each in versions().items()}}
        tags["lock"] = self.lock.digest if self.lock else "none"
        if self.lock:
            tags["amendments"] = str(self.lock.amendments)
        files = {"recipe.yaml": self.recipe.text, "sequence_hashes.json": json.dumps(hashes, indent=0)}
        for name, checkout in checkouts(self.recipe.folder).items():
            tags["mlflow.source.git.commit"] = tags[f"git.{name}.commit"] = checkout.commit
            tags[f"git.{name}.uncommitted"] = str(bool(checkout.changes)).lower()
            if checkout.changes:
                files[f"uncommitted_{name}.patch"] = checkout.changes
        return tags, {name: text.encode() for name, text in files.items()}

    def _inherited(self, trial: Trial) -> dict[str, Any]:
        """The settings that validation selected for the network that a fit builds on."""
        base = self.experiment.arms[trial.arm].starts_from
        if not base or not self.experiment.arms[base].searches_grid:
            return {}
        return dict(json.loads(selected(self.experiment.stored(base, trial.fold))[0].params))

    def _run(self, trial: Trial, outcome: Outcome, is_selected: bool) -> Run:
        experiment = self.experiment
        summary = experiment.dataset.fold_summary(experiment.folds[trial.fold])
        tags, files = self.provenance
        if is_selected and outcome.weights:
            weights = experiment.store.get_bytes(outcome.weights) or b""
            files = files | {experiment.arms[trial.arm].weights_file: weights}
        place = {"fold": trial.fold, "arm": trial.arm}
        training = {f"training.{name}": value for name, value in self.recipe.training}
        seeds = {"seed": trial.seed, "random_state": trial.random_state}
        counts = {f"{part}_rows": [count] for part, count in summary.rows.items()}
        curves = {f"curve/{name}": curve for name, curve in outcome.curves.items()}
        if outcome.kept_epoch is not None:
            counts["kept_epoch"] = [outcome.kept_epoch]
        return Run(
            trial.name,
            place | self._inherited(trial) | json.loads(trial.params) | seeds | training,
            tags | place | {"selected": str(is_selected).lower(), "data_hash": summary.digest},
            curves | counts | {"validation_loss": [outcome.validation_loss], "cpu_seconds": [outcome.seconds]},
            files,
            outcome.seconds,
        )
