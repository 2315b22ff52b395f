"""Fits what the store lacks. A fit starts as soon as its base and its memory are there, and the longest go first."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter

from event_panel.arms.base import Arm
from event_panel.arms.search import selected, staged, staged_if_leader_stands
from event_panel.arms.trials import FitJob, Outcome, Outcomes, Trial, fit_trials
from event_panel.core.errors import Refusal
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

# Of the workers' memory, for the fits that run at once. The rest is for the folds, and for estimates that run low.
MEMORY_SHARE = 0.6


@dataclass(eq=False)
class Search:
    """One arm on one fold."""

    arm: Arm
    seconds: dict[Trial, float]  # every pre-registered trial in the grid's order, with an estimate of its CPU time
    is_staged: bool
    data: Callable[[], FoldData]  # what the arm is given
    base: "Search | None"  # of the arm that it starts from
    memory: float = 0  # an estimate of the bytes that each of its jobs takes
    found: Outcomes = field(default_factory=dict)
    queued: set[Trial] = field(default_factory=set)  # waiting for a worker, or being fitted

    @property
    def outcomes(self) -> Outcomes:
        """In the grid's order, whichever fit ended first."""
        return {trial: self.found[trial] for trial in self.seconds if trial in self.found}

    def due(self) -> list[Trial]:
        """The trials that it waits for now."""
        return self._lacking(staged)

    def left(self) -> list[Trial]:
        """The trials that it will still need if the present leader stands."""
        return self._lacking(staged_if_leader_stands)

    def jobs(self, trials: list[Trial]) -> list[list[Trial]]:
        """Some trials in the groups that a worker fits together."""
        return [trials] if self.arm.shares_work else [[trial] for trial in trials]

    def seconds_of(self, trials: Iterable[Trial]) -> float:
        return sum(self.seconds[trial] for trial in trials)

    def recall(self, store: Store) -> None:
        """Take from the store every outcome that the search asks for, until one is missing."""
        while stored := {trial: outcome for trial in self.due() if (outcome := _stored(store, trial))}:
            self.found |= stored

    def _lacking(self, rule: Callable[[list[Trial], dict[Trial, float]], list[Trial]]) -> list[Trial]:
        trials, losses = list(self.seconds), {trial: each.validation_loss for trial, each in self.found.items()}
        return [trial for trial in (rule(trials, losses) if self.is_staged else trials) if trial not in losses]


class FitQueue:
    """The fits that some searches need. Each search must come after its base, which may be left out once it is over."""

    def __init__(self, searches: Iterable[Search], store: Store, training: Training) -> None:
        self.searches, self.store, self.training = list(searches), store, training
        self._followers: dict[Search | None, list[Search]] = defaultdict(list)
        self._ready: list[tuple[float, Search, list[Trial]]] = []  # sorted by minus the seconds of each job's chain
        self._held: list[float] = []  # the memory of each job that was given out and has not ended
        self._room = math.inf
        for search in self.searches:
            search.recall(store)
            self._followers[search.base].append(search)
        self._left = {search: search.left() for search in self.searches}

    @property
    def left(self) -> dict[Trial, float]:
        """The fits still to make, as far as is known, with the estimate of each one's CPU seconds."""
        return {trial: search.seconds[trial] for search, trials in self._left.items() for trial in trials}

    def seconds(self, workers: int) -> float:
        """An estimate of the time until all are made."""
        return max([sum(self.left.values()) / workers, *map(self._longest_from, self.searches)])

    def require_memory(self, workers: Workers) -> None:
        """Refuse if a fit that is left would not have room even alone."""
        largest = max((each for each in self.searches if self._left[each]), key=lambda each: each.memory, default=None)
        if largest and largest.memory > workers.memory:
            trial = self._left[largest][0]
            raise Refusal(
                f"the {trial.arm} arm needs about {largest.memory / 1e9:,.1f} GB for the fold {trial.fold}, and this "
                f"machine has {workers.memory / 1e9:,.1f}. That grows as event types times training samples: drop "
                "rules, raise samples.every or shorten folds.train, or train on a --cluster of larger machines"
            )

    def run(self, workers: Workers, title: str, finished: Callable[[Outcomes], object] | None = None) -> None:
        """Make the fits and store them. `finished` is given each search's outcomes as soon as it is over."""
        self.require_memory(workers)
        for search in self.searches:
            self._queue(search)
            if finished and not search.due():
                finished(search.outcomes)
        if not self._ready:
            return
        self._room = MEMORY_SHARE * workers.memory
        with workers.progress_bar(title, sum(self.left.values()), "{postfix[0]}") as bar:
            fitted = 0
            for search, made in workers.run(fit_trials, self):
                self._held.remove(search.memory)
                for trial, (outcome, weights) in made.items():
                    search.found[trial] = replace(outcome, weights=self.store.put_bytes(weights) if weights else None)
                    self.store.put(trial.key, search.found[trial])
                    search.queued.remove(trial)
                if not search.queued:
                    search.recall(self.store)
                self._left[search] = search.left()
                for each in (search, *self._followers[search]):
                    self._queue(each)
                if finished and not search.due():
                    finished(search.outcomes)
                left, seconds, fitted = self.left, search.seconds_of(made), fitted + len(made)
                bar.total = bar.n + seconds + sum(left.values())
                bar.postfix = [f"{fitted}/{fitted + len(left)}"]
                bar.update(seconds)

    def __iter__(self) -> Iterator[tuple[Search, FitJob]]:
        """The jobs that can start now. There may be more once a running one has ended."""
        while (at := self._first_with_room()) is not None:
            _, search, trials = self._ready.pop(at)
            self._held.append(search.memory)
            yield search, FitJob(trials, search.arm, search.data(), self.training, self._start(search, trials[0]))

    def _first_with_room(self) -> int | None:
        """The index of the first ready job that fits in memory. Any job may start while no memory is held."""
        held = sum(self._held)
        needs = (search.memory for _, search, _ in self._ready)
        return next((at for at, need in enumerate(needs) if not (held and need) or held + need <= self._room), None)

    def _queue(self, search: Search) -> None:
        if search.base and search.base.due():
            return
        if new := [trial for trial in search.due() if trial not in search.queued]:
            search.queued.update(new)
            after = self._longest_after(search)
            for job in search.jobs(new):
                insort(self._ready, (-search.seconds_of(job) - after, search, job), key=itemgetter(0))

    def _longest_from(self, search: Search) -> float:
        return max(map(search.seconds_of, search.jobs(self._left[search])), default=0) + self._longest_after(search)

    def _longest_after(self, search: Search) -> float:
        """The seconds of the longest chain of fits that waits for a search."""
        return max(map(self._longest_from, self._followers[search]), default=0)

    def _start(self, search: Search, trial: Trial) -> bytes:
        """The weights of the selected fit that a trial starts from: that of its own seed, if they have seeds."""
        if search.base is None:
            return b""
        base = next(each for each in selected(search.base.outcomes) if each.seed in (None, trial.seed))
        if (weights := self.store.get_bytes(search.base.found[base].weights or "")) is None:
            raise Refusal(f"the store lost the weights of {base.arm} while they were in use. Run again")
        return weights


def _stored(store: Store, trial: Trial) -> Outcome | None:
    outcome = store.get(Outcome, trial.key)
    if outcome and outcome.weights and store.get_bytes(outcome.weights) is None:
        return None
    return outcome
