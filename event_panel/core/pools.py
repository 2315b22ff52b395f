"""The places where tasks can run: threads, forks, fresh processes and a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any

from event_panel.core.errors import Refusal

CLUSTER_TIMEOUT = 30
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky would take the import of torch for a leak, and start the worker again.
WORKER_SETTINGS = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e11"}
_INHERITED: list[Callable[[Any], Any]] = []

Pool = Iterator[tuple[Executor, int, Callable[[], Any]]]  # with its width, and a check that it still works


@contextmanager
def threads(count: int) -> Pool:
    with ThreadPoolExecutor(count) as executor:
        yield executor, count, lambda: None


@contextmanager
def forks(count: int, task: Callable[[Any], Any]) -> Pool:
    _INHERITED[:] = [task]
    executor = ProcessPoolExecutor(count, get_context("fork"), _end_with, (os.getpid(),))
    try:
        with _surviving():
            yield executor, count, lambda: None
    finally:
        executor.shutdown(cancel_futures=True)
        _INHERITED.clear()


def inherited(batch: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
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
def processes(count: int) -> Pool:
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
def cluster(address: str) -> Pool:
    try:
        from distributed import Client, KilledWorker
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
            state, remedy = "has no workers", "Start some"
            if client.nthreads():
                state, remedy = "has paused all its workers", "Give them a higher --memory-limit"
            raise Refusal(f"the Dask cluster at {address!r} {state}. {remedy}, and run again") from None

    with client:
        check()
        try:
            yield client.get_executor(pure=False), sum(client.nthreads().values()), check
        except (KilledWorker, CancelledError, OSError, ImportError) as error:
            raise Refusal(
                f"the Dask cluster at {address!r} could not finish a task ({error!r:.300}). See that it is up, and "
                "that its workers have this package and enough memory. Finished work is kept"
            ) from None
