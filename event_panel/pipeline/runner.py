"""The one runner. It makes the keys, checks the lock once, tells the ledger before each look, and publishes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from event_panel.arms.experiment import Experiment
from event_panel.arms.lineup import recipe_arms
from event_panel.audits.leaks import refuse_leaky_rules
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.files import stamp
from event_panel.core.home import exclusive
from event_panel.core.provenance import dataset_code, versions
from event_panel.core.store import Lazy, Store
from event_panel.core.text import first_few
from event_panel.core.workers import Workers
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.dataset.input_files import input_paths
from event_panel.dataset.inputs import Inputs
from event_panel.inference.effects.settings import require_effect_settings
from event_panel.lock.diff import LockDiff
from event_panel.lock.format import Lock
from event_panel.lock.ledger import SHOWN, Entry
from event_panel.lock.published import Folder, free_folder
from event_panel.lock.records import Records
from event_panel.lock.upgrades import is_as_locked
from event_panel.pipeline import prune
from event_panel.pipeline.evaluation import logbook
from event_panel.pipeline.graph import STAGES, needs_lock
from event_panel.pipeline.stage import Given, Publication, Stage
from event_panel.pipeline.tickers import TickerBuilder
from event_panel.recipe import Recipe, load_recipe
from event_panel.recipe.defaults import with_defaults


@dataclass(frozen=True)
class Summaries:
    tickers: dict[str, dict[str, Any]]


class Runner:
    """One run over a study's files as they are now. Each stage is made once, when it is first needed.

    `store` and `records` replace the study's own, to rebuild it from nothing or to try a draft against its lock.
    """

    def __init__(
        self, recipe: Recipe, home: Path, workers: Workers, store: Store | None = None, records: Records | None = None
    ) -> None:
        self.home, self.workers, self.store = home, workers, store or Store(home)
        self.records = records or Records(recipe.path, recipe.name, home)
        self._state = self.records.read()
        self.recipe = with_defaults(recipe, self._state.last_lock.meanings) if self._state.last_lock else recipe
        self._tickers = TickerBuilder(self.store, workers, self.key, self._shared_with_ticker)
        self._outputs: dict[tuple[Any, ...], Any] = {}
        self._keys: dict[tuple[str, str | None], str] = {}
        self._committed: list[Entry] | None = None  # what the check of the lock added to the ledger, once it is done
        self._is_exclusive = False
        self._skipped: set[str] = set()  # stages that this run does not make, although the recipe wants them

    @property
    def inputs(self) -> Inputs:
        return self.output("raw_streams").inputs

    @property
    def dataset(self) -> Dataset:
        return self.output("panel")

    @property
    def diff(self) -> LockDiff:
        return self.output("lock")

    @property
    def experiment(self) -> Experiment:
        return Experiment(self.recipe, self.dataset)

    def ledger(self) -> list[Entry]:
        return self.records.read().entries

    def is_wanted(self, name: str) -> bool:
        return STAGES[name].is_wanted(self.recipe) and name not in self._skipped

    def partitions(self, stage: Stage) -> list[Any]:
        if stage.by == "study":
            return [None]
        return list(self.inputs.histories) if stage.by == "ticker" else [fold.name for fold in self.dataset.folds]

    # Keys

    def key(self, name: str, partition: str | None = None) -> str:
        """Return what the store, later stages, Dagster and pruning know an output by. Nothing is locked or fitted."""
        stage = STAGES[name]
        if stage.published:
            return digest((folder := self.published(name)) and folder.about["key"], stage.is_wanted(self.recipe))
        if (name, partition) not in self._keys or needs_lock(stage):  # those change as results are published
            key = (
                digest(stage.content(self.output(name), partition))
                if stage.content
                else self.input_key(stage, partition)
            )
            self._keys[name, partition] = key
        return self._keys[name, partition]

    def input_key(self, stage: Stage, partition: str | None = None) -> str:
        """Return a digest of the code and of all that a stage is given, so that nothing stale can pass as current."""
        if stage.by == "ticker" and partition not in self.inputs.histories:
            raise Refusal(f"the study has no asset {partition!r}. {suggest(str(partition), self.inputs.histories)}")
        own = [read for read in stage.reads if partition and (STAGES[read].part or STAGES[read].by == stage.by)]
        if (stage.name, "") not in self._keys or not partition:
            shared = [STAGES[read] for read in stage.reads if read not in (*own, "lock")]
            keys = [self.key(other.name, each) for other in shared for each in self.partitions(other)]
            self._keys[stage.name, ""] = digest(stage.name, self._code_and_settings(stage), keys)
        return (
            f"{stage.name}/{digest(self._keys[stage.name, ''], partition, [self.key(each, partition) for each in own])}"
        )

    def _code_and_settings(self, stage: Stage) -> Any:
        """After the lock its method stands for the code, so an upgrade or an edited comment makes nothing outdated."""
        if "lock" in stage.reads:
            return self.diff.in_force.method, self.diff.in_force.amendments, self.diff.settings
        rules = (*self.inputs.rules, *self.inputs.macro_rules)
        functions = sorted({node.identity for rule in rules for node in rule.nodes if node.identity})
        return dataset_code(), functions, [getattr(self.recipe, section) for section in stage.settings]

    # Outputs

    def make(self, name: str, partitions: Sequence[str] = (), members: Sequence[str] = ()) -> Any:
        """Do a stage's work for some partitions and members, or for all, as a step of a run does."""
        stage = STAGES[name]
        if needs_lock(stage):
            self.lock()
        if stage.by == "ticker":
            return self._summaries([name], partitions or self.partitions(stage))
        if not self.is_wanted(name) or (stage.published_by and self.published(stage.published_by)):
            return None
        return self.output(name, partitions, members)

    def output(self, name: str, windows: Sequence[str] = (), members: Sequence[str] = ()) -> Any:
        """Return a stage's output, making it if need be. That of a stage by ticker is a mapping by ticker."""
        stage, selected = STAGES[name], {}
        if stage.by == "ticker":
            return Lazy(self.inputs.histories, partial(self._ticker_output, name))
        if stage.by == "window":
            every_member = list(stage.members(self.recipe)) if stage.members else []
            selected["windows"] = tuple(sorted(windows or self.partitions(stage)))
            selected["members"] = tuple(sorted(members or every_member, key=every_member.index))
        if stage.published and (folder := self.published(name)):
            return folder
        if (name, *selected.values()) not in self._outputs:
            with self.recipe.located():
                output = self._compute(stage, selected)
            self._outputs[name, *selected.values()] = output
        return self._outputs[name, *selected.values()]

    def _compute(self, stage: Stage, selected: dict[str, Any]) -> Any:
        if stage.cached:
            return self.store.remember(stage.cached, self.input_key(stage), lambda: stage.compute(self._given(stage)))
        if not (stage.look or stage.published):
            return stage.compute(self._given(stage, **selected))
        with self.exclusive():
            self.lock()
            if stage.published and (folder := self.published(stage.name)):  # by the run that this one waited for
                return folder
            given = self._given(stage, **selected)
            if stage.look:
                self.diff.require_agreement(self.home, new_work=True)
                self.records.note(stage.look(given))
            output = stage.compute(given)
            return self._publish(stage, output) if stage.published else output

    def _given(self, stage: Stage, **more: Any) -> Given:
        for other in map(STAGES.__getitem__, stage.reads):
            more[other.name] = self.output(other.name) if self.is_wanted(other.name) else self.published(other.name)
        if by_ticker := [name for name in stage.reads if STAGES[name].by == "ticker"]:
            more["key"] = self.input_key(stage)
            more["summaries"] = self._all_summaries(by_ticker)
        if stage.reads_records:
            more["records"], more["published"] = self.records.read(), self.records.published()
        recipe = self.recipe if "lock" in stage.reads else self.recipe.only(stage.settings)
        return Given(recipe=recipe, store=self.store, workers=self.workers, **more)

    def _shared_with_ticker(self, stage: Stage, ticker: str, parts: dict[str, Any]) -> Given:
        """`parts` keeps what the ticker's other stages were given."""
        shared = [STAGES[name] for name in stage.reads if STAGES[name].by == "study"]
        for other in shared:
            if other.name not in parts:
                parts[other.name] = (
                    other.part(self.output(other.name), ticker) if other.part else self.output(other.name)
                )
        return Given(recipe=self.recipe.only(stage.settings), **{other.name: parts[other.name] for other in shared})

    def _ticker_output(self, name: str, ticker: str) -> Any:
        with self.recipe.located():
            return self._tickers.outputs([name], ticker)[name]

    def _summaries(self, names: Sequence[str], tickers: Sequence[str]) -> dict[str, dict[str, Any]]:
        with self.recipe.located():
            for name in names:  # so that what the tickers share is made once, and not by each worker
                self.key(name, tickers[0])
            return self._tickers.summaries(names, tickers)

    def _all_summaries(self, names: list[str]) -> dict[str, dict[str, Any]]:
        tickers = list(self.inputs.histories)
        key = digest([self.key(name, ticker) for name in names for ticker in tickers])
        return self.store.remember(Summaries, key, lambda: Summaries(self._summaries(names, tickers))).tickers

    # Published results

    def published(self, name: str) -> Folder | None:
        """Return a stage's published folder for the present settings and data, or None."""
        if (name,) not in self._outputs:
            stage = STAGES[name]
            folders = [each for each in self.records.published(since_amendment=True) if each.kind == stage.published]
            if not (found := next((each for each in reversed(folders) if self._is_current(stage, each)), None)):
                return None
            self._outputs[name,] = found
        return self._outputs[name,]

    def _is_current(self, stage: Stage, folder: Folder) -> bool:
        if not folder.is_whole():
            return False
        if sources := self._published_reads(stage):
            needed = {name for name, source in sources.items() if source or self.is_wanted(name)}
            base = sources["results" if "results" in needed | folder.made_from else "effects"]
            return bool(base and base.lock == folder.lock and needed <= folder.made_from)
        try:
            return self.diff.stands_for(folder.about)
        except Refusal:  # as when a plug-in is missing, or a later release refuses a file
            if not is_as_locked(self.recipe, self.ledger()):
                raise
            return True

    def _published_reads(self, stage: Stage) -> dict[str, Folder | None]:
        return {name: self.published(name) for name in stage.reads if STAGES[name].published}

    def _publish(self, stage: Stage, publication: Publication) -> Folder:
        """A stage that is made from the results is published beside them, even if later data has extended the lock."""
        self.records.note(publication.entries)
        sources = {name: folder for name, folder in self._published_reads(stage).items() if folder}
        lock = (sources.get("results") or sources["effects"]).about["lock"] if sources else self.diff.in_force.digest
        about = {"study": self.recipe.name, "lock": lock, "folds": self.dataset.fold_digests, "versions": versions()}
        folder = free_folder(self.home, self.recipe.name, lock, str(stage.published))
        folder.publish(publication.write, {**about, "made_from": list(sources), **publication.about})
        self._outputs.pop(("report",), None)  # it may lack what has just been published
        self._record_keys_in_use(self.diff.in_force)
        return folder

    def effects_report(self) -> Folder:
        """Measure the effects and return a report of them. It has the results too if they are published already."""
        self._skipped.add("results")
        with self.exclusive():
            self.output("effects")
            return self.output("report")

    def log_to_mlflow(self) -> str:
        """See that MLflow has the report and the stored fits, as it may have lost some. Returns the report's page."""
        with self.exclusive():
            report, results, book = self.make("report"), self.published("results"), logbook(self.diff)
            book.log_stored()
            verdicts = results.table("verdicts").to_pylist() if results else []
            return book.tracker.page(
                book.log_report(report.about["key"], report.page, verdicts, (results or report).about["lock"])
            )

    # The lock

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Have the study alone. If another process has written its records meanwhile, all is worked out again."""
        if self._is_exclusive:
            yield
            return
        with exclusive(self.home, self.recipe.name):
            if self.records.read() is not self._state:
                self._forget()
            self._is_exclusive = True
            try:
                yield
            finally:
                self._is_exclusive = False
            self._state = self.records.read()

    def lock(self) -> str:
        """Lock the study, or check it and take in later data. Returns `lock`, `extension` or `unchanged`."""
        with self.exclusive():
            if self._committed is None:
                self.diff.require_agreement(self.home, new_work=self.diff.has_new_data)
                if self.diff.has_new_data:
                    self.require_trainable()
                additions = self.diff.extension()
                self._commit(additions, self.diff.in_force)
                self._committed = additions
        return str(self._committed[0]["kind"]) if self._committed else "unchanged"

    def amend(self, reason: str) -> list[Fault]:
        """Put the study as it is now in the place of the locked one. Returns what changed."""
        with self.exclusive():
            self.require_trainable()
            changes, (entry, lock) = self.diff.changes.all, self.diff.amendment(reason)
            self._commit([entry], lock)
            self._forget()
        return changes

    def require_agreement(self) -> None:
        """Refuse as a run would, if the study differs from its lock."""
        if self.diff.changes.all:
            last = "results" if self.recipe.trains else "effects"
            self.diff.require_agreement(self.home, new_work=self.diff.has_new_data or not self.published(last))

    def require_trainable(self) -> None:
        faults = Faults()
        with faults.gather():
            recipe_arms(self.recipe)
        with faults.gather():
            if self.recipe.trains:
                self.experiment.require_samples()
        with faults.gather():
            self.require_checks()
        faults.refuse()

    def require_checks(self) -> None:
        refuse_leaky_rules(self.dataset)  # first, as it can name the rule's line
        require_effect_settings(self.recipe, self.dataset)
        checks = [(name, check) for name, stage in STAGES.items() for check in stage.checks.values()]
        if faults := [fault for name, check in checks for fault in check.faults(self.output(name))]:
            raise Refusal(*first_few(faults, SHOWN))

    def _commit(self, additions: list[Entry], lock: Lock) -> None:
        diff, revisions, inputs = self.diff, list[Entry](), None
        # Files that this release reads differently replace the locked inputs only by an amendment.
        if additions or not diff.changes.reparsed:
            event_keys = {ticker: self.key("asset_events", ticker) for ticker in self.inputs.histories}
            inputs = diff.reconciled.to_keep(lock, event_keys | {"": self.input_key(STAGES["macro_calendar"])})
            revisions = diff.reconciled.entries(self.records)
        if entries := [*revisions, *additions]:
            entries[-1] = entries[-1] | diff.effects_read()
        self.records.commit(entries, lock, inputs)
        if additions or prune.read_references(self.records.folder) is None:
            self._record_keys_in_use(lock)

    def _record_keys_in_use(self, lock: Lock) -> None:
        """Record what the lock uses of the store, so that pruning spares it."""
        cached = [stage for stage in STAGES.values() if stage.cached]
        data = [self.input_key(stage, each) for stage in cached for each in self.partitions(stage)]
        data += [each.key for each in self.inputs.histories.values()]
        fits = [trial.key for trial in self.experiment.all_trials()]
        prune.write_references(self.records.folder, self.store, lock, data, fits)

    def _forget(self) -> None:
        self._outputs, self._keys, self._committed = {}, {}, None

    def stamps(self) -> list[Any]:
        """Return what changes with the recipe, its files, the registered functions or the records. No data is read."""
        functions = {name: str(each.fingerprint) for name, each in FUNCTIONS.items()}
        files = [(str(file), stamp(file)) for file in input_paths(self.recipe)]
        return [self.recipe.text, functions, files, self.records.stamps()]

    def reuse(self, earlier: "Runner") -> None:
        """Take over the dataset of a runner with the same stamps."""
        self._outputs = {key: each for key, each in earlier._outputs.items() if not needs_lock(STAGES[key[0]])}
        self._keys = {key: each for key, each in earlier._keys.items() if not needs_lock(STAGES[key[0]])}


class StudyFiles:
    """Gives a runner over a recipe and its files as they are at each call."""

    def __init__(self, path: Path, home: Path, workers: Workers) -> None:
        self.path, self.home, self.workers = path, home, workers
        self._last: tuple[list[Any], Runner] | None = None

    def runner(self) -> Runner:
        runner = Runner(load_recipe(self.path), self.home, self.workers)
        stamps = runner.stamps()
        if self._last and self._last[0] == stamps:
            runner.reuse(self._last[1])
        self._last = stamps, runner
        return runner
