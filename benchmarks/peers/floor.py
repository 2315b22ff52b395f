"""The floor: parse the CSV files with pyarrow on one thread, and do nothing else."""

import sys
from pathlib import Path

import pyarrow.csv

for file in sorted(Path(sys.argv[1]).glob("*.csv")):
    pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(use_threads=False))
