"""Times whole processes, and watches their memory."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

ROOT, RELEASE = Path(__file__).parents[1], "86b9ccb"
EVENT_PANEL = [sys.executable, "-m", "event_panel"]
# Installed packages have their bytecode, and no run may find another's store.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name != "PYTHONDONTWRITEBYTECODE" and not name.startswith(("EVENT_PANEL_", "MLFLOW_", "DAGSTER_"))
}


class Run(NamedTuple):
    seconds: float
    total_gb: float  # at the peak, all its processes together, with shared pages counted once
    largest_gb: float  # resident, in its largest process
    output: str


def release(scratch):
    """A folder with the source of 0.1.0, from the clone's history."""
    archive = subprocess.run(["git", "archive", RELEASE, "event_panel"], cwd=ROOT, check=True, capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(scratch / "release", filter="data")
    compileall.compile_dir(scratch / "release", quiet=1)
    return scratch / "release"


def timed(*command, folder=None, code=None, home=None, sampled_every=0.5):
    """`code` is a folder with another version of the package."""
    settings = {name: str(value) for name, value in (("PYTHONPATH", code), ("EVENT_PANEL_HOME", home)) if value}
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        started, total, largest = time.perf_counter(), 0, 0
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=ENVIRONMENT | settings, stdout=output, stderr=errors
        )
        waiting = threading.Thread(target=process.wait)
        waiting.start()
        while not waiting.join(sampled_every) and waiting.is_alive():
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                memory = [each.memory_full_info() for each in (root, *root.children(recursive=True))]
                total = max(total, sum(getattr(each, "pss", each.rss) for each in memory))
                largest = max(largest, *(each.rss for each in memory))
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{command} failed:\n{errors.read()[-3000:]}")
        return Run(seconds, total / 1e9, largest / 1e9, output.read())


def best(action, times=3):
    return min((action() for _ in range(times)), key=lambda run: run.seconds)


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
