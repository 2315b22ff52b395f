"""Logging to MLflow: the only module that imports it, and only when there is something to log."""

import logging
import os
import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.core.store import Store, atomic, require_sqlite_folder

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default MLflow retries an unreachable server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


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
class Receipt:
    run_id: str
    experiment_id: str


def local_folder(home: Path) -> Path:
    return home / "mlflow"


def tracking_uri(home: Path) -> str:
    """MLFLOW_TRACKING_URI, or else a SQLite file under `home`."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{local_folder(home) / 'mlflow.db'}"


def open_client(home: Path) -> Any:
    """A client, for a local database that is ready for use."""
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    from filelock import FileLock
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    database = local_folder(home) / "mlflow.db"
    if "MLFLOW_TRACKING_URI" not in os.environ and not database.exists():
        require_sqlite_folder(home)
        # Made aside and moved into place: a half-made database would be unusable for good.
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(database.with_suffix(".lock")):
            if not database.exists():
                with atomic(database) as temporary:
                    _create_database(temporary)
                    with atomic(database.with_suffix(".id")) as identity:
                        identity.write_text(uuid.uuid4().hex)
    return MlflowClient(tracking_uri(home))


def _create_database(path: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(f"sqlite:///{path}", (path.parent / "artifacts").as_uri()).engine.dispose()


class Tracker:
    """One study's experiment. Each entry is logged once, under a key, however often it is offered."""

    def __init__(self, store: Store, study: str) -> None:
        self.store, self.study = store, study
        self.uri = tracking_uri(store.home)

    def receipt(self, key: str) -> Receipt | None:
        """Where the entry with this key is, if it has been logged."""
        return self.store.get(Receipt, self._receipt_key(key))

    def connect(self) -> None:
        """Fail now if MLflow cannot be reached. Also closes the runs that a killed process left open."""
        with self._reaching():
            _ = self._finished

    def log(self, key: str, entry: Run) -> Receipt:
        with self._reaching():
            run_id = self._finished.get(key) or self._write(key, entry)
        receipt = Receipt(run_id, self._experiment)
        self.store.put(self._receipt_key(key), receipt)
        return receipt

    def _receipt_key(self, key: str) -> str:
        database = local_folder(self.store.home) / "mlflow.db"
        if "MLFLOW_TRACKING_URI" in os.environ:
            return digest(self.uri, self.study, key)
        identity = database.with_suffix(".id")
        return digest(database.exists() and identity.exists() and identity.read_bytes(), self.study, key)

    @cached_property
    def _client(self) -> Any:
        return open_client(self.store.home)

    @cached_property
    def _experiment(self) -> str:
        if experiment := self._client.get_experiment_by_name(self.study):
            if experiment.lifecycle_stage == "deleted":
                self._client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        local = (local_folder(self.store.home) / "artifacts" / self.study).as_uri()
        return str(self._client.create_experiment(self.study, None if self.uri.startswith("http") else local))

    @cached_property
    def _finished(self) -> dict[str, str]:
        """Run ids by key. The caller holds the study's turn, so any open run of this store is an orphan."""
        found: dict[str, str] = {}
        token = None
        while True:
            page = self._client.search_runs([self._experiment], page_token=token)
            for run in page:
                if run.info.status == "FINISHED" and "key" in run.data.tags:
                    found[run.data.tags["key"]] = run.info.run_id
                elif run.info.status == "RUNNING" and run.data.tags.get("store") == self._store_tag:
                    self._client.set_terminated(run.info.run_id, "KILLED")
            if not (token := page.token):
                return found

    @property
    def _store_tag(self) -> str:
        return digest(str(self.store.home))[:16]

    def _write(self, key: str, entry: Run) -> str:
        from tempfile import TemporaryDirectory

        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        tags = {**entry.tags, "key": key, "store": self._store_tag}
        run = self._client.create_run(self._experiment, now - int(entry.seconds * 1000), tags, entry.name)
        run_id = str(run.info.run_id)
        metrics = [
            Metric(name, value, now, step)
            for name, values in entry.metrics.items()
            for step, value in enumerate(values)
        ]
        self._client.log_batch(run_id, metrics, [Param(name, str(value)) for name, value in entry.params.items()])
        with TemporaryDirectory() as folder:
            for name, content in entry.files.items():
                Path(folder, name).write_bytes(content)
            self._client.log_artifacts(run_id, folder)
        self._client.set_terminated(run_id)
        self._finished[key] = run_id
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
