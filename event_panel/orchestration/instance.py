"""Dagster's own records: where they live, and closing the runs that a killed process left open."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import psutil
from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError

from event_panel.core.errors import Fault, Refusal
from event_panel.core.files import atomic
from event_panel.core.home import require_sqlite_folder

SETTINGS = Path(__file__).parent.parent / "data" / "dagster.yaml"
PROCESS_TAG = "event_panel/process"
OWN_RUN_TAG = "event_panel/launched_for"  # on the runs that this package launches, with the study's name
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the configuration of a run in this process
UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def dagster_home(home: Path) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or home / "dagster").expanduser()


@contextmanager
def open_instance(home: Path) -> Iterator[dg.DagsterInstance]:
    folder = dagster_home(home)
    try:
        if not (folder / SETTINGS.name).exists():
            require_sqlite_folder(folder)
            home.mkdir(parents=True, exist_ok=True)
            with FileLock(home / ".dagster.lock"):
                _create(folder)
        with dg.DagsterInstance.from_config(str(folder)) as instance:
            yield instance
    except (SQLAlchemyError, OSError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        remedy = "Make room or mend them, and run again. If they are damaged, move the folder away: no result is in it"
        raise Refusal(Fault(f"Dagster cannot keep its records: {cause}. {remedy}", folder)) from None


def _create(folder: Path) -> None:
    """Made aside and moved into place: half-made databases would be unusable for good."""
    if not folder.exists():
        with atomic(folder) as temporary:
            temporary.mkdir()
            (temporary / SETTINGS.name).write_bytes(SETTINGS.read_bytes())
            dg.DagsterInstance.from_config(str(temporary)).dispose()
    with atomic(folder / SETTINGS.name) as temporary:
        temporary.write_bytes(SETTINGS.read_bytes())


def process_tags() -> dict[str, str]:
    return {PROCESS_TAG: f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"}


def open_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *UNDER_WAY])))


def close_orphans(instance: dg.DagsterInstance, study: str) -> None:
    """A run names its process in its first step. One of the study's that never gets there was killed as it started."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=UNDER_WAY)):
        run = record.dagster_run
        if PROCESS_TAG in run.tags:
            is_orphan = _has_ended(*run.tags[PROCESS_TAG].rsplit(" ", 2))
        else:
            waited = time.time() - record.update_timestamp.timestamp()
            is_orphan = run.job_name == f"{study}_study" and waited > instance.run_monitoring_start_timeout_seconds
        if is_orphan:
            instance.report_run_failed(run, "Its process ended without a word. The next run goes on from its work.")


def _has_ended(host: str, pid: str, started: str) -> bool:
    if host != socket.gethostname():
        return False
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - int(started)) > 2
    return True
