"""Real processes on loopback, none of which outlives its test."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

EVENT_PANEL = [sys.executable, "-m", "event_panel"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=180, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def family(process):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_alive(process)]


@contextmanager
def started(command, log, env=None, **options):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with Path(log).open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=os.environ | {"PATH": path} | (env or {}),
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        for member in family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.kill()
        process.wait()
        print(f"--- {log}\n{Path(log).read_text(errors='replace')[-3000:]}")


def request(port, path, body=None, **headers):
    """The status and content, or (None, None) while nothing listens."""
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(
            "POST" if body else "GET", path, body and json.dumps(body), {"Content-Type": "application/json", **headers}
        )
        response = connection.getresponse()
        return response.status, response.read()
    except OSError:
        return None, None
    finally:
        connection.close()


def graphql(port, query):
    return json.loads(request(port, "/graphql", {"query": query})[1])["data"]
