"""`build` from an empty store, beside its peers on the same files."""

import json
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.measure import EVENT_PANEL, ROOT, best, table, timed
from benchmarks.panel import write_long, write_panel
from event_panel import Study

PEERS = Path(__file__).parent / "peers"
QLIB = [ROOT / ".venv-bench" / "bin" / "python", PEERS / "with_qlib.py"]


def build(folder):
    shutil.rmtree(folder / ".event_panel", ignore_errors=True)
    return timed(*EVENT_PANEL, "build", "study.yaml", folder=folder)


def _counts(folder):
    built, counts = Study(folder / "study.yaml", home=folder / ".event_panel").build(), Counter()
    for name, count in built.events.items():
        counts[name.partition(".")[0]] += count
    return {**counts, "up": built.labels["up"], "down": built.labels["down"]}


def _agreement(ours, run):
    """Qlib keeps single precision, so a few values on a threshold fall the other way."""
    theirs = json.loads(run.output.splitlines()[-1])
    gap = sum(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in ours | theirs)
    if gap > 1e-4 * sum(ours.values()):
        raise AssertionError(f"the peers disagree: {ours} against {theirs}")
    return f"{gap} of {sum(ours.values()):,}"


def dataset(scratch):
    clean, messy, long, qlib = (scratch / name for name in ("clean", "messy", "long", "qlib"))
    write_panel(clean, 500)
    write_panel(messy, 500, messy=True)
    write_long(long, clean)
    ours, saved, joined = (best(partial(build, folder)) for folder in (clean, messy, long))
    counts = _counts(clean)
    assert _counts(messy) == _counts(long) == counts
    floor = best(lambda: timed(sys.executable, PEERS / "floor.py", clean / "prices"))
    pandas = best(lambda: timed(sys.executable, PEERS / "plain_pandas.py", clean / "prices"), 2)
    conversion = timed(*QLIB, "convert", clean / "prices", qlib)
    converted = min((timed(*QLIB, "dataset", qlib, kernels) for kernels in (1, 2, 2)), key=lambda run: run.seconds)
    rows = [
        ("event_panel", ours.seconds, ""),
        ("event_panel, messy files", saved.seconds, "0"),
        ("event_panel, one long file", joined.seconds, "0"),
        ("Parsing alone (the floor)", floor.seconds, ""),
        ("pandas", pandas.seconds, _agreement(counts, pandas)),
        ("Qlib, once converted", converted.seconds, _agreement(counts, converted)),
        ("Qlib, with its conversion", converted.seconds + conversion.seconds, ""),
    ]
    shown = ([name, f"{seconds:.2f}", f"{seconds / ours.seconds:.2f}", gap] for name, seconds, gap in rows)
    table("Dataset: 500 assets x 5,000 days, 13 rules", ["", "Seconds", "Over ours", "Counts that differ"], shown)
    print(f"\n`build` takes {ours.seconds / floor.seconds:.1f} times the floor.", end=" ")
    print(f"The long file of {(long / 'prices.csv').stat().st_size / 1e9:.2f} GB needs {joined.total_gb:.2f} GB.")


def scaling(scratch):
    runs = {}
    for assets in (500, 5000):
        write_panel(scratch / str(assets), assets)
        runs[assets] = best(partial(build, scratch / str(assets)), 2)
    rows = (
        [f"{assets:,}", f"{run.seconds:.1f}", f"{run.seconds / runs[500].seconds:.1f}", f"{run.total_gb:.2f}"]
        for assets, run in runs.items()
    )
    table("Dataset by size", ["Assets", "Seconds", "Over 500", "GB"], rows)
