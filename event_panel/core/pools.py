"""The places where tasks can run: threads, forks, fresh processes and a Dask cluster.

Each is a function that is given a task and its named jobs, and yields each job's name and result as it finishes.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from itertools import islice
from multiprocessing import get_context
from typing import Any

from event_panel.core.errors import Refusal

CLUSTER_TIMEOUT = 30
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky would take the import of torch for a leak, and start the worker again.
WORKER_SETTINGS = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e11"}
FORK_BATCH = 8  # jobs

Task = Callable[[Any], Any]
Jobs = Iterable[tuple[Any, Any]]  # each after its name
Results = Iterator[tuple[Any, Any]]
_INHERITED: list[Task] = []  # the task of the forks, which is not pickled and so may be a closure


def here(task: Task, jobs: Jobs) -> Results:
    """Run the jobs one after another, in this thread."""
    return ((name, task(job)) for name, job in jobs)


def threads(count: int, task: Task, jobs: Jobs) -> Results:
    with futures.ThreadPoolExecutor(count) as executor:
        yield from _drive(executor, count, task, jobs)


def forks(count: int, task: Task, jobs: Jobs) -> Results:
    """The first job runs here. It loads what all of them need, and the forks inherit that."""
    yield from here(task, islice(jobs, 1))
    batches = ((None, batch) for batch in iter(lambda: list(islice(jobs, FORK_BATCH)), []))
    _INHERITED[:] = [task]
    executor = futures.ProcessPoolExecutor(count, get_context("fork"), _end_with, (os.getpid(),))
    try:
        for _, results in _drive(executor, count, _run_inherited, batches):
            yield from results
    finally:
        executor.shutdown(cancel_futures=True)
        _INHERITED.clear()


def _run_inherited(batch: Jobs) -> list[tuple[Any, Any]]:
    return list(here(_INHERITED[0], batch))


def processes(count: int, task: Task, jobs: Jobs) -> Results:
    """One pool serves the whole process, so each worker imports torch once."""
    from loky import get_reusable_executor

    executor = get_reusable_executor(
        count, timeout=60, initializer=_end_with, initargs=(os.getpid(),), env=WORKER_SETTINGS
    )
    try:
        yield from _drive(executor, count, task, jobs)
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


def cluster(address: str, task: Task, jobs: Jobs) -> Results:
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
            yield from _drive(client.get_executor(pure=False), sum(client.nthreads().values()), task, jobs, check)
        except (KilledWorker, futures.CancelledError, OSError, ImportError) as error:
            raise Refusal(
                f"the Dask cluster at {address!r} could not finish a task ({error!r:.300}). See that it is up, and "
                "that its workers have this package and enough memory. Finished work is kept"
            ) from None


def _drive(
    pool: futures.Executor, width: int, task: Task, jobs: Jobs, check: Callable[[], None] | None = None
) -> Results:
    """Keep twice `width` jobs submitted. `check` is called when none has finished for a while, and may refuse."""
    running: dict[futures.Future[Any], Any] = {}
    try:
        while True:
            for name, job in islice(jobs, 2 * width - len(running)):
                running[pool.submit(task, job)] = name
            if not running:
                return
            done = futures.wait(running, CLUSTER_TIMEOUT, futures.FIRST_COMPLETED).done
            if check and not done:
                check()
            # Results before failures, so that no finished work is lost with a failure beside it.
            for future in sorted(done, key=lambda each: each.cancelled() or bool(each.exception())):
                yield running.pop(future), future.result()
    except futures.BrokenExecutor:
        raise Refusal(
            "a worker process died, most likely for lack of memory. Finished work is kept: "
            "run again, with fewer --workers if it recurs"
        ) from None
