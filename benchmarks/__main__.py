"""`python -m benchmarks [PART ...]` prints the tables of docs/performance.md."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.dataset import dataset, scaling
from benchmarks.effects import effects
from benchmarks.kills import kills
from benchmarks.search import search
from benchmarks.studies import commands, example, large
from benchmarks.training import training
from benchmarks.ui import ui

USUAL = {part.__name__: part for part in (dataset, scaling, training, effects, example, large, commands, ui, kills)}
PARTS = USUAL | {"search": search}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: {', '.join(USUAL)})")
chosen = parser.parse_args().parts or list(USUAL)
if unknown := set(chosen) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
for name in chosen:
    with TemporaryDirectory() as scratch:
        PARTS[name](Path(scratch))
