"""Starts the Dagster and MLflow UIs on loopback, and stops them and all their children."""

import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from event_panel.core import tracking
from event_panel.core.errors import Fault, Refusal
from event_panel.core.store import Store
from event_panel.orchestration.instance import close_orphans, dagster_home, open_instance
from event_panel.orchestration.loaded import load_studies
from event_panel.orchestration.location import recipe_files
from event_panel.orchestration.status import refresh

HOST = "127.0.0.1"
STOP_SECONDS = 3  # after which it is killed, which loses no finished work
log = logging.getLogger("event_panel")


class Server(NamedTuple):
    command: list[str]
    is_ready: Callable[[], bool]


def serve(recipes: Sequence[Path], home: Path, port: int, mlflow_port: int) -> None:
    """Until Ctrl-C."""
    uri = tracking.tracking_uri(home)
    own_mlflow = not uri.startswith("http")
    for option, number in [("--port", port), *[("--mlflow-port", mlflow_port)] * own_mlflow]:
        _require_free(option, number)
    if missing := [path for path in recipes if not path.exists()]:
        raise Refusal(*(Fault("there is no such recipe. Check the path", path) for path in missing))
    if recipes:
        os.environ["EVENT_PANEL_RECIPES"] = os.pathsep.join(map(str, recipes))
    if own_mlflow or "EVENT_PANEL_MLFLOW_URL" not in os.environ:
        os.environ["EVENT_PANEL_MLFLOW_URL"] = f"http://{HOST}:{mlflow_port}" if own_mlflow else uri
    os.environ["EVENT_PANEL_HOME"] = str(home)
    studies, runs_page = _prepare(home)
    environment = tracking.SETTINGS | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | dict(os.environ)
    environment |= {"DAGSTER_HOME": str(dagster_home(home)), "EVENT_PANEL_DAGSTER_URL": f"http://{HOST}:{port}"}
    running: dict[str, subprocess.Popen[bytes]] = {}
    with suppress(KeyboardInterrupt), TemporaryDirectory() as scratch, ExitStack() as stack:
        code, *others = _dagster(Path(scratch), port).items()
        for group in ([code, *[("mlflow", _mlflow(home, mlflow_port))] * own_mlflow], others):
            for name, server in group:
                running[name] = stack.enter_context(_process(server.command, environment, _log(home, name)))
            while not all(server.is_ready() for _, server in group):
                _watch(running, home)
        print(f"Dagster: http://{HOST}:{port}\nMLflow:  {runs_page}\nCtrl-C stops both.", flush=True)
        while True:
            _watch(running, home)
    with open_instance(home) as instance:
        for name in studies:
            close_orphans(instance, name)


def _dagster(scratch: Path, port: int) -> dict[str, Server]:
    """The code server comes first, since the other two read from it."""
    address, workspace = scratch / "code", scratch / "workspace.yaml"
    workspace.write_text(
        json.dumps({"load_from": [{"grpc_server": {"socket": str(address), "location_name": "event_panel"}}]})
    )
    code = [
        _script("dagster"),
        "code-server",
        "start",
        "--socket",
        str(address),
        "--module-name",
        "event_panel.definitions",
    ]
    web = [_script("dagster-webserver"), "--workspace", str(workspace), "--host", HOST, "--port", str(port)]
    return {
        "code": Server(code, address.exists),
        "webserver": Server(web, partial(_answers, port, "/server_info")),
        "daemon": Server([_script("dagster-daemon"), "run", "--workspace", str(workspace)], lambda: True),
    }


def _mlflow(home: Path, port: int) -> Server:
    command = [
        _script("mlflow"),
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
        "--no-serve-artifacts",
    ]
    command += ["--backend-store-uri", tracking.tracking_uri(home)]
    command += ["--default-artifact-root", (tracking.local_folder(home) / "artifacts").as_uri()]
    return Server(command, partial(_answers, port, "/health"))


def _script(name: str) -> str:
    """A library's command, from the environment that this package is in."""
    return shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])) or name


def _prepare(home: Path) -> tuple[list[str], str]:
    """Bring the graph up to date before it is seen. Returns the studies, and the first one's page in MLflow."""
    studies = load_studies(recipe_files())
    with open_instance(home) as instance:
        for study in studies:
            close_orphans(instance, study.outline.name)
            if news := refresh(study, instance):
                log.warning(f"{study.outline.name}: {news}")
    names = [study.outline.name for study in studies]
    return names, tracking.ui_url() + tracking.Tracker(Store(home), names[0]).runs_page()


def _require_free(option: str, port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise Refusal(f"port {port} cannot be used ({error}). Choose another with {option}") from None


def _log(home: Path, name: str) -> Path:
    return home / "logs" / f"{name}.log"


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
def _process(command: list[str], environment: dict[str, str], log_file: Path) -> Iterator[subprocess.Popen[bytes]]:
    log_file.parent.mkdir(exist_ok=True)
    with log_file.open("wb") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        handlers = {each: signal.signal(each, signal.SIG_IGN) for each in (signal.SIGINT, signal.SIGTERM)}
        family = []
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        for member in psutil.wait_procs(family, 1)[1]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for each, handler in handlers.items():
            signal.signal(each, handler)
