"""Several rows for one asset and day: repeats, revisions in a later file, and contradictions."""

import re
from dataclasses import dataclass, field

import numpy as np

from event_panel.core.errors import Fault
from event_panel.core.series import Array
from event_panel.sources.cells.table import SHOWN
from event_panel.sources.quotes import Quotes


@dataclass
class Overlaps:
    """What one ticker's rows for a day that already has one came to."""

    repeats: int = 0
    revised: int = 0
    contradictions: int = 0
    faults: list[Fault] = field(default_factory=list)  # of the first few contradictions


def one_a_day(rows: Quotes, later_file_wins: bool) -> tuple[Quotes, Overlaps]:
    """One ticker's last row of each day, by date, and what the others were."""
    if (np.diff(rows.date.view(np.int64)) > 0).all():
        return rows, Overlaps()
    rows = rows.take(np.lexsort((_recency(rows), rows.date.view(np.int64))))
    again = np.flatnonzero(rows.date[1:] == rows.date[:-1]) + 1
    differs = {
        name: (values[again] != values[again - 1]) & ~(np.isnan(values[again]) & np.isnan(values[again - 1]))
        for name, values in rows.columns.items()
    }
    is_different = np.any([*differs.values()], axis=0)
    is_revised = is_different & (rows.file[again] != rows.file[again - 1]) & later_file_wins

    def fault(pair: int) -> Fault:
        at, names = again[pair], sorted(name for name, flags in differs.items() if flags[pair])
        this, other = (", ".join(f"{name} {rows.columns[name][row]:.10g}" for name in names) for row in (at, at - 1))
        place, remedy = f"line {rows.line[at - 1]}", "Keep one"
        if rows.file[at] != rows.file[at - 1]:
            place += f" of {rows.files[rows.file[at - 1]]}"
            remedy += ", or set prices.overlap: later_file to let the file with the later prices win"
        found = f"{rows.tickers[0]} has two different rows for {rows.date[at]}"
        return rows.fault(at, f"{found}: this one ({this}) and {place} ({other}). {remedy}")

    wrong = np.flatnonzero(is_different & ~is_revised)
    found = Overlaps(int((~is_different).sum()), int(is_revised.sum()), len(wrong), [*map(fault, wrong[:SHOWN])])
    return rows.take(np.delete(np.arange(len(rows)), again - 1)) if len(again) else rows, found


def _recency(rows: Quotes) -> Array:
    """The rank of each row's file: by its last day for this ticker, and then by name, with day9 before day10."""
    files, place = np.unique(rows.file, return_inverse=True)
    last = np.full(len(files), np.iinfo(np.int64).min)
    np.maximum.at(last, place, rows.date.view(np.int64))
    names = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(rows.files[at])) for at in files]
    return np.argsort(np.lexsort((np.array(names), last)))[place]
