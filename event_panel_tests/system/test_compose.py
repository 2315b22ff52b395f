"""The compose file's own commands and settings, as local processes against a real Postgres."""

import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg2
import pytest
import yaml

from event_panel import Study
from event_panel_tests.processes import free_port, request, started, until
from event_panel_tests.support import ROOT, program
from event_panel_tests.system.common import assert_as_from_scratch, has_succeeded, launch, small

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PASSWORD = "made for: this/test"


def test_the_stack_is_closed_to_other_machines_and_checks_its_health():
    assert sorted(port for each in SERVICES.values() for port in each.get("ports", [])) == [
        "127.0.0.1:3000:3000",
        "127.0.0.1:5000:5000",
    ]
    assert all(each["healthcheck"]["test"] for each in SERVICES.values())
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")
    assert [name for name, each in SERVICES.items() if each.get("profiles") == ["dask"]] == ["scheduler", "worker"]
    assert (ROOT / "Dockerfile").read_text().splitlines()[-1] == "USER researcher"


@contextmanager
def postgres(port):
    """What the official image does with the service's settings."""
    programs, settings = Path(program("initdb")).resolve().parent, SERVICES["postgres"]["environment"]
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, "postgres")
        account = ["--username", settings["POSTGRES_USER"], "--pwfile", "password", "--auth", "scram-sha-256"]
        subprocess.run(
            [programs / "initdb", "data", "--no-sync", "--encoding", "UTF8", *account], cwd=folder, check=True, **owner
        )
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with started(command, Path("postgres.log").absolute(), cwd=folder, **owner):
            until(lambda: subprocess.run([programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0)
            connection = psycopg2.connect(
                host="127.0.0.1", port=port, user=settings["POSTGRES_USER"], password=PASSWORD, dbname="postgres"
            )
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {settings['POSTGRES_DB']}")
            connection.cursor().execute((ROOT / "deploy" / "init.sql").read_text())
            connection.close()
            yield


@pytest.mark.system
def test_the_stacks_commands_run_a_whole_study():
    ports = {fixed: free_port() for fixed in ("5432", "5000", "4000", "3000", "8786", "8787", "8788")}
    here = Path.cwd()

    def local(text):
        """Hosts become loopback, ports free ones, and volumes folders of the test."""
        text = re.sub(r"\$\{POSTGRES_PASSWORD.*\}", PASSWORD, text).replace(
            "${EVENT_PANEL_CLUSTER:-}", "tcp://scheduler:8786"
        )
        text = re.sub(r"\b(postgres|mlflow|scheduler|webserver)(?=:\d)|0\.0\.0\.0|(?<=host: )code", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda match: str(ports[match[0]]), text)
        return re.sub(r"(?<![\w/])/(state|recipes|artifacts|app)\b", lambda match: f"{here}{match[0]}", text)

    recipe = small("recipes")
    for name, folder in (("dagster.yaml", "state/dagster"), ("workspace.yaml", "app")):
        Path(folder).mkdir(parents=True)
        Path(folder, name).write_text(local((ROOT / "deploy" / name).read_text()))
    with postgres(ports["5432"]), ExitStack() as stack:
        for name in ("scheduler", "worker", "mlflow", "code", "webserver", "daemon"):
            service = SERVICES[name]
            settings = {key: local(value) for key, value in service.get("environment", {}).items()}
            process = stack.enter_context(started(shlex.split(local(service["command"])), f"{name}.log", settings))

            def is_healthy(process=process, service=service, settings=settings):
                assert process.poll() is None
                with started(map(local, service["healthcheck"]["test"][1:]), "check.log", settings) as check:
                    return check.wait(60) == 0

            until(is_healthy, pause=1)
        launch(ports["3000"], "study_study")
        until(lambda: has_succeeded(ports["3000"], "study_study"), pause=1)
        study = Study(recipe, home="state")
        run_id = study.trials.query("selected and arm == 'transformer'")["mlflow_run_id"].iloc[0]
        listed = json.loads(request(ports["5000"], f"/api/2.0/mlflow/artifacts/list?run_id={run_id}")[1])
        assert "network.pt" in [file["path"] for file in listed["files"]]
    assert not [*Path("state").rglob("*.db")]
    assert_as_from_scratch(study)
