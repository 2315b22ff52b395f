"""The macro calendar's files -> announcements (6.2.2)."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from event_panel.core.errors import Fault, Faults
from event_panel.core.series import Array
from event_panel.recipe import Macro
from event_panel.sources.bundled import BUNDLED, Bundled, shared_timezone
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.formats import Piece, read_piece
from event_panel.sources.cells.numbers import Numbers, is_empty
from event_panel.sources.cells.table import Table
from event_panel.sources.files import read_each
from event_panel.sources.known_at import placed

KEY = ("macro",)


@dataclass(frozen=True)
class MacroTable:
    """Announcements in order of time, then event."""

    known_at: Array
    event: Array
    value: Array  # NaN where there is none
    source: Array
    covers_through: str | None  # the last day that all the calendars cover
    repeats: int = 0  # rows left out because another says the same
    replaced: int = 0  # bundled rows left out because the study's own file lists those months

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("known_at", "event", "value", "source")})


class _Row(NamedTuple):
    known_at: np.datetime64
    event: str
    value: float
    source: str
    file: Path
    line: int
    day: date  # as written


def read_macro(spec: Macro, folder: Path) -> MacroTable:
    """Every announcement of the bundled calendars and the study's own files, whenever the prices end."""
    faults = Faults()
    own: list[_Row] = []
    timezone = spec.timezone or shared_timezone(spec.calendar or ())
    if spec.path:
        with faults.gather():
            own += chain(*read_each(spec, folder, KEY, lambda table: _rows(table, timezone)))
    bundled = _bundled_rows(spec)
    faults.extend(_slips(own, {row.event for rows in bundled.values() for row in rows}, spec))
    used = [row for calendar, rows in bundled.items() for row in _not_replaced(rows, calendar, own, spec)]
    kept: dict[tuple[np.datetime64, str], _Row] = {}
    for row in used + own:
        first = kept.setdefault((row.known_at, row.event), row)
        if first is not row and not np.array_equal(first.value, row.value, equal_nan=True):
            other = f"line {first.line} of {first.file.name} gives {first.value:g} for the same time"
            faults.append(Fault(f"{row.event} has the value {row.value:g}, and {other}. Keep one", row.file, row.line))
    faults.refuse()
    ordered = [kept[key] for key in sorted(kept)]
    types = ("datetime64[us]", "object", "float", "object")
    known_at, event, value, source = (np.array([row[at] for row in ordered], kind) for at, kind in enumerate(types))
    covered = covers_through(spec)
    return MacroTable(
        known_at,
        event,
        value,
        source,
        covers_through=str(covered) if covered else None,
        repeats=len(used) + len(own) - len(kept),
        replaced=sum(map(len, bundled.values())) - len(used),
    )


def covers_through(spec: Macro) -> date | None:
    """The last day that all the calendars cover, if one is known. Only a file of one's own can move it later."""
    ends = [BUNDLED[name].covers_through for name in spec.calendar or ()]
    if spec.covers_through:
        ends = [spec.covers_through] if spec.path else [spec.covers_through, *ends]
    return min(ends, default=None)


def _rows(table: Table, timezone: str | None) -> list[_Row]:
    time, event, source = table.required("announced_at", "event", "source")
    stamps, names, sources = read_stamps(table, time), table.text(event).to_pylist(), table.text(source)
    table.flag(np.array([not name for name in names]), lambda row: "the event has no name. Give it one")
    table.flag(
        is_empty(sources),
        lambda row: f"{names[row] or 'the row'} has no source (6.2.2). Name the document that announced it",
    )
    valued = table.role("value")
    values = np.full(len(table), np.nan) if valued is None else Numbers(table).read(valued)
    instants = placed(table, stamps.without_false_times(timezone), timezone)
    table.faults.refuse()
    places = [table.file] * len(table), table.lines.tolist(), stamps.day.tolist()
    return list(map(_Row, instants, names, values.tolist(), sources.to_pylist(), *places))


def _bundled_rows(spec: Macro) -> dict[Bundled, list[_Row]]:
    """Each calendar's rows. An event that two of them have takes its calendar's name, as in `uk_rate_cut`."""
    calendars = [BUNDLED[name] for name in spec.calendar or ()]
    found = {each: _rows(read_piece(Piece(each.file), Macro(path="."), KEY), each.timezone) for each in calendars}
    holders = Counter(event for rows in found.values() for event in {row.event for row in rows})
    return {
        calendar: [
            row._replace(event=f"{calendar.name}_{row.event}") if holders[row.event] > 1 else row for row in rows
        ]
        for calendar, rows in found.items()
    }


def _not_replaced(rows: list[_Row], calendar: Bundled, own: list[_Row], spec: Macro) -> list[_Row]:
    """The bundled rows, less those of the months that the study's own file extended the calendar into."""
    if (ended := calendar.once_ended) is None:
        return rows
    names = {row.event for row in rows}
    listed = [row.day for row in own if row.event in names and ended < row.day <= calendar.covers_through]
    if not listed:
        return rows
    return [row for row in rows if not ended < row.day <= (spec.covers_through or max(listed))]


def _slips(own: list[_Row], bundled: Collection[str], spec: Macro) -> Iterator[Fault]:
    """A fault for each new name that most likely stands for a bundled event."""
    first_rows = {row.event: row for row in reversed(own)}
    # A file that extends a calendar and has none of its names must be calling its events something else.
    is_renamed = spec.covers_through is not None and not any(name in bundled for name in first_rows)
    for name, row in sorted(first_rows.items()):
        if name in bundled or name in spec.new_events:
            continue
        meant = [each for each in sorted(bundled) if _resembles(name, each)]
        if is_renamed and not meant:
            meant = [each for each in sorted(bundled) if _words(each)[0] in _words(name)[:1]]
        if meant:
            message = (
                f"{name!r} would be a new type of event, and looks like a slip for {' or '.join(meant)}. Use the "
                f"bundled names ({', '.join(sorted(bundled))}), or list it in macro.new_events if it is new"
            )
            yield Fault(message, row.file, row.line)


def _resembles(name: str, bundled: str) -> bool:
    """Whether all of the name's words are the bundled name's, give or take case, plurals and typing."""
    known = _words(bundled)
    # Short words such as qe and qt, or cpi and ppi, differ on purpose.
    found = [word in known or (len(word) > 3 and get_close_matches(word, known, cutoff=0.75)) for word in _words(name)]
    return all(found) or "".join(_words(name)) == "".join(known)


def _words(name: str) -> list[str]:
    return [word.removesuffix("s") for word in re.findall(r"[^\W_]+", name.casefold())]
