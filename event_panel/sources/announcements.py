"""The macro calendar's files -> announcements (6.2.2)."""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from event_panel.core.errors import Fault, Faults
from event_panel.core.series import Array
from event_panel.recipe import Macro
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.formats import read_table
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.files import US_CALENDAR, required
from event_panel.sources.known_at import zone

US = Macro(calendar="us", timezone="America/New_York", covers_through=date(2025, 12, 31))


@dataclass(frozen=True)
class MacroTable:
    """Announcements in order of time, then event."""

    known_at: Array
    event: Array
    value: Array  # NaN where there is none
    source: Array
    covers_through: str | None
    repeats: int = 0  # rows left out because another says the same

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("known_at", "event", "value", "source")})


class _Row(NamedTuple):
    known_at: np.datetime64
    event: str
    value: float
    source: str
    file: Path
    line: int


def read_macro(spec: Macro, folder: Path, last_day: np.datetime64) -> MacroTable:
    faults = Faults()
    rows = _rows(US_CALENDAR, US) if spec.calendar else []
    with faults.gather():
        for file in required(spec.path, folder, ("macro",)) if spec.path else ():
            with faults.gather():
                rows += _rows(file, spec)
    kept: dict[tuple[np.datetime64, str], _Row] = {}
    for row in rows:
        first = kept.setdefault((row.known_at, row.event), row)
        if not np.array_equal(first.value, row.value, equal_nan=True):
            other = f"line {first.line} of {first.file.name} gives {first.value:g} for the same time"
            faults.append(Fault(f"{row.event} has the value {row.value:g}, and {other}. Keep one", row.file, row.line))
    covered = _coverage(spec, last_day, faults)
    faults.refuse()
    ordered = [kept[key] for key in sorted(kept)]
    types = ("datetime64[us]", "object", "float", "object")
    known_at, event, value, source = (np.array([row[at] for row in ordered], kind) for at, kind in enumerate(types))
    return MacroTable(known_at, event, value, source, str(covered) if covered else None, len(rows) - len(kept))


def _rows(file: Path, spec: Macro) -> list[_Row]:
    table = read_table(file, spec, ("macro",))
    time, event, source = table.required("announced_at", "event", "source")
    stamps, names, sources = read_stamps(table, time), table.text(event).to_pylist(), table.text(source)
    table.flag(np.array([not name for name in names]), lambda row: "the event has no name. Give it one")
    table.flag(
        is_empty(sources),
        lambda row: f"{names[row] or 'the row'} has no source (6.2.2). Name the document that announced it",
    )
    valued = table.role("value")
    values = np.full(len(table), np.nan) if valued is None else Numbers(table).read(valued)
    instants = stamps.instants(zone(table, stamps, spec.timezone))
    table.faults.refuse()
    columns = zip(instants, names, values.tolist(), sources.to_pylist(), table.lines.tolist(), strict=True)
    return [_Row(when, name, value, cited, file, line) for when, name, value, cited, line in columns]


def _coverage(spec: Macro, last_day: np.datetime64, faults: Faults) -> date | None:
    """Past its end a calendar would say that nothing happened, which is not known."""
    covered = spec.covers_through or (US.covers_through if spec.calendar else None)
    if spec.calendar and not spec.path and covered and US.covers_through:
        covered = min(covered, US.covers_through)
    if covered and last_day > np.datetime64(covered):
        message = (
            f"the calendar covers announcements through {covered}, and the prices run to {last_day}. Put the later "
            "ones in a file of your own (announced_at, event, source, value) and give macro its path, timezone and "
            f"covers_through: {last_day}. Or set prices.end: {covered}"
        )
        faults.append(Fault(message, key=("macro",)))
    return covered
