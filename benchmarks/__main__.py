"""`python -m benchmarks [PART ...]` prints the tables of docs/performance.md."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import commands
from benchmarks.dataset import dataset, scaling
from benchmarks.effects import effects
from benchmarks.inputs import long_file, rules, stream
from benchmarks.kills import kills
from benchmarks.search import search
from benchmarks.studies import example, grid, large
from benchmarks.ui import ui

USUAL = dataset, scaling, long_file, stream, effects, example, large, commands, ui, kills
PARTS = {part.__name__: part for part in (*USUAL, rules, search, grid)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all but the last three)")
chosen = parser.parse_args().parts or [part.__name__ for part in USUAL]
if unknown := set(chosen) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
for name in chosen:
    with TemporaryDirectory() as scratch:
        PARTS[name](Path(scratch))
