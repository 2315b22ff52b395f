"""A study's lock and ledger. Each lies beside the recipe with a copy in the home, so losing one resets nothing."""

import gzip
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import Fault
from event_panel.core.files import atomic, stamp, write_durably
from event_panel.core.store import Store
from event_panel.lock import ledger
from event_panel.lock.format import Lock
from event_panel.lock.ledger import Damaged, Entry
from event_panel.lock.locked_inputs import LockedInputs
from event_panel.lock.published import Folder, published_folders

log = logging.getLogger("event_panel")


@dataclass(frozen=True)
class State:
    """What all the copies together say of a study."""

    entries: list[Entry]
    last_lock: Lock | None  # the newest of which a copy is left
    inputs: LockedInputs
    losses: list[str]  # the files beside the recipe that are missing or behind
    damage: list[Fault]
    pending: list[Entry]  # what the ledger has yet to be told: a loss, results that it lacks, or an exploration

    @property
    def lock(self) -> Lock | None:
        """The lock that the ledger says is in force, if a copy of it is left."""
        is_in_force = self.last_lock and self.last_lock.digest == ledger.locked_digest(self.entries)
        return self.last_lock if is_in_force else None

    @property
    def history(self) -> list[Entry]:
        return [*self.entries, *self.pending]


class Records:
    """Only the process that has the study to itself may write (`core.home.exclusive`)."""

    def __init__(self, recipe: Path, study: str, home: Path) -> None:
        self.recipe, self.study, self.home = recipe.resolve(), study, home
        self.lock_file, self.ledger_file = recipe.with_suffix(".lock"), recipe.with_suffix(".ledger")
        self._last: tuple[object, Path, State] | None = None

    @property
    def folder(self) -> Path:
        """The study's folder in the home, which holds the copies and the locked inputs."""
        return self._read_if_changed()[1]

    def read(self) -> State:
        """Return the same object for as long as the files stay the same."""
        return self._read_if_changed()[2]

    def stamps(self) -> list[object]:
        files = (self.lock_file, self.ledger_file, *(file for each in self._folders() for file in each.iterdir()))
        published = [each.path for each in published_folders(self.home, self.study)]
        return [[str(file), stamp(file)] for file in (*files, *published) if file.name != "cached.json"]

    def published(self, since_amendment: bool = False) -> list[Folder]:
        """Return what the study has published, the oldest first."""
        entries = ledger.since_last_amendment(self.read().entries) if since_amendment else self.read().entries
        locks = dict.fromkeys(each["lock"][:16] for each in ledger.lock_entries(entries))
        folders = published_folders(self.home, self.study)
        return [each for lock in locks for each in folders if each.lock == lock]

    def commit(self, additions: list[Entry], lock: Lock, inputs: LockedInputs | None) -> None:
        """Add entries to the ledger, with `lock` and `inputs` in force after them. Lost copies are written again.

        The lock and the inputs are first written aside. The ledger then puts them in force, so after a crash at any
        point `read` finds either the old state or the new one whole.
        """
        state, folder = self.read(), self._claimed_folder()
        new = [*state.pending, *additions]
        if not state.entries:  # a ledger begins with its lock, whose entry also says what was explored
            new = [*additions, *(each for each in state.pending if "explored" not in each)]
        entries = ledger.extended(state.entries, new)
        aside = folder / f"next-{entries[-1]['hash'][:16]}"
        is_complete = not new and (folder / "lock").exists() and not any(folder.glob("next-*"))
        if inputs:
            inputs.write(folder, aside.with_suffix(".inputs"))
        if not is_complete:
            lock.write(aside.with_suffix(".lock"), entries)
            for file in {Path(fault.file) for fault in state.damage if fault.file and Path(fault.file).exists()}:
                file.replace(file.with_name(f"{file.name}.damaged-{file_digest(file)[:8]}"))
            self._write_ledger(entries)
            if lock.digest != ledger.locked_digest(state.entries) or self.lock_file.name in state.losses:
                lock.write(self.lock_file, entries)
            aside.with_suffix(".lock").replace(folder / "lock")
        if inputs:
            inputs.put_in_force(folder, aside.with_suffix(".inputs"))
            for file in folder.glob("next-*"):  # left by a crash
                file.unlink()
        for each in new:
            if each["kind"] in ("recovery", "rescaling", "revision"):
                log.log(logging.WARNING if each["kind"] == "recovery" else logging.INFO, ledger.describe(each))
        if not state.entries:
            log.info(f"Locked the study in {self.lock_file}")

    def note(self, additions: Iterable[Entry]) -> None:
        """Add each entry that the ledger does not hold since its last amendment."""
        entries = self.read().entries
        known = ledger.since_last_amendment(entries)
        if new := [each for each in additions if not any(each.items() <= entry.items() for entry in known)]:
            self._write_ledger(ledger.extended(entries, new))

    def note_exploration(self, through: str) -> None:
        """Record that returns through a day are about to be read. Until there is a ledger, the home holds that."""
        state = self.read()
        if through <= ledger.explored_through(state.history):
            return
        if state.entries and not state.losses and not state.damage:
            self.note([{"kind": "exploration", "explored": through}])
        else:
            write_durably(self._claimed_folder() / "explored", through)

    def keep_list(self, lines: list[str]) -> str:
        """Keep a list that is too long for an entry. Returns its file's name, which holds its digest."""
        name = f"revisions/{digest(lines)[:32]}.txt.gz"
        with atomic(self._claimed_folder() / name, durable=True) as temporary:
            temporary.write_bytes(gzip.compress("\n".join(lines).encode()))
        return name

    def _write_ledger(self, entries: list[Entry]) -> None:
        for file in (self._claimed_folder() / "ledger", self.ledger_file):
            ledger.write(file, entries)

    def _claimed_folder(self) -> Path:
        folder = self.folder
        if _text(folder / "recipe") != str(self.recipe):
            write_durably(folder / "recipe", str(self.recipe))
        return folder

    def _folders(self) -> list[Path]:
        """Those of every recipe that has had this study's name, the last used first."""
        return sorted((self.home / "studies").glob(f"{self.study}-*"), key=os.path.getmtime, reverse=True)

    def _read_if_changed(self) -> tuple[object, Path, State]:
        stamps = self.stamps()
        if self._last is None or self._last[0] != stamps:
            self._last = stamps, *self._read()
        return self._last

    def _read(self) -> tuple[Path, State]:
        # Before the ledgers, which are always written first: a result is then never newer than what is read of them.
        published = published_folders(self.home, self.study)
        damage: list[Fault] = []
        beside, lock, in_lock = list[Entry](), None, list[Entry]()
        try:
            beside = ledger.read(self.ledger_file)
        except Damaged as error:
            damage += error.faults
        try:
            lock, in_lock = Lock.read(self.lock_file) if self.lock_file.exists() else (None, [])
        except Damaged as error:
            damage += error.faults
        copies = {folder: _intact_ledger(folder / "ledger") for folder in self._folders()}
        folder = self._own_folder(copies, (beside or in_lock)[:1])
        versions = beside, copies.get(folder, []), in_lock
        entries = max(versions, key=len)
        if any(each != entries[: len(each)] for each in versions):
            damage.append(Fault("tells another history than the lock or the home's copy does", self.ledger_file))

        losses = [] if beside == entries else [self.ledger_file.name]
        if entries and (lock is None or lock.digest != ledger.locked_digest(entries)):
            losses.append(self.lock_file.name)
            lock = _newest_lock(entries, [self.lock_file, folder / "lock", *folder.glob("next-*.lock")])
        pending = []
        if losses:
            pending.append(ledger.recovery(losses, may_have_gaps=beside != entries and not copies.get(folder)))
        other_studies = [each for each in copies.values() if each[:1] != entries[:1]]
        if unrecorded := [each for each in published if not any(map(each.is_in, [entries, *other_studies]))]:
            pending.append(ledger.found_results([each.name for each in unrecorded]))
        if (explored := _text(folder / "explored")) > ledger.explored_through(entries):
            pending.append({"kind": "exploration", "explored": explored})

        # A copy of a project starts from the locked inputs of the original.
        with_inputs = [each for each, copy in copies.items() if entries and copy[:1] == entries[:1]]
        source = folder if folder in with_inputs else next(iter(with_inputs), folder)
        return folder, State(
            entries, lock, LockedInputs.read(source, Store(self.home), entries), losses, damage, pending
        )

    def _own_folder(self, copies: dict[Path, list[Entry]], first: list[Entry]) -> Path:
        """Return the folder of this recipe, or else the one that it had before it was renamed or moved, or a new one.

        `copies` has each folder's ledger, and `first` the first entry of the ledger beside the recipe, if there is one.
        """
        by_path = self.home / "studies" / f"{self.study}-{digest(str(self.recipe))[:12]}"
        owners = {folder: _text(folder / "recipe") for folder in copies}
        for folder, owner in owners.items():
            if owner == str(self.recipe) or (not owner and folder == by_path):
                return folder
        neighbours = [_intact_ledger(file)[:1] for file in self.recipe.parent.glob("*.ledger")]
        for folder, owner in owners.items():
            if owner:
                was_this = Path(owner).parent == self.recipe.parent or not Path(owner).exists()
            else:  # formats 1 and 2 do not say whose folder it is
                was_this = bool(copies[folder]) and copies[folder][:1] in neighbours
            if was_this and first in ([], copies[folder][:1]):
                return folder
        return by_path.with_name(f"{by_path.name}-{len(copies)}") if by_path in copies else by_path


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.exists() else ""


def _intact_ledger(file: Path) -> list[Entry]:
    with suppress(Damaged):
        return ledger.read(file)
    return []


def _newest_lock(entries: list[Entry], files: list[Path]) -> Lock | None:
    copies = {}
    for file in files:
        with suppress(OSError, Damaged):
            lock = Lock.read(file)[0]
            copies[lock.digest] = lock
    return next((copies[each["lock"]] for each in ledger.lock_entries(entries)[::-1] if each["lock"] in copies), None)
