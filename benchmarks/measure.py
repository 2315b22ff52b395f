"""Times whole processes, and watches their memory."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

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


def timed(*command, folder=None):
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        started, total, largest = time.perf_counter(), 0, 0
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=ENVIRONMENT, stdout=output, stderr=errors)
        waiting = threading.Thread(target=process.wait)
        waiting.start()
        while not waiting.join(0.5) and waiting.is_alive():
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
