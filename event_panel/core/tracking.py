"""Logging to MLflow: the only module that imports it, and only when its records may have to change."""

import json
import logging
import os
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.core.files import atomic, stamp
from event_panel.core.home import require_sqlite_folder
from event_panel.core.store import Store

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default MLflow retries an unreachable server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
# Without it MLflow's UI opens an experiment on its pages for language models.
MODEL_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


@dataclass(frozen=True)
class Run:
    """What one MLflow run holds."""

    name: str
    params: Mapping[str, Any]
    tags: Mapping[str, str]
    metrics: Mapping[str, Sequence[float]]  # one value a step
    files: Mapping[str, bytes] = field(default_factory=dict)
    seconds: float = 0


@dataclass(frozen=True)
class Logged:
    """What a study's experiment holds."""

    experiment_id: str
    run_ids: dict[str, str]  # by key
    database: str = ""  # the stamp of the local database when it held just these


def local_folder(home: Path) -> Path:
    return home / "mlflow"


def tracking_uri(home: Path) -> str:
    """MLFLOW_TRACKING_URI, or else a SQLite file under `home`."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{local_folder(home) / 'mlflow.db'}"


def ui_url() -> str:
    return os.environ.get("EVENT_PANEL_MLFLOW_URL", "http://127.0.0.1:5000").rstrip("/")


def open_client(home: Path) -> Any:
    """Return an MLflow client. A local database is created if it is missing, and updated if the home has moved."""
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    if "MLFLOW_TRACKING_URI" not in os.environ:
        require_sqlite_folder(home)
        # A pooled connection would outlive a home that is deleted or moved under a running notebook.
        os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        database = local_folder(home) / "mlflow.db"
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(database.with_suffix(".lock")):
            if not database.exists():
                # Made aside and moved into place: a half-made database would be unusable for good.
                with atomic(database) as temporary:
                    MlflowClient(f"sqlite:///{temporary}").search_experiments(max_results=1)
            _follow_move(database)
    return MlflowClient(tracking_uri(home))


def _follow_move(database: Path) -> None:
    """MLflow records absolute paths, and has no call that changes them. Point them at where the home is now."""
    artifacts = (database.parent / "artifacts").as_uri()
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        experiments = connection.execute("SELECT experiment_id, name, artifact_location FROM experiments").fetchall()
        for number, name, old in experiments:
            new = f"{artifacts}/{name}"
            if old != new and (number == 0 or old.endswith(f"/mlflow/artifacts/{name}")):
                moved = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
                connection.execute(moved, (new, number))
                moved = "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?"
                connection.execute(moved, (old, new, number))


class Tracker:
    """One study's experiment. Each run is logged once, under a key, however often it is offered."""

    def __init__(self, store: Store, study: str) -> None:
        self.store, self.study = store, study
        self.uri = tracking_uri(store.home)
        self._key, self._store_tag = digest(self.uri, study), digest(str(store.home))[:16]

    @cached_property
    def logged(self) -> Logged:
        """The runs that MLflow holds. It refuses if MLflow cannot be reached. The caller holds the study's mutex."""
        known = self.store.get(Logged, self._key)
        if known and known.database and known.database == self._database_stamp():
            return known
        with self._reaching():
            experiment_id = self._open_experiment()
            return self._note(Logged(experiment_id, self._finished_runs(experiment_id)))

    def log(self, runs: Mapping[str, Run]) -> None:
        """Add runs, given by key."""
        with self._reaching():
            for key, run in runs.items():
                self.logged.run_ids[key] = self._write(key, run)
        if runs:
            self._note(self.logged)

    def page(self, run_id: str) -> str:
        """The path of a run in MLflow's UI."""
        return f"/#/experiments/{self.logged.experiment_id}/runs/{run_id}"

    def runs_page(self) -> str:
        """The path of the study's list of runs."""
        with self._reaching():
            return f"/#/experiments/{self._open_experiment()}/runs?workflowType=machine_learning"

    def _note(self, logged: Logged) -> Logged:
        self.store.put(self._key, Logged(logged.experiment_id, logged.run_ids, self._database_stamp()))
        return logged

    def _database_stamp(self) -> str:
        found = "MLFLOW_TRACKING_URI" not in os.environ and stamp(local_folder(self.store.home) / "mlflow.db")
        return json.dumps(found) if found else ""

    @cached_property
    def _client(self) -> Any:
        return open_client(self.store.home)

    def _open_experiment(self) -> str:
        if (experiment := self._client.get_experiment_by_name(self.study)) is None:
            local = (local_folder(self.store.home) / "artifacts" / self.study).as_uri()
            location = None if self.uri.startswith("http") else local
            return str(self._client.create_experiment(self.study, location, MODEL_TRAINING))
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        for name in MODEL_TRAINING.keys() - experiment.tags.keys():
            self._client.set_experiment_tag(experiment.experiment_id, name, MODEL_TRAINING[name])
        return str(experiment.experiment_id)

    def _finished_runs(self, experiment_id: str) -> dict[str, str]:
        """Run ids by key. An open run of this store was left by a killed process, and is closed."""
        found: dict[str, str] = {}
        for run in self._runs(experiment_id):
            if run.info.status == "FINISHED" and "key" in run.data.tags:
                found[run.data.tags["key"]] = run.info.run_id
            elif run.info.status == "RUNNING" and run.data.tags.get("store") == self._store_tag:
                self._client.set_terminated(run.info.run_id, "KILLED")
        return found

    @cached_property
    def _deleted(self) -> dict[str, str]:
        from mlflow.entities import ViewType

        runs = self._runs(self.logged.experiment_id, "status = 'FINISHED'", ViewType.DELETED_ONLY)
        return {run.data.tags.get("key"): run.info.run_id for run in runs}

    def _runs(self, experiment_id: str, *conditions: Any) -> list[Any]:
        """MLflow gives them in pages."""
        runs = list(page := self._client.search_runs([experiment_id], *conditions))
        while page.token:
            runs += (page := self._client.search_runs([experiment_id], *conditions, page_token=page.token))
        return runs

    def _write(self, key: str, run: Run) -> str:
        """Returns the run's id. A deleted run is restored, since the `trials` table holds its id."""
        from mlflow.entities import Metric, Param

        if key in self._deleted:
            self._client.restore_run(self._deleted[key])
            return self._deleted[key]
        now = int(time.time() * 1000)
        tags = {**run.tags, "key": key, "store": self._store_tag}
        created = self._client.create_run(self.logged.experiment_id, now - int(run.seconds * 1000), tags, run.name)
        run_id = str(created.info.run_id)
        metrics = [
            Metric(name, value, now, step) for name, values in run.metrics.items() for step, value in enumerate(values)
        ]
        self._client.log_batch(run_id, metrics, [Param(name, str(value)) for name, value in run.params.items()])
        with TemporaryDirectory() as folder:
            for name, content in run.files.items():
                Path(folder, name).write_bytes(content)
            self._client.log_artifacts(run_id, folder)
        self._client.set_terminated(run_id)
        return run_id

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Refusal:
            raise
        except Exception as error:  # MLflow passes on the errors of requests, SQLAlchemy and the file system
            place = re.sub(r"//[^/@]*@", "//", self.uri)
            cause = re.sub(r"//[^/@]*@", "//", str(error).strip().partition("\n")[0])[:300]
            remedy = "Start or mend it (MLFLOW_TRACKING_URI chooses it)"
            if "MLFLOW_TRACKING_URI" not in os.environ:
                remedy = "Make room or, if it is damaged, move its folder away"
            raise Refusal(
                f"MLflow at {place} cannot be written to: {cause}. {remedy}, and run again: finished fits are kept, "
                "and are logged then"
            ) from None
