"""Files of daily factor returns, as Kenneth French's library gives them -> one table of fractions."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array, Columnar
from event_panel.recipe import Factors
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.cells.table import Table
from event_panel.sources.files import read_each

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
    files = dict(read_each(spec, folder, KEY, lambda table: (table.file, _read(table, spec))))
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


def _read(table: Table, spec: Factors) -> FactorTable:
    """The dates are in the first column unless a header says otherwise. Each other column is a factor."""
    dated = table.role("date") or 0
    factors = [
        at for at, name in enumerate(table.names) if at != dated and (name or not is_empty(table.text(at)).all())
    ]
    if not factors or not len(table):
        raise table.refusal("has no returns. Download it again")
    if len(table.text(dated)[0].as_py()) == len("192607") and not spec.date_format:
        raise table.refusal("holds monthly returns. Download the file with `daily` in its name")
    days, numbers = read_stamps(table, dated).day, Numbers(table)
    values = np.array(list(map(numbers.read, factors)))
    table.faults.refuse()
    dates, first_rows = np.unique(days, return_index=True)
    table.flag(~np.isin(np.arange(len(days)), first_rows), lambda row: f"{days[row]} is given twice. Keep one row")
    table.faults.refuse()
    names = [RISK_FREE if table.names[at].upper() == RISK_FREE else table.names[at] for at in factors]
    if len(set(names)) < len(names):
        raise table.refusal("two columns have the same name. Rename or remove one")
    if len(dates) > 1 and np.median(np.diff(dates)) > np.timedelta64(3, "D"):
        raise table.refusal("does not hold daily returns. Download the file with `daily` in its name")
    rows = first_rows[~(np.isnan(values) | np.isin(values, MISSING)).any(axis=0)[first_rows]]
    scale = 100 if spec.returns == "percent" else 1
    return FactorTable(days[rows], dict(zip(names, values[:, rows] / scale, strict=True)))
