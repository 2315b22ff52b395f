"""The keys and outputs of the cached stages, for one set of inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal, suggest
from event_panel.core.provenance import dataset_code
from event_panel.core.workers import Workers
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.inputs import Inputs
from event_panel.recipe import Recipe
from event_panel.stages.catalog import STAGES
from event_panel.stages.stage import Cached, Given, Stage, Step

CACHED = {name: stage for name, stage in STAGES.items() if isinstance(stage, Cached)}
BY_TICKER = [name for name, stage in CACHED.items() if stage.by == "ticker"]


@dataclass(frozen=True)
class Summaries:
    tickers: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class TickerJob:
    """All that a worker needs to make some stages for one ticker."""

    stored: dict[str, Any]  # outputs by stage
    missing: dict[str, tuple[Callable[[Given], Any], dict[str, Any], list[str]]]  # function, arguments, ticker stages


def build_asset(job: TickerJob) -> dict[str, Any]:
    """The outputs of the missing stages."""
    outputs = dict(job.stored)
    for name, (compute, arguments, reads) in job.missing.items():
        outputs[name] = compute(Given(**arguments, **{read: outputs[read] for read in reads}))
    return {name: outputs[name] for name in job.missing}


class Outputs:
    """A key is the digest of the code and of all that a stage is given, so nothing stale can pass as current."""

    def __init__(self, recipe: Recipe, inputs: Inputs, workers: Workers) -> None:
        self.recipe, self.inputs, self.workers, self.store = recipe, inputs, workers, inputs.store
        self.dataset = Dataset(self)
        self._keys: dict[tuple[str, str | None], str] = {}
        self._shared_keys: dict[str, str] = {}
        self._whole: dict[str, Any] = {}  # the outputs of stages without partitions

    def dataset_of(self, inputs: Inputs, workers: Workers) -> Dataset:
        return Outputs(self.recipe, inputs, workers).dataset

    def partitions(self, stage: Stage) -> list[Any]:
        if stage.by == "study":
            return [None]
        return list(self.dataset.assets) if stage.by == "ticker" else [fold.name for fold in self.dataset.folds]

    def key(self, name: str, partition: str | None = None) -> str:
        if (name, partition) not in self._keys:
            stage = STAGES[name]
            if stage.by == "ticker" and partition not in self.inputs.histories:
                raise Refusal(f"the study has no asset {partition!r}. {suggest(str(partition), self.dataset.assets)}")
            if isinstance(stage, Step) and stage.view_key:
                key = stage.view_key(self, partition)
            elif isinstance(stage, Cached) and stage.part and partition is not None:
                key = digest(self.output(name, partition))
            else:
                own = [self.key(read, partition) for read in stage.reads if _is_partitioned_alike(STAGES[read], stage)]
                key = f"{name}/{digest(self._shared_key(stage), partition, own)}"
            self._keys[name, partition] = key
        return self._keys[name, partition]

    def output(self, name: str, partition: str | None = None) -> Any:
        """From the store, or else made now."""
        stage = STAGES[name]
        if isinstance(stage, Step):
            assert stage.view, f"a cached stage cannot read {name}"
            return stage.view(self, partition)
        if stage.by == "ticker":
            return self._built([name], str(partition))[name]
        if (part := CACHED[name].part) and partition is not None:
            return part(self.output(name), partition)
        if name in self._whole:
            return self._whole[name]
        with self.recipe.located():
            output = self.store.remember(
                CACHED[name].output,
                self.key(name, partition),
                lambda: CACHED[name].compute(Given(**self._arguments(stage, partition, {}))),
            )
        return self._whole.setdefault(name, output) if stage.by == "study" else output

    def make(self, name: str, partitions: Sequence[str]) -> None:
        """Put a stage's missing outputs in the store."""
        if STAGES[name].by == "ticker":
            self._summarise([name], partitions or self.dataset.assets)
        else:
            for partition in partitions or self.partitions(STAGES[name]):
                self.output(name, partition)

    def summaries(self, tickers: Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """Each ticker's summaries, joined. One pass makes all its stages, so its prices are read once."""
        if tickers is None or "_all_summaries" in vars(self):
            return {ticker: self._all_summaries[ticker] for ticker in tickers or self.dataset.assets}
        return self._summarise(BY_TICKER, tickers)

    @cached_property
    def _all_summaries(self) -> dict[str, dict[str, Any]]:
        tickers = self.dataset.assets
        key = digest([self.key(name, ticker) for name in BY_TICKER for ticker in tickers])
        return self.store.remember(Summaries, key, lambda: Summaries(self._summarise(BY_TICKER, tickers))).tickers

    def _shared_key(self, stage: Stage) -> str:
        """The digest of what all the stage's partitions are given alike."""
        if stage.name not in self._shared_keys:
            read: list[Any] = []
            for other in map(STAGES.__getitem__, stage.reads):
                if _is_partitioned_alike(other, stage):
                    if isinstance(other, Cached) and other.part:
                        self.output(other.name)  # once, and not by each worker
                    continue
                if isinstance(other, Cached) and other.by == "study":
                    read.append(digest(self.output(other.name)))  # so that a change which leaves it alone stops there
                else:
                    read.append([self.key(other.name, partition) for partition in self.partitions(other)])
            settings = [getattr(self.recipe, section) for section in stage.settings]
            self._shared_keys[stage.name] = digest(self._code, stage.name, settings, read)
        return self._shared_keys[stage.name]

    @cached_property
    def _code(self) -> list[str]:
        rules = (*self.inputs.rules, *self.inputs.macro_rules)
        return [dataset_code(), *sorted({node.identity for rule in rules for node in rule.nodes if node.identity})]

    def _arguments(self, stage: Stage, partition: str | None, at_hand: dict[str, Any]) -> dict[str, Any]:
        """What a stage is given, except the outputs of other stages for the same ticker."""
        for other in map(STAGES.__getitem__, stage.reads):
            if other.name in at_hand or other.by == stage.by == "ticker":
                continue
            if _is_partitioned_alike(other, stage):
                at_hand[other.name] = self.output(other.name, partition)
            elif other.by == "study":
                at_hand[other.name] = self.output(other.name)
            else:
                at_hand[other.name] = {each: self.output(other.name, each) for each in self.partitions(other)}
        settings = {section: getattr(self.recipe, section) for section in stage.settings}
        return {"partition": partition, **settings, **{read: at_hand[read] for read in stage.reads if read in at_hand}}

    def _job(self, names: Sequence[str], ticker: str) -> TickerJob:
        job, at_hand = TickerJob({}, {}), dict[str, Any]()
        for name in names:
            self._plan(name, ticker, job, at_hand)
        return job

    def _plan(self, name: str, ticker: str, job: TickerJob, at_hand: dict[str, Any]) -> None:
        """Add a stage's stored output to the job, or else the stage itself after those that it reads."""
        stage = CACHED[name]
        if name in job.stored or name in job.missing:
            return
        if (output := self.store.get(stage.output, self.key(name, ticker))) is not None:
            job.stored[name] = output
            return
        reads = [read for read in stage.reads if read in BY_TICKER]
        for read in reads:
            self._plan(read, ticker, job, at_hand)
        job.missing[name] = stage.compute, self._arguments(stage, ticker, at_hand), reads

    def _keep(self, ticker: str, job: TickerJob, made: dict[str, Any]) -> dict[str, Any]:
        for name, output in made.items():
            self.store.put(self.key(name, ticker), output)
        return job.stored | made

    def _built(self, names: Sequence[str], ticker: str) -> dict[str, Any]:
        job = self._job(names, ticker)
        with self.recipe.located():
            return self._keep(ticker, job, build_asset(job))

    def _summarise(self, names: Sequence[str], tickers: Sequence[str]) -> dict[str, dict[str, Any]]:
        def summary(outputs: dict[str, Any]) -> dict[str, Any]:
            return {key: each for name in names for key, each in CACHED[name].summary(outputs[name]).items()}

        title = names[0] if len(names) == 1 else "dataset"
        for name in names:  # before the work is shared out
            self._shared_key(CACHED[name])
        if not self.workers.cluster:
            return self.dataset.each(lambda ticker: summary(self._built(names, ticker)), title, tickers)
        jobs = (((ticker, job), job) for ticker in tickers for job in [self._job(names, ticker)])
        with self.recipe.located():
            done = self.workers.map(build_asset, jobs, title=title, total=len(tickers))
            found = {ticker: summary(self._keep(ticker, job, made)) for (ticker, job), made in done}
        return {ticker: found[ticker] for ticker in tickers}


def _is_partitioned_alike(read: Stage, reader: Stage) -> bool:
    """Whether each partition of `reader` is given a part of its own."""
    has_parts = read.view_key if isinstance(read, Step) else CACHED[read.name].part
    return (has_parts is not None and reader.by == "ticker") or read.by == reader.by != "study"
