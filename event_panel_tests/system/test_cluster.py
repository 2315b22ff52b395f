from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster

from event_panel import Study
from event_panel.core import pools
from event_panel.core.workers import Workers
from event_panel_tests.processes import EVENT_PANEL, free_port, started, until
from event_panel_tests.support import refusal
from event_panel_tests.system.common import assert_as_from_scratch, small

pytestmark = pytest.mark.system
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
MANY = {"seeds": list(range(4)), "training": {"penalties": [0.1], "epochs": 12}}


def test_a_cluster_gives_the_same_results_with_a_worker_killed_mid_fit():
    recipe, port = small("a", **MANY), free_port()
    address = f"tcp://127.0.0.1:{port}"
    Path("far").mkdir()  # the workers share no files with the run

    def worker(name):
        return started(
            ["dask", "worker", address, "--name", name, "--nthreads", 2, "--no-nanny", *LOCAL], f"{name}.log", cwd="far"
        )

    def is_fitting(dask_scheduler):
        workers = [each for each in dask_scheduler.workers.values() if each.name == "doomed"]
        return any(task.key.startswith("fit_trial") for task in workers[0].processing)

    with (
        started(["dask", "scheduler", "--port", port, *LOCAL], "scheduler.log"),
        worker("doomed") as doomed,
        worker("survivor"),
        Client(address, timeout=60, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, 60)
        with started([*EVENT_PANEL, "run", recipe, "--cluster", address], "run.log") as run:
            until(lambda: run.poll() is not None or client.run_on_scheduler(is_fitting), pause=0.02)
            assert run.poll() is None
            doomed.kill()
            assert run.wait(200) == 0
        assert "build_ticker" in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert not list(Path("far").rglob("*.arrow"))
    assert_as_from_scratch(Study(recipe), **MANY)


def test_a_cluster_whose_workers_are_paused_is_not_said_to_have_none(monkeypatch):
    monkeypatch.setattr(pools, "CLUSTER_TIMEOUT", 1)
    place = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.memory.target": False, "distributed.worker.memory.spill": False}),
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, memory_limit="1MB", **place) as local,
    ):
        until(lambda: not local.scheduler.running)
        workers = Workers(cluster=local.scheduler_address)
        assert "has paused all its workers" in refusal(lambda: list(workers.run(abs, iter([("a", -1)]))))
        local.scale(0)
        until(lambda: not local.scheduler.workers)
        assert "has no workers" in refusal(lambda: list(workers.run(abs, iter([("a", -1)]))))
