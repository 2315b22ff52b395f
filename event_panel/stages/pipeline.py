"""One reading of a study's files, and every stage that follows from it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from event_panel import audits
from event_panel.arms.experiment import Experiment, Outcomes, forecasts_digest, recipe_arms
from event_panel.arms.logbook import Logbook
from event_panel.arms.trials import Trial
from event_panel.core.digest import SOURCE, digest
from event_panel.core.errors import Fault, Faults
from event_panel.core.exclusive import turn
from event_panel.core.provenance import versions
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.inputs import Inputs, read_inputs
from event_panel.dataset.sequences import Events
from event_panel.governance import Entry, Record, frozen_settings, snapshot, with_locked_past
from event_panel.governance.lock import Lock
from event_panel.governance.published import Shelf
from event_panel.governance.record import References
from event_panel.recipe import Recipe

if TYPE_CHECKING:
    import pandas as pd


class Pipeline:
    """Each stage asks for those before it, and does nothing that the store already holds."""

    def __init__(self, recipe: Recipe, home: Path, workers: Workers) -> None:
        self.recipe, self.store, self.workers = recipe, Store(home), workers
        self.record = Record(recipe, self.store)
        self._held: str | None = None

    def reuse(self, earlier: "Pipeline") -> None:
        """Take over the dataset that another pipeline read from the same files."""
        if "dataset" in vars(earlier):
            self.files, self.continued, self.dataset = earlier.files, earlier.continued, earlier.dataset

    def turn(self) -> AbstractContextManager[None]:
        return turn(self.store.home, self.recipe.name)

    @cached_property
    def files(self) -> Inputs:
        """The inputs just as the files give them."""
        return read_inputs(self.recipe, self.store, self.workers)

    @cached_property
    def continued(self) -> tuple[Inputs, list[str]]:
        """The inputs with the locked prices where a vendor has rescaled them, and the assets newly rescaled."""
        if not self.recipe.prices.adjusted:
            return self.files, []
        return with_locked_past(self.files, self.record.references(), self.record.store)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.recipe, self.continued[0], self.workers)

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.dataset)

    @cached_property
    def logbook(self) -> Logbook:
        return Logbook(self.experiment)

    @cached_property
    def question(self) -> Lock:
        """The study as it is now, in the form that a lock would give it."""
        return Lock(frozen_settings(self.experiment), snapshot(self.dataset))

    def changes(self) -> list[Fault]:
        return self.record.changes(self.record.read(), self.question, self.dataset)

    def ledger(self) -> list[Entry]:
        return self.record.read().entries

    def require_trainable(self) -> None:
        faults = Faults()
        with faults.gather():
            recipe_arms(self.recipe)
        with faults.gather():
            self.experiment.require_samples()
        with faults.gather():
            audits.refuse_leaky_rules(self.dataset)
        faults.refuse()

    def lock(self) -> str:
        """Every way to a fit or a score passes here. Returns `lock`, `extension` or `unchanged`."""
        with self.turn():
            if self._held is None:
                if changes := self.changes():
                    raise self.record.refusal(changes)
                self.require_trainable()
                self._held = self.record.hold(self.question, self.dataset, self.continued[1])
                self._refer()
        return self._held

    def amend(self, reason: str) -> list[Fault]:
        """An amendment takes the files as they are, with no locked prices in their place."""
        amended = Pipeline(self.recipe, self.store.home, self.workers)
        amended.continued = self.files, []
        with self.turn():
            amended.require_trainable()
            changes = self.record.amend(amended.question, amended.dataset, reason)
            amended._refer()
        return changes

    def train(self, arms: Iterable[str] | None = None, folds: Iterable[str] | None = None) -> Outcomes:
        """The ledger is told before the caller can score anything."""
        with self.turn():
            self.lock()
            outcomes = self.logbook.train(arms, folds)
            settings = digest(self.question.settings)
            scored = sorted({trial.fold for trial in outcomes})
            details = (
                {"fold": fold, "settings": settings, "data": self.dataset.fold_summary(fold).digest} for fold in scored
            )
            self.record.note("scoring", details)
        return outcomes

    def explore(self) -> "pd.DataFrame":
        """Fit on labels that end before the first test window. Nothing is locked, and nothing is tested."""
        from event_panel.stages.scoring import trials_table

        spec = self.recipe.folds
        logbook = Logbook(Experiment(self.dataset, [self.dataset.exploration(spec)] if spec else []))
        with self.turn():
            audits.refuse_leaky_rules(self.dataset)
            outcomes = logbook.train()
        return trials_table(outcomes, logbook.run_ids(outcomes))

    @cached_property
    def results(self) -> Shelf:
        """Named by the question alone, so that a later release still finds the answer."""
        return Shelf(self.store.home / "results" / self.recipe.name / self.question.digest[:16] / "tables")

    def score(self) -> Shelf:
        with self.turn():
            outcomes = self.train()
            run_ids = self.logbook.run_ids(outcomes)
            key = digest(SOURCE, sorted((each.key, run_ids[each]) for each in outcomes))
            if not self.results.holds(key):
                self._write_results(key, outcomes, run_ids)
            given = self.results.table("verdicts").to_pydict()
            verdicts = dict(zip(given["claim"], given["verdict"], strict=True))
            asked = {"settings": digest(self.question.settings), "folds": list(self.experiment.folds)}
            self.record.note("verdicts", [asked | {"forecasts": forecasts_digest(outcomes), "verdicts": verdicts}])
        return self.results

    def has_results(self) -> bool:
        return (self.store.home / "results" / self.recipe.name).exists() and self.results.manifest() is not None

    def looks(self) -> int:
        """How often the question has been asked: once for each set of settings and folds with verdicts."""
        return len({(each["settings"], *each["folds"]) for each in self.ledger() if each["kind"] == "verdicts"})

    def audit(self, training_probe: bool = False) -> dict[str, audits.Audit]:
        gains = self.results.table("daily_gains").to_pandas(date_as_object=False) if self.has_results() else None
        return audits.audit(self.dataset, gains, training_probe)

    @cached_property
    def report_shelf(self) -> Shelf:
        return Shelf(self.results.folder.with_name("report"))

    def report(self) -> Path:
        from event_panel.report import Contents, write_report

        with self.turn():
            results, found, ledger = self.score(), self.audit(), self.ledger()
            manifest = results.manifest() or {}
            key = digest(SOURCE, manifest, found, ledger, self.recipe.text)
            if not self.report_shelf.holds(key):
                material = Contents(
                    self.experiment, results, found, ledger, self.looks(), self.question.digest, manifest["versions"]
                )
                self.report_shelf.put(key, lambda folder: write_report(material, folder), {})
            path = self.report_shelf.folder / "report.html"
            self.logbook.log_report(key, path, results.table("verdicts").to_pylist(), self.question.digest)
        return path

    def _write_results(self, key: str, outcomes: Outcomes, run_ids: dict[Trial, str]) -> None:
        from event_panel.stages.scoring import result_tables

        tables = result_tables(self.experiment, outcomes, run_ids)
        self._refer()  # now with any placebo fits

        def write(folder: Path) -> None:
            for name, frame in tables.items():
                table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
                types = [each.with_type(pa.date32()) if each.name == "date" else each for each in table.schema]
                pq.write_table(table.cast(pa.schema(types)), folder / f"{name}.parquet")

        self.results.put(key, write, {"study": self.recipe.name, "lock": self.question.digest, "versions": versions()})

    def _refer(self) -> None:
        dataset, experiment = self.dataset, self.experiment
        keys = {asset: dataset.keys(asset) for asset in dataset.assets}
        fits = {trial.key for trial in experiment.all_trials()}
        macro = digest(dataset.macro)
        self.store.remember(Events, macro, lambda: dataset.macro)
        references = References(
            {asset: history.key for asset, history in self.files.histories.items()},
            {asset: history.key for asset, history in dataset.inputs.histories.items()},
            {asset: each.events for asset, each in keys.items()} | {"": macro},
            sorted(fits.union(*keys.values())),
        )
        before = self.record.references()
        # Placebo fits stay as long as the real fits that they were set against.
        placebos = experiment.placebo_keys or (before.placebos if fits & set(before.others) else [])
        self.record.refer(replace(references, placebos=sorted(placebos)))
