"""A study's lock and ledger. Each lies beside the recipe with a copy in the home, so losing one resets nothing."""

import gzip
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import Fault
from event_panel.core.files import atomic, stamp
from event_panel.core.store import Store
from event_panel.governance.ledger import (
    Damaged,
    Entry,
    extended,
    lock_entries,
    locked_digest,
    read_ledger,
    since_last_amendment,
    write_ledger,
)
from event_panel.governance.lock import Lock
from event_panel.governance.locked_inputs import LockedInputs
from event_panel.governance.published import ResultSet

log = logging.getLogger("event_panel")


@dataclass(frozen=True)
class State:
    lock: Lock | None  # the one in force, if any copy of it is left
    entries: list[Entry]
    losses: list[str]  # what must be written again
    damage: list[Fault]


class Record:
    """Only the holder of the study's turn may write."""

    def __init__(self, recipe: Path, study: str, home: Path) -> None:
        self.study, self.home = study, home
        self.lock_file, self.ledger_file = recipe.with_suffix(".lock"), recipe.with_suffix(".ledger")
        self.folder = home / "studies" / f"{study}-{digest(str(recipe.resolve()))[:12]}"
        self._last: tuple[list[Any], State] | None = None

    def read(self) -> State:
        """The same object, for as long as the files stay the same."""
        files = (self.lock_file, self.ledger_file, *(self.folder / name for name in ("lock", "ledger", "inputs.json")))
        stamps = list(map(stamp, files))
        if self._last is None or self._last[0] != stamps:
            self._last = stamps, self._read()
        return self._last[1]

    def _read(self) -> State:
        damage: list[Fault] = []
        lock, in_lock, beside, kept = None, [], [], []
        try:
            beside = read_ledger(self.ledger_file)
        except Damaged as error:
            damage += error.faults
        try:
            lock, in_lock = Lock.read(self.lock_file) if self.lock_file.exists() else (None, [])
        except Damaged as error:
            damage += error.faults
        with suppress(Damaged):
            kept = read_ledger(self.folder / "ledger")
        entries = max((beside, kept, in_lock), key=len)
        if any(each != entries[: len(each)] for each in (beside, kept, in_lock)):
            damage.append(Fault("tells another history than the lock or the home's copy does", self.ledger_file))
        losses = [] if beside == entries else [self.ledger_file.name]
        if (wanted := locked_digest(entries)) and (lock is None or lock.digest != wanted):
            losses.append(self.lock_file.name)
            lock = None
            with suppress(OSError, Damaged):
                copy = Lock.read(self.folder / "lock")[0]
                lock = copy if copy.digest == wanted else None
        return State(lock, entries, losses, damage)

    def locked_inputs(self) -> LockedInputs:
        """A recipe that was moved with its ledger finds them under its old place."""
        first = self.read().entries[:1]
        if first and not (self.folder / "lock").exists():
            for other in sorted(self.folder.parent.glob(f"{self.study}-*"), key=os.path.getmtime, reverse=True):
                with suppress(Damaged):
                    if read_ledger(other / "ledger")[:1] == first:
                        return LockedInputs(other, Store(self.home))
        return LockedInputs(self.folder, Store(self.home))

    def result_sets(self, since_amendment: bool = False) -> list[ResultSet]:
        """What the study has published, the oldest first."""
        entries = self.read().entries
        locks = lock_entries(since_last_amendment(entries) if since_amendment else entries)
        sets = (ResultSet(self.home, self.study, lock) for lock in dict.fromkeys(each["lock"] for each in locks))
        return [found for found in sets if found.folder.exists()]

    def append(self, state: State, additions: Iterable[tuple[str, dict[str, Any]]], lock: Lock) -> None:
        """Add entries by kind and details, with `lock` in force after them. Lost copies are written again."""
        entries = self._recovered(state)
        for kind, details in additions:
            entries = extended(entries, kind, **details)
        if entries == state.entries and (self.folder / "lock").exists():
            return
        for file in {Path(fault.file) for fault in state.damage if fault.file and Path(fault.file).exists()}:
            file.replace(file.with_name(f"{file.name}.damaged-{file_digest(file)[:8]}"))
        # In an order that `read` can complete after a crash at any point.
        write_ledger(self.ledger_file, entries)
        if lock.digest != locked_digest(state.entries) or self.lock_file.name in state.losses:
            lock.write(self.lock_file, entries)
        lock.write(self.folder / "lock", entries)
        write_ledger(self.folder / "ledger", entries)

    def note(self, kind: str, details: Iterable[dict[str, Any]]) -> None:
        """Add an entry for each of these that the ledger does not hold since its last amendment."""
        entries = before = self.read().entries
        known = [entry for entry in since_last_amendment(entries) if entry["kind"] == kind]
        for each in details:
            if not any(each.items() <= entry.items() for entry in known):
                entries = extended(entries, kind, **each)
        if entries != before:
            write_ledger(self.ledger_file, entries)
            write_ledger(self.folder / "ledger", entries)

    def keep_list(self, lines: list[str]) -> str:
        """Keep a list that is too long for an entry. Returns its file's name, which holds its digest."""
        name = f"revisions/{digest(lines)[:32]}.txt.gz"
        with atomic(self.folder / name, durable=True) as temporary:
            temporary.write_bytes(gzip.compress("\n".join(lines).encode()))
        return name

    def is_ledger_lost(self, state: State) -> bool:
        """Whether both copies are gone or behind, so that only the lock's own entries are left."""
        return self.ledger_file.name in state.losses and not (self.folder / "ledger").exists()

    def _recovered(self, state: State) -> list[Entry]:
        if not state.losses:
            return state.entries
        gaps = self.is_ledger_lost(state)
        detail = f"{' and '.join(state.losses)}: missing or behind, and written again from another copy."
        if gaps:
            detail += " Scorings since the lock was written may be missing."
        log.warning(detail)
        return extended(state.entries, "recovery", detail=detail, may_have_gaps=gaps)
