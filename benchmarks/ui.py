"""From a click in the Dagster UI to the report, against `run`, each from an empty store."""

import io
import re
import time
from contextlib import redirect_stdout

from benchmarks.measure import EVENT_PANEL, table, timed
from event_panel import simulate
from event_panel_tests.browser import page_in_chromium
from event_panel_tests.processes import free_port, started, until

STUDY = "simulated_sequence_1"
WAYS = {
    "Launching the job": (f"jobs/{STUDY}_study/playground", ["Launch Run"]),
    "Materialize all": (f"asset-groups/{STUDY}/lineage", ["Materialize all", "Launch backfill"]),
}


def ui(scratch):
    seconds = {"`run`": timed(*EVENT_PANEL, "run", simulate("sequence", scratch / "run", 1), folder=scratch).seconds}
    with redirect_stdout(io.StringIO()):
        seconds |= {name: _click(scratch / str(at), *way) for at, (name, way) in enumerate(WAYS.items())}
    rows = ([name, f"{each:.0f}", f"{each / seconds['`run`']:.1f}"] for name, each in seconds.items())
    table("To the report, on a simulated study of 40 assets", ["", "Seconds", "Over `run`"], rows)


def _click(folder, path, buttons):
    recipe, port, log = simulate("sequence", folder, 1), free_port(), folder / "ui.log"
    command = [*EVENT_PANEL, "ui", recipe, "--port", port, "--mlflow-port", free_port()]
    with started(command, log, cwd=folder), page_in_chromium() as page:
        until(lambda: "Ctrl-C" in log.read_text())
        page.goto(f"http://127.0.0.1:{port}/locations/event_panel/{path}")
        for name in buttons:
            page.get_by_role("button", name=re.compile(name)).click()
        clicked = time.perf_counter()
        until(lambda: [*folder.glob(".event_panel/results/*/*/report/report.html")], 600)
        return time.perf_counter() - clicked
