"""Event sequences: their one order, the merge with its invariants (6.2.3), and the canonical hash."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from event_panel.core.series import Array, Calendar, Columnar
from event_panel.core.text import matching

SCOPES = ("asset", "macro")
INVARIANTS = {
    "time_order": "Time never runs backwards in a sequence.",
    "same_macro": "Every sequence holds the same macro events.",
    "no_retroactive": "No sequence holds an event that was not yet known when the data ends.",
}
_RECORD = np.dtype([("known_at", "<i8"), ("event", "<u8"), ("value", "<f4")])


@dataclass(frozen=True)
class Events(Columnar):
    """Events in canonical order: by time, then macro before asset, then name, then value."""

    names: tuple[str, ...]  # sorted
    code: Array  # int32 index into names
    known_at: Array
    value: Array  # float32; NaN where the event has none
    is_macro: Array

    def __len__(self) -> int:
        return len(self.code)

    @property
    def event(self) -> Array:
        """Each event's name."""
        return np.array(self.names, dtype=object)[self.code]

    def of_rule(self, rule: str) -> Self:
        """Return the events of one rule, in any of its states."""
        return self.take(np.array([name.partition(".")[0] == rule for name in self.names], bool)[self.code])

    def named(self, patterns: Iterable[str]) -> Self:
        """The events that a name, a rule's name or a pattern with `*` fits."""
        wanted = matching(patterns, self.names)
        return self.take(np.array([name in wanted for name in self.names], bool)[self.code])

    def through(self, instant: Any) -> Self:
        """The events known at or before an instant."""
        return self.take(slice(np.searchsorted(self.known_at, instant, side="right")))


def make_events(event: Iterable[str], known_at: Any, value: Any = None, *, macro: bool = False) -> Events:
    """Events from columns in any order. `known_at` is in UTC, without a zone."""
    names, code = np.unique(np.array(list(event), dtype=object), return_inverse=True)
    values = np.full(len(code), np.nan) if value is None else value
    return ordered_events(names.tolist(), code, known_at, values, np.full(len(code), macro))


def ordered_events(names: Sequence[str], code: Array, known_at: Any, value: Any, is_macro: Array) -> Events:
    """Put events in canonical order, with canonical values. `names` may be unsorted and may repeat."""
    unique = sorted(set(names))
    rank = {name: at for at, name in enumerate(unique)}
    code = np.array([rank[name] for name in names], dtype=np.int32)[code]
    known_at = np.asarray(known_at, dtype="datetime64[us]")
    value = rounded(np.asarray(value))
    order = np.lexsort((value, code, ~is_macro, known_at.view(np.int64)))
    return Events(tuple(unique), code, known_at, value, is_macro).take(order)


def rounded(value: Array) -> Array:
    """Ten decimals, then single precision, so that the last bits of float arithmetic do not count."""
    with np.errstate(over="ignore", invalid="ignore"):
        single = value if value.dtype == np.float32 else np.round(value.astype(float), 10).astype(np.float32)
    return np.where(np.isfinite(single), single + np.float32(0), np.float32("nan"))


def first_session(known_at: Array, calendar: Calendar) -> Array:
    """The number of the first session whose close sees each event. It is 0 for one from before the calendar."""
    return np.searchsorted(calendar.close.view(np.int64), known_at.view(np.int64), side="right")


def combine(first: Events, second: Events) -> Events:
    return ordered_events(
        first.names + second.names,
        np.concatenate([first.code, second.code + len(first.names)]),
        np.concatenate([first.known_at, second.known_at]),
        np.concatenate([first.value, second.value]),
        np.concatenate([first.is_macro, second.is_macro]),
    )


def broken_invariants(sequence: Events, macro: Events, last_known: np.datetime64) -> dict[str, str]:
    """The invariants of 6.2.3 that a sequence breaks, by name.

    That later data never creates an earlier event is also enforced across runs, by the lock.
    """
    broken = {}
    if np.isnat(sequence.known_at).any() or (sequence.known_at[1:] < sequence.known_at[:-1]).any():
        broken["time_order"] = "its times are missing or out of order"
    if canonical(sequence.take(sequence.is_macro)) != canonical(macro):
        broken["same_macro"] = "its macro events differ from the calendar that all assets share"
    if (sequence.known_at > last_known).any():
        broken["no_retroactive"] = f"it holds an event that was not known when the data ends, {last_known}"
    return broken


def canonical(events: Events) -> bytes:
    """The form that is hashed: 20 little-endian bytes an event.

    Microseconds since 1970 UTC (int64); the first 8 bytes of SHA-256 of `scope:name` in UTF-8; and the
    rounded value (float32, with 0x7FC00000 for none).
    """
    identity = np.array([[_identity(scope, name) for name in events.names] for scope in SCOPES], np.uint64)
    records = np.empty(len(events), _RECORD)
    records["known_at"] = events.known_at.view(np.int64)
    records["event"] = identity[events.is_macro.astype(np.intp), events.code]
    records["value"] = events.value
    return records.tobytes()


@cache
def _identity(scope: str, name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{scope}:{name}".encode()).digest()[:8], "little")


def sequence_hash(events: Events) -> str:
    return hashlib.sha256(canonical(events)).hexdigest()
