"""A study's lock and ledger. Each lies beside the recipe with a copy in the store, so losing one resets nothing."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.store import Store, atomic
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.sequences import Events
from event_panel.governance.ledger import Damaged, Entry, extended, read_ledger, write_ledger
from event_panel.governance.lock import Lock, locked_digest
from event_panel.governance.settings import setting_changes
from event_panel.governance.snapshot import data_changes
from event_panel.recipe import Recipe

AMEND = "record the change with `event-panel lock {} --amend --reason TEXT`. Another study needs its own file"
SHOWN = 30
log = logging.getLogger("event_panel")


@dataclass(frozen=True)
class References:
    """The keys in the store behind the lock. By asset: the prices as read and as used, and its stages."""

    source: dict[str, str] = field(default_factory=dict)
    bars: dict[str, str] = field(default_factory=dict)
    events: dict[str, str] = field(default_factory=dict)  # with the macro calendar under ''
    others: list[str] = field(default_factory=list)
    placebos: list[str] = field(default_factory=list)
    version: int = 1


@dataclass(frozen=True)
class State:
    lock: Lock | None  # the one in force, if any copy of it is left
    entries: list[Entry]
    losses: list[str]  # what must be written again
    damage: list[Fault]


class Record:
    """Only the holder of the study's turn may write."""

    def __init__(self, recipe: Recipe, store: Store) -> None:
        self.recipe, self.store = recipe, store
        self.lock_file, self.ledger_file = (recipe.path.with_suffix(".lock"), recipe.path.with_suffix(".ledger"))
        self.copies = store.home / "studies" / f"{recipe.name}-{digest(str(recipe.path.resolve()))[:12]}"

    def read(self) -> State:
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
            kept = read_ledger(self.copies / "ledger")
        entries = max((beside, kept, in_lock), key=len)
        if any(each != entries[: len(each)] for each in (beside, kept, in_lock)):
            damage.append(Fault("tells another history than the lock or the store's copy does", self.ledger_file))
        losses = [self.ledger_file.name] * (beside != entries)
        if (wanted := locked_digest(entries)) and (lock is None or lock.digest != wanted):
            losses.append(self.lock_file.name)
            lock = None
            with suppress(OSError, Damaged):
                copy = Lock.read(self.copies / "lock")[0]
                lock = copy if copy.digest == wanted else None
        return State(lock, entries, losses, damage)

    def changes(self, state: State, now: Lock, dataset: Dataset, in_full: bool = False) -> list[Fault]:
        """All that keeps the study as it is now from standing under its lock."""
        if state.lock is None:
            if state.entries and locked_digest(state.entries) != now.digest:
                message = "is missing, and the ledger shows that the study was locked with other settings or data"
                return [*state.damage, Fault(message, self.lock_file)]
            return state.damage
        changed = list(setting_changes(state.lock.settings, now.settings))
        # Another rule or label changes every asset, and naming them all would hide the cause.
        moves_data = any(fault.key[0] in ("prices", "events", "label", "samples") for fault in changed)
        if in_full or not moves_data:
            changed += data_changes(state.lock.data, dataset, _OldEvents(self.store, self.references().events))
        return [*state.damage, *map(self.recipe.locate, changed)]

    def hold(self, now: Lock, dataset: Dataset, rescaled: list[str]) -> str:
        """Lock the study, or check it against its lock and freeze what is new. Returns what was done."""
        state = self.read()
        if changes := self.changes(state, now, dataset):
            raise self.refusal(changes)
        entries = self._recovered(state)
        if rescaled:
            entries = extended(entries, "rescaling", assets=rescaled)
        done = "lock" if not state.entries else "extension" if locked_digest(entries) != now.digest else "unchanged"
        if done != "unchanged":
            entries = extended(entries, done, **_identity(now))
        if entries != state.entries or not (self.copies / "lock").exists():
            self._write(entries, now, done != "unchanged" or self.lock_file.name in state.losses)
        return done

    def amend(self, now: Lock, dataset: Dataset, reason: str) -> list[Fault]:
        state = self.read()
        if not reason.strip():
            raise Refusal("an amendment needs a reason. Give --reason TEXT")
        if not state.entries and not state.damage:
            raise Refusal(
                Fault("is not locked yet, so there is nothing to amend. Lock it without --amend", self.recipe.path)
            )
        if not (changes := self.changes(state, now, dataset)):
            raise Refusal(Fault("agrees with its lock, so there is nothing to amend", self.recipe.path))
        for file in {Path(fault.file or "") for fault in state.damage if Path(fault.file or "").exists()}:
            file.replace(file.with_name(f"{file.name}.damaged-{file_digest(file)[:8]}"))
        entries = self._recovered(state)
        may_have_gaps = state.damage or any(entry.get("may_have_gaps") for entry in entries)
        seen = any(entry["kind"] == "scoring" for entry in entries) or (None if may_have_gaps else False)
        told = [
            str(Fault(each.message, None if each.key else each.file and Path(each.file).name, key=each.key))
            for each in changes
        ]
        told[SHOWN:] = [f"and {len(told) - SHOWN} more"] * (len(told) > SHOWN)
        details = {"reason": reason, "test_seen": seen, "changes": told}
        self._write(extended(entries, "amendment", **details, **_identity(now)), now, True)
        return changes

    def refusal(self, changes: list[Fault]) -> Refusal:
        more = [f"and {len(changes) - SHOWN:,} more, which `event-panel verify` lists"] * (len(changes) > SHOWN)
        remedy = f"the study is locked. Undo this, or {AMEND.format(self.recipe.path.name)}"
        return Refusal(*changes[:SHOWN], *more, Fault(remedy, self.lock_file))

    def note(self, kind: str, details: Iterable[dict[str, Any]]) -> None:
        """Add an entry for each of these that the ledger does not hold yet."""
        entries = before = self.read().entries
        for each in details:
            if not any(entry["kind"] == kind and each.items() <= entry.items() for entry in entries):
                entries = extended(entries, kind, **each)
        if entries != before:
            self._write(entries)

    def references(self) -> References:
        """A recipe that was moved with its ledger finds them under its old place."""
        if not self.copies.exists() and (first := self.read().entries[:1]):
            for other in sorted(self.copies.parent.glob(f"{self.recipe.name}-*"), key=os.path.getmtime, reverse=True):
                with suppress(Damaged):
                    if read_ledger(other / "ledger")[:1] == first:
                        return read_references(other) or References()
        return read_references(self.copies) or References()

    def refer(self, references: References) -> None:
        if references != self.references():
            with atomic(self.copies / "references.json") as temporary:
                temporary.write_text(json.dumps(asdict(references)))

    def _recovered(self, state: State) -> list[Entry]:
        if not state.losses:
            return state.entries
        gaps = self.ledger_file.name in state.losses and not (self.copies / "ledger").exists()
        detail = f"{' and '.join(state.losses)}: missing or behind, and written again from another copy."
        detail += " Scorings since the lock was written may be missing." * gaps
        log.warning(detail)
        return extended(state.entries, "recovery", detail=detail, may_have_gaps=gaps)

    def _write(self, entries: list[Entry], lock: Lock | None = None, beside_too: bool = False) -> None:
        """In an order that `read` can complete after a crash at any point."""
        write_ledger(self.ledger_file, entries)
        if lock and beside_too:
            lock.write(self.lock_file, entries)
        if lock:
            lock.write(self.copies / "lock", entries)
        write_ledger(self.copies / "ledger", entries)


def read_references(copies: Path) -> References | None:
    try:
        return References(**json.loads((copies / "references.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _identity(lock: Lock) -> dict[str, str]:
    return {"through": lock.data.through, "settings": digest(lock.settings), "lock": lock.digest}


class _OldEvents(Mapping[str, Events]):
    """The locked sequences that the store still holds, read only when one is needed."""

    def __init__(self, store: Store, keys: dict[str, str]) -> None:
        self._store, self._keys = store, keys

    def __getitem__(self, asset: str) -> Events:
        if (events := self._store.get(Events, self._keys[asset])) is None:
            raise KeyError(asset)
        return events

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
