"""The memory that workers have is the least of the machine's and of its control groups' limits."""

import math
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from event_panel.core import workers
from event_panel.core.workers import Workers, container_limits

GB = 2**30
NO_LIMIT_IN_VERSION_1 = 9223372036854771712
VERSION_2 = {"proc/self/cgroup": "0::/jobs/mine\n"}
VERSION_1 = {"proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/jobs/mine\n"}
TREES = {
    "version 2": (VERSION_2 | {"sys/fs/cgroup/jobs/mine/memory.max": GB}, {GB}),
    "version 2, on a parent": (
        VERSION_2 | {"sys/fs/cgroup/jobs/mine/memory.max": "max", "sys/fs/cgroup/jobs/memory.max": GB},
        {GB},
    ),
    "version 2, in a container": ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": GB}, {GB}),
    "version 2, on a sibling": (VERSION_2 | {"sys/fs/cgroup/jobs/yours/memory.max": GB}, set()),
    "version 2, without a limit": (VERSION_2 | {"sys/fs/cgroup/jobs/mine/memory.max": "max"}, set()),
    "version 1, on a parent": (
        VERSION_1
        | {
            "sys/fs/cgroup/memory/jobs/mine/memory.limit_in_bytes": NO_LIMIT_IN_VERSION_1,
            "sys/fs/cgroup/memory/jobs/memory.limit_in_bytes": GB,
        },
        {GB, NO_LIMIT_IN_VERSION_1},
    ),
    # Docker names the host's group, and mounts that group as the root.
    "version 1, in a container": (VERSION_1 | {"sys/fs/cgroup/memory/memory.limit_in_bytes": GB}, {GB}),
    "version 1, in another controller's group": (
        VERSION_1 | {"sys/fs/cgroup/memory/other/memory.limit_in_bytes": GB},
        set(),
    ),
    "no files of limits": (VERSION_2, set()),
    "not Linux": ({}, set()),
}


def invented_root(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}".rstrip() + "\n")
    return Path.cwd()


@pytest.mark.parametrize(("files", "limits"), TREES.values(), ids=TREES)
def test_the_limits_are_those_of_the_own_group_and_of_those_above_it(files, limits):
    assert set(container_limits(invented_root(files))) == limits


@pytest.mark.parametrize(
    ("own", "parent", "machine", "least"),
    [(GB, 2 * GB, 8 * GB, GB), (4 * GB, 2 * GB, 8 * GB, 2 * GB), (4 * GB, "max", GB, GB), ("max", "max", GB, GB)],
)
def test_workers_have_the_least_of_the_machines_memory_and_the_limits(monkeypatch, own, parent, machine, least):
    files = VERSION_2 | {"sys/fs/cgroup/jobs/mine/memory.max": own, "sys/fs/cgroup/jobs/memory.max": parent}
    monkeypatch.setattr(workers, "container_limits", partial(container_limits, invented_root(files)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=machine))
    assert Workers(1).memory == least
    assert Workers(1, cluster="never contacted").memory == math.inf
