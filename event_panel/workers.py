"""Runs tasks side by side: on this machine's cores, or on a Dask cluster.

A task is a pure function. It is sent its data and returns its result, so workers share no files.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from copy import copy
from itertools import islice
from multiprocessing import get_context
from typing import Any, TypeVar

from event_panel.errors import Refusal

Name = TypeVar("Name")
Job = TypeVar("Job")
Result = TypeVar("Result")

CLUSTER_TIMEOUT = 30
FORK_FROM, FORK_BATCH = 40, 8  # light jobs
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky would take the import of torch for a leak, and start the worker again.
WORKER_SETTINGS = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e11"}
_INHERITED: list[Callable[[Any], Any]] = []


class Workers:
    """`count` defaults to EVENT_PANEL_WORKERS or the cores, and `cluster` to EVENT_PANEL_CLUSTER."""

    def __init__(self, count: int | None = None, cluster: str | None = None, progress: bool = True) -> None:
        self.count = _count(os.environ.get("EVENT_PANEL_WORKERS") if count is None else count)
        self.cluster = cluster or os.environ.get("EVENT_PANEL_CLUSTER")
        self.progress = progress

    def local(self) -> "Workers":
        """These workers without the cluster, for tasks that read this machine's files."""
        local = copy(self)
        local.cluster = None
        return local

    def map(
        self,
        task: Callable[[Job], Result],
        jobs: Iterable[tuple[Name, Job]],
        *,
        title: str,
        total: int,
        light: bool = False,
    ) -> Iterator[tuple[Name, Result]]:
        """Yield each named job's result as it finishes. Only a few jobs are held in memory at a time.

        A `light` task takes less than starting Python does. On this machine it runs in a fork where that is
        safe, and otherwise in a thread, so it may be a closure.
        """
        if total == 0:
            return
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would rule out forking
        bar = tqdm(
            desc=title,
            total=total,
            unit="",
            delay=0.5,
            smoothing=0,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            disable=not self.progress,
            bar_format="{desc:<20}{percentage:3.0f}% |{bar:24}| {n_fmt}/{total_fmt}, {remaining} left",
        )
        with bar:
            for finished in self._run(task, iter(jobs), light, total):
                yield finished
                bar.update()

    def _run(
        self, task: Callable[[Job], Result], jobs: Iterator[tuple[Name, Job]], light: bool, total: int
    ) -> Iterator[tuple[Name, Result]]:
        if (self.count == 1 or (light and total == 1)) and not self.cluster:
            yield from ((name, task(job)) for name, job in jobs)
            return
        if self.cluster:
            pool = _cluster(self.cluster)
        elif not light:
            pool = _processes(self.count)
        elif total >= FORK_FROM and sys.platform == "linux" and threading.active_count() == 1:
            # The first job loads what all of them need, and the forks inherit it.
            yield from ((name, task(job)) for name, job in islice(jobs, 1))
            batches = ((None, batch) for batch in iter(lambda: list(islice(jobs, FORK_BATCH)), []))
            yield from (each for _, done in _drive(_forks(self.count, task), _inherited, batches) for each in done)
            return
        else:
            pool = _threads(self.count)
        yield from _drive(pool, task, jobs)


def _drive(pool: Any, task: Callable[[Job], Result], jobs: Iterator[tuple[Name, Job]]) -> Iterator[tuple[Name, Result]]:
    with pool as (executor, width, check):
        running: dict[Future[Result], Name] = {}
        while True:
            for name, job in islice(jobs, 2 * width - len(running)):
                running[executor.submit(task, job)] = name
            if not running:
                return
            done = wait(running, CLUSTER_TIMEOUT, FIRST_COMPLETED).done
            if not done:
                check()
            # Results before failures, so that no finished work is lost with a failure beside it.
            for future in sorted(done, key=lambda each: each.cancelled() or bool(each.exception())):
                yield running.pop(future), future.result()


Pool = Iterator[tuple[Executor, int, Callable[[], Any]]]  # with its width, and a check that it still works


def _count(given: int | str | None) -> int:
    if given is None or given == "":
        from loky import cpu_count

        return int(cpu_count())
    if not str(given).isdecimal() or int(given) < 1:
        raise Refusal(f"the number of workers is {given!r}. Give a whole number, 1 or more")
    return int(given)


@contextmanager
def _threads(count: int) -> Pool:
    with ThreadPoolExecutor(count) as executor:
        yield executor, count, lambda: None


@contextmanager
def _forks(count: int, task: Callable[[Any], Any]) -> Pool:
    _INHERITED[:] = [task]
    executor = ProcessPoolExecutor(count, get_context("fork"), _end_with, (os.getpid(),))
    try:
        with _surviving():
            yield executor, count, lambda: None
    finally:
        executor.shutdown(cancel_futures=True)
        _INHERITED.clear()


def _inherited(batch: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return [(name, _INHERITED[0](job)) for name, job in batch]


@contextmanager
def _surviving() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise Refusal(
            "a worker process died, most likely for lack of memory. Finished work is kept: "
            "run again, with fewer --workers if it recurs"
        ) from None


@contextmanager
def _processes(count: int) -> Pool:
    """One pool serves the whole process, so each worker imports torch once."""
    from loky import get_reusable_executor

    executor = get_reusable_executor(
        count, timeout=60, initializer=_end_with, initargs=(os.getpid(),), env=WORKER_SETTINGS
    )
    try:
        with _surviving():
            yield executor, count, lambda: None
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


def _end_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Pool:
    try:
        from distributed import Client
    except ImportError:
        raise Refusal("a cluster needs the dask extra. In the checkout run: pip install '.[dask]'") from None
    try:
        client = Client(address, timeout=CLUSTER_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Refusal(f"no Dask scheduler answers at {address!r}: {error}. Start it, or mend the address") from None

    def check() -> None:
        try:
            client.wait_for_workers(1, CLUSTER_TIMEOUT)
        except (OSError, TimeoutError):
            raise Refusal(f"the Dask cluster at {address!r} has no workers. Start some, and run again") from None

    with client:
        check()
        yield client.get_executor(pure=False), sum(client.nthreads().values()), check
