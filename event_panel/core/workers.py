"""Runs tasks side by side: on this machine's cores, or on a Dask cluster.

A task is a pure function. It is sent its data and returns its result, so workers share no files.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from event_panel.core import pools
from event_panel.core.errors import Refusal

Name = TypeVar("Name")
Job = TypeVar("Job")
Result = TypeVar("Result")

FORK_FROM = 40  # light jobs
# The mount and the file that hold a control group's memory limit, by controller. Version 2 names no controller.
CGROUP_LIMITS = {"": ("sys/fs/cgroup", "memory.max"), "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes")}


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

    @property
    def memory(self) -> float:
        """The bytes that they have together. A cluster's are not known, and count as endless."""
        import psutil

        return math.inf if self.cluster else float(min([psutil.virtual_memory().total, *container_limits()]))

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
        with self.progress_bar(title, total, "{n_fmt}/{total_fmt}") as bar:
            for finished in self._run_light(task, iter(jobs), total) if light else self.run(task, iter(jobs)):
                yield finished
                bar.update()

    def each(self, task: Callable[[str], Result], names: Sequence[str], title: str) -> dict[str, Result]:
        """Return a light task's result for each name, in their order. The tasks run side by side on this machine."""
        jobs = ((name, name) for name in names)
        done = dict(self.local().map(task, jobs, title=title, total=len(names), light=True))
        return {name: done[name] for name in names}

    def run(self, task: Callable[[Job], Result], jobs: Iterable[tuple[Name, Job]]) -> Iterator[tuple[Name, Result]]:
        """`map` without a progress bar. `jobs` is asked anew after each result, so that a result can add to them."""
        if self.cluster:
            return pools.cluster(self.cluster, task, jobs)
        return pools.here(task, jobs) if self.count == 1 else pools.processes(self.count, task, jobs)

    def progress_bar(self, title: str, total: float, count: str) -> Any:
        """`count` says how many are done, in the fields of tqdm's `bar_format`."""
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would rule out forking
        return tqdm(
            desc=title,
            total=total,
            unit="",
            delay=0.5,
            smoothing=0,
            miniters=0,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            disable=not self.progress,
            bar_format="{desc:<20}{percentage:3.0f}% |{bar:24}| " + count + ", {remaining} left",
        )

    def _run_light(self, task: pools.Task, jobs: pools.Jobs, total: int) -> pools.Results:
        if self.cluster or self.count == 1:
            return self.run(task, jobs)
        if total == 1:
            return pools.here(task, jobs)
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        return (pools.forks if can_fork and total >= FORK_FROM else pools.threads)(self.count, task, jobs)


def container_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limit of each Linux control group that this process is in, and of the groups above it."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            places = [CGROUP_LIMITS[each] for each in controllers.split(",") if each in CGROUP_LIMITS]
            for folder, (mount, name) in product((group, *group.parents), places):
                with suppress(OSError, ValueError):  # the file is missing, or says "max"
                    yield int((root / mount / folder / name).read_text())


def _count(given: int | str | None) -> int:
    if given is None or given == "":
        from loky import cpu_count

        return int(cpu_count())
    if not str(given).isdecimal() or int(given) < 1:
        raise Refusal(f"the number of workers is {given!r}. Give a whole number, 1 or more")
    return int(given)
