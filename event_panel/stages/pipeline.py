"""One reading of a study's files, and the stages that follow from it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from event_panel.arms.experiment import Experiment
from event_panel.arms.logbook import Logbook
from event_panel.arms.trials import Outcomes
from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.core.exclusive import turn
from event_panel.core.files import stamp
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.dataset.input_files import input_paths
from event_panel.dataset.reading import read_inputs
from event_panel.governance.as_locked import is_as_locked
from event_panel.governance.commitment import Commitment, Held
from event_panel.governance.continuation import Continuation, continuation
from event_panel.governance.ledger import Entry, locked_digest
from event_panel.governance.published import Folder, ResultSet
from event_panel.governance.record import Record
from event_panel.recipe import Recipe, load_recipe
from event_panel.recipe.defaults import with_defaults
from event_panel.stages.catalog import STAGES
from event_panel.stages.catalog import arms as arms_stage
from event_panel.stages.outputs import CACHED, Outputs
from event_panel.stages.pruning import References, refer
from event_panel.stages.stage import Selection, Step


class Pipeline:
    """Each stage asks for those before it, and does nothing that has been done.

    `store` and `record` replace the study's own, to rebuild it from nothing or to try a draft against its lock.
    """

    def __init__(
        self, recipe: Recipe, home: Path, workers: Workers, store: Store | None = None, record: Record | None = None
    ) -> None:
        self.home, self.workers, self.store = home, workers, store or Store(home)
        self.record = record or Record(recipe.path, recipe.name, home)
        lock = self.record.read().lock
        self.recipe = with_defaults(recipe, lock.meanings) if lock else recipe
        self._commitment: Commitment | None = None
        self._published: ResultSet | None = None

    def make(self, name: str, partitions: Sequence[str] = (), members: Sequence[str] = ()) -> Any:
        """Do a stage's work for some partitions and members, or all. Returns what a step returns."""
        stage = STAGES[name]
        if isinstance(stage, Step):
            return stage.run(self, Selection(list(partitions), list(members)))
        return self.outputs.make(name, partitions)

    def version(self, name: str, selection: Selection) -> str:
        """A digest that changes when the selected work has to be done again."""
        stage = STAGES[name]
        if isinstance(stage, Step) and stage.version:
            return digest(stage.version(self, selection))[:16]
        return digest([self.outputs.key(name, each) for each in selection.partitions] or self.outputs.key(name))[:16]

    def turn(self) -> AbstractContextManager[None]:
        return turn(self.home, self.recipe.name)

    def stamps(self) -> list[Any]:
        """Changes whenever the recipe, its files, the registered functions or the lock do. It reads no data."""
        files = [*input_paths(self.recipe), self.record.lock_file, self.record.folder / "inputs.json"]
        functions = {name: str(each.fingerprint) for name, each in FUNCTIONS.items()}
        return [self.recipe.text, functions, [(str(file), stamp(file)) for file in files]]

    @cached_property
    def continued(self) -> Continuation:
        files = read_inputs(self.recipe, self.store, self.workers)
        return continuation(self.recipe, files, self.record.read().lock, self.record.locked_inputs())

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.recipe, self.continued.inputs, self.workers)

    @property
    def dataset(self) -> Dataset:
        return self.outputs.dataset

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.dataset)

    @property
    def commitment(self) -> Commitment:
        """The study set against its lock as that is now."""
        state = self.record.read()
        if self._commitment is None or self._commitment.state is not state:
            self._commitment = Commitment(self.experiment, self.continued, self.record, state)
        return self._commitment

    @cached_property
    def logbook(self) -> Logbook:
        """For use once the study is locked."""
        return Logbook(self.experiment, self.record.read().lock)

    def ledger(self) -> list[Entry]:
        return self.record.read().entries

    def lock(self) -> Held:
        return self.make("lock")

    def train(self, arms: Sequence[str] = (), windows: Sequence[str] = ()) -> Outcomes:
        return arms_stage.train(self, arms, windows)

    def score(self) -> ResultSet:
        return self.make("results")

    @property
    def published(self) -> ResultSet | None:
        """The results of the present settings and data, if there are any."""
        self._published = self._published or self._current(lambda found: found.tables)
        return self._published

    @property
    def published_effects(self) -> ResultSet | None:
        """Likewise the set with the effects. They are renewed with each new fold or, without folds, with new data."""
        return self._current(lambda found: found.effects)

    def _current(self, part: Callable[[ResultSet], Folder]) -> ResultSet | None:
        candidates = self.record.result_sets(since_amendment=True)[::-1]
        try:
            return next((each for each in candidates if self._is_current(each, part(each))), None)
        except Refusal:  # as when a plug-in is missing, or a later release refuses a file
            if not is_as_locked(self.recipe, self.ledger()):
                raise
            return next((each for each in candidates if part(each).manifest()), None)

    def _is_current(self, found: ResultSet, part: Folder) -> bool:
        commitment, manifest = self.commitment, part.manifest()
        if manifest is None or commitment.changes.own != commitment.state.damage:
            return False
        if found.lock == locked_digest(commitment.state.entries) and not commitment.has_new_data:
            return True
        covered = self.dataset.covered_folds
        if manifest.get("covered_folds", covered) != covered:
            return False
        return bool(manifest.get("folds")) and manifest["folds"] == self.fold_digests()

    def require_agreement(self) -> None:
        """Refuse as `run` would, if the study no longer matches its lock."""
        self.commitment.require_agreement(to_go_on=self.commitment.has_new_data or self.published is None)

    def failed_checks(self) -> list[str]:
        """The faults that the stages' checks find."""
        return [fault for stage in STAGES.values() for check in stage.checks.values() for fault in check.faults(self)]

    def refer(self) -> None:
        """Record what the lock in force uses of the store, so that pruning spares it."""
        lock, outputs = self.record.read().lock, self.outputs
        assert lock is not None
        keys = {outputs.key(name, each) for name, stage in CACHED.items() for each in outputs.partitions(stage)}
        data = {key.rpartition("/")[2] for key in keys} | {each.key for each in outputs.inputs.histories.values()}
        fits = {trial.key for trial in self.experiment.all_trials()}
        for file in list(self.store.used):
            (fits if file.parent.name in ("outcome", "bytes") else data).add(file.stem)
        refer(self.record.folder, self.store, References(lock.digest, lock.amendments, sorted(data), sorted(fits)))

    def fold_digests(self) -> dict[str, str]:
        """Of what each window's fits are given."""
        return {name: self.dataset.fold_summary(fold).digest for name, fold in self.experiment.folds.items()}


class StudyFiles:
    """Gives the pipeline of a recipe and its files as they are at each call."""

    def __init__(self, path: Path, home: Path, workers: Workers) -> None:
        self.path, self.home, self.workers = path, home, workers
        self._last: tuple[list[Any], Pipeline] | None = None

    def pipeline(self) -> Pipeline:
        pipeline = Pipeline(load_recipe(self.path), self.home, self.workers)
        stamps = pipeline.stamps()
        if self._last and self._last[0] == stamps and "outputs" in vars(earlier := self._last[1]):
            pipeline.store, pipeline.continued, pipeline.outputs = earlier.store, earlier.continued, earlier.outputs
        self._last = stamps, pipeline
        return pipeline
