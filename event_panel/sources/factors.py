"""Files of daily factor returns, as Kenneth French's library gives them -> one table of fractions."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array, Columnar
from event_panel.recipe import Factors
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.formats import TEXT, Piece, read_piece, refusing_damage
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.files import required

KEY = ("factors",)
RISK_FREE = "RF"
MISSING = (-99.99, -999)  # the library's marks for a missing value
USUAL_DEVIATION = (0.0005, 0.1)  # of the most volatile factor's daily returns


@dataclass(frozen=True)
class FactorTable(Columnar):
    """The days on which every factor and RISK_FREE has a return, rising."""

    date: Array
    columns: dict[str, Array]

    @property
    def names(self) -> list[str]:
        return [name for name in self.columns if name != RISK_FREE]

    def between(self, first: np.datetime64 | str, last: np.datetime64 | str) -> "FactorTable":
        return self.take((self.date >= np.datetime64(first)) & (self.date <= np.datetime64(last)))


def read_factors(spec: Factors, folder: Path) -> FactorTable:
    files = {file: _read(file, spec) for pattern in spec.path for file in required(pattern, folder, KEY)}
    days = reduce(np.intersect1d, (each.date for each in files.values()))
    columns: dict[str, Array] = {}
    for file, table in files.items():
        for name, values in table.take(np.searchsorted(table.date, days)).columns.items():
            if not np.array_equal(columns.setdefault(name, values), values):
                raise Refusal(Fault(f"has a column {name} that differs from an earlier file's. Use one of them", file))
    if not len(days) or RISK_FREE not in columns or len(columns) < 2:
        found = f"the files have the columns {', '.join(columns)}, on {len(days):,} common days"
        raise Refusal(Fault(f"{found}. Give daily returns of {RISK_FREE} and of at least one factor", key=KEY))
    deviation = max(values.std() for values in columns.values())
    if not USUAL_DEVIATION[0] < deviation < USUAL_DEVIATION[1]:
        other = "fraction" if spec.returns == "percent" else "percent"
        message = f"read as {spec.returns}, they move by {deviation:.3%} a day at most. Set factors.returns: {other}"
        raise Refusal(Fault(message, key=KEY))
    return FactorTable(days, dict(sorted(columns.items())))


def _read(file: Path, spec: Factors) -> FactorTable:
    """The first column holds the dates, and each of the others a factor."""
    table = read_piece(_without_notes(file), spec, KEY)
    if len(table) and len(table.text(0)[0].as_py()) == len("192607") and not spec.date_format:
        raise table.refusal("holds monthly returns. Download the file with `daily` in its name")
    days, numbers = read_stamps(table, 0).day, Numbers(table)
    values = np.array([numbers.read(at) for at in range(1, len(table.names))]).reshape(-1, len(table))
    dates, first_rows = np.unique(days, return_index=True)
    table.flag(~np.isin(np.arange(len(days)), first_rows), lambda row: f"{days[row]} is given twice. Keep one row")
    table.faults.refuse()
    names = [RISK_FREE if name.upper() == RISK_FREE else name for name in table.names[1:]]
    if len(set(names)) < len(names):
        raise table.refusal("two columns have the same name. Rename or remove one")
    if len(dates) > 1 and np.median(np.diff(dates)) > np.timedelta64(3, "D"):
        raise table.refusal("does not hold daily returns. Download the file with `daily` in its name")
    rows = first_rows[~(np.isnan(values) | np.isin(values, MISSING)).any(axis=0)[first_rows]]
    scale = 100 if spec.returns == "percent" else 1
    return FactorTable(days[rows], dict(zip(names, values[:, rows] / scale, strict=True)))


def _without_notes(file: Path) -> Piece:
    """The header and the rows of a text file, without the description above them and the copyright below."""
    with refusing_damage(file):
        lines = file.read_bytes().splitlines(keepends=True) if file.name.lower().endswith(TEXT) else []
    rows = [at for at, line in enumerate(lines) if line.lstrip(b' "')[:4].isdigit() and b"," in line]
    if not rows or not rows[0]:
        return Piece(file)
    start, stop = (sum(map(len, lines[:at])) for at in (rows[0], rows[-1] + 1))
    header = lines[rows[0] - 1]
    return Piece(file, file, range(start, stop), b"date" + header if header[:1] == b"," else header, rows[0] - 1)
