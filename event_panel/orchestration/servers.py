"""Starts the Dagster and MLflow UIs on loopback, and stops them and all their children."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from event_panel import tracking
from event_panel.errors import Fault, Refusal
from event_panel.orchestration.instance import close_orphans, dagster_home, open_instance
from event_panel.orchestration.location import recipe_files
from event_panel.orchestration.partitions import register_windows
from event_panel.study import Study

HOST = "127.0.0.1"
START_SECONDS, STOP_SECONDS = 300, 15
log = logging.getLogger("event_panel")


def serve(recipes: Sequence[Path], home: Path, port: int, mlflow_port: int) -> None:
    """Until Ctrl-C."""
    own_mlflow = not tracking.tracking_uri(home).startswith("http")
    for option, number in [("--port", port), *[("--mlflow-port", mlflow_port)] * own_mlflow]:
        _require_free(option, number)
    if missing := [path for path in recipes if not path.exists()]:
        raise Refusal(*(Fault("there is no such recipe. Check the path", path) for path in missing))
    listed = os.pathsep.join(map(str, recipes))
    if listed:
        os.environ["EVENT_PANEL_RECIPES"] = listed
    mlflow_url = f"http://{HOST}:{mlflow_port}" if own_mlflow else tracking.tracking_uri(home)
    _prepare(home)
    settings = {
        "EVENT_PANEL_HOME": str(home),
        "DAGSTER_HOME": str(dagster_home(home)),
        "EVENT_PANEL_MLFLOW_URL": mlflow_url,
    }
    environment = tracking.SETTINGS | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | os.environ | settings
    workspace = home / "workspace.yaml"
    workspace.write_text(
        "load_from: [{python_module: {module_name: event_panel.definitions, location_name: event_panel}}]\n"
    )
    servers = {"Dagster": (["dagster", "dev", "--workspace", str(workspace)], port, "/server_info")}
    if own_mlflow:
        tracking.open_client(home)
        command = [
            "mlflow",
            "server",
            "--backend-store-uri",
            tracking.tracking_uri(home),
            "--workers",
            "1",
            "--no-serve-artifacts",
        ]
        artifacts = ["--default-artifact-root", (tracking.local_folder(home) / "artifacts").as_uri()]
        servers["MLflow"] = ([*command, *artifacts], mlflow_port, "/health")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        running = {
            name: stack.enter_context(
                _process([*command, "--host", HOST, "--port", str(number)], environment, _log(home, name))
            )
            for name, (command, number, _) in servers.items()
        }
        deadline = time.monotonic() + START_SECONDS
        while not all(_answers(number, path) for _, number, path in servers.values()):
            _watch(running, home)
            if time.monotonic() > deadline:
                raise Refusal(
                    Fault(
                        f"the UIs did not start in {START_SECONDS} seconds. See the logs here", home / "logs"
                    )
                )
        print(f"Dagster: http://{HOST}:{port}\nMLflow:  {mlflow_url}\nCtrl-C stops both.", flush=True)
        while True:
            _watch(running, home)


def _prepare(home: Path) -> None:
    """Without registered windows the UI would offer nothing to launch."""
    with open_instance(home) as instance:
        close_orphans(instance)
        for path in recipe_files():
            try:
                register_windows(Study(path).pipeline, instance)
            except Refusal as refusal:
                log.warning(f"{refusal}\nThe other recipes are not affected.")


def _require_free(option: str, port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise Refusal(f"port {port} cannot be used ({error}). Choose another with {option}") from None


def _log(home: Path, name: str) -> Path:
    return home / "logs" / f"{name.lower()}.log"


def _answers(port: int, path: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _watch(running: dict[str, subprocess.Popen[bytes]], home: Path) -> None:
    time.sleep(0.3)
    for name, process in running.items():
        if process.poll() is not None:
            raise Refusal(
                Fault(f"{name} stopped with status {process.returncode}. This log says why", _log(home, name))
            )


@contextmanager
def _process(
    command: list[str], environment: dict[str, str], log_file: Path
) -> Iterator[subprocess.Popen[bytes]]:
    log_file.parent.mkdir(exist_ok=True)
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *command],
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        handlers = {each: signal.signal(each, signal.SIG_IGN) for each in (signal.SIGINT, signal.SIGTERM)}
        family = []
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        for member in psutil.wait_procs(family, 2)[1]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for each, handler in handlers.items():
            signal.signal(each, handler)
