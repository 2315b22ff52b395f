"""Builds the stages by ticker. One job makes all that a ticker lacks, so that its prices are read once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.pipeline.graph import STAGES
from event_panel.pipeline.stage import Given, Stage


@dataclass(frozen=True)
class Job:
    """All that a worker needs to make some stages for one ticker."""

    stored: dict[str, Any]  # outputs by stage
    missing: dict[str, Given]  # by stage, all that it is given but the outputs of other stages by ticker


@dataclass(frozen=True)
class TickerBuilder:
    store: Store
    workers: Workers
    key: Callable[[str, str], str]  # of a stage and a ticker
    shared: Callable[[Stage, str, dict[str, Any]], Given]  # what a stage is given of the stages without partitions

    def outputs(self, names: Sequence[str], ticker: str) -> dict[str, Any]:
        """Return a ticker's output of each stage, from the store or else made now."""
        job = self._job(names, ticker)
        return self._keep(ticker, job, build_ticker(job))

    def summaries(self, names: Sequence[str], tickers: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Make what is missing, side by side, and return each ticker's summaries of the stages, joined."""

        def summary(outputs: dict[str, Any]) -> dict[str, Any]:
            return {key: each for name in names for key, each in STAGES[name].summary(outputs[name]).items()}

        title = names[0] if len(names) == 1 else "dataset"
        if not self.workers.cluster:
            return self.workers.each(lambda ticker: summary(self.outputs(names, ticker)), tickers, title)
        jobs = (((ticker, job), job) for ticker in tickers for job in [self._job(names, ticker)])
        done = self.workers.map(build_ticker, jobs, title=title, total=len(tickers))
        found = {ticker: summary(self._keep(ticker, job, made)) for (ticker, job), made in done}
        return {ticker: found[ticker] for ticker in tickers}

    def _job(self, names: Sequence[str], ticker: str) -> Job:
        job, parts = Job({}, {}), dict[str, Any]()

        def add(stage: Stage) -> None:
            if stage.by != "ticker" or stage.name in job.stored or stage.name in job.missing:
                return
            if stage.cached and (output := self.store.get(stage.cached, self.key(stage.name, ticker))) is not None:
                job.stored[stage.name] = output
                return
            for read in stage.reads:
                add(STAGES[read])
            job.missing[stage.name] = self.shared(stage, ticker, parts)

        for name in names:
            add(STAGES[name])
        return job

    def _keep(self, ticker: str, job: Job, made: dict[str, Any]) -> dict[str, Any]:
        for name, output in made.items():
            self.store.put(self.key(name, ticker), output)
        return job.stored | made


def build_ticker(job: Job) -> dict[str, Any]:
    """Return the outputs of the missing stages."""
    outputs = dict(job.stored)
    for name, given in job.missing.items():
        own = {read: outputs[read] for read in STAGES[name].reads if read in outputs}
        outputs[name] = STAGES[name].compute(Given(**vars(given), **own))
    return {name: outputs[name] for name in job.missing}
