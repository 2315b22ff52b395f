"""Dagster's own records: where they live, and closing the runs that a killed process left open."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil
from filelock import FileLock

from event_panel.errors import writing
from event_panel.store import atomic

SETTINGS = Path(__file__).parent.parent / "data" / "dagster.yaml"
PROCESS_TAG = "event_panel/process"


def dagster_home(home: Path) -> Path:
    """DAGSTER_HOME, or else a folder of the store, ready for use."""
    folder = Path(os.environ.get("DAGSTER_HOME") or home / "dagster").expanduser()
    if not (folder / SETTINGS.name).exists():
        with writing(folder):
            home.mkdir(parents=True, exist_ok=True)
            with FileLock(home / ".dagster.lock"):
                if not folder.exists():
                    # Made aside and moved into place: half-made databases would be unusable for good.
                    with atomic(folder) as temporary:
                        temporary.mkdir()
                        (temporary / SETTINGS.name).write_bytes(SETTINGS.read_bytes())
                        with dg.DagsterInstance.from_config(str(temporary)) as instance:
                            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
                (folder / SETTINGS.name).write_bytes(SETTINGS.read_bytes())
    return folder


def open_instance(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(dagster_home(home)))


def process_tags() -> dict[str, str]:
    return {PROCESS_TAG: f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"}


def open_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    status = dg.DagsterRunStatus
    statuses = [status.QUEUED, status.NOT_STARTED, status.STARTING, status.STARTED, status.CANCELING]
    return list(instance.get_runs(dg.RunsFilter(statuses=statuses)))


def close_orphans(instance: dg.DagsterInstance) -> None:
    for run in open_runs(instance):
        if PROCESS_TAG in run.tags and _has_ended(*run.tags[PROCESS_TAG].rsplit(" ", 2)):
            instance.report_run_failed(
                run, "Its process ended without a word. The next run goes on from its work."
            )


def _has_ended(host: str, pid: str, started: str) -> bool:
    if host != socket.gethostname():
        return False
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - int(started)) > 2
    return True
