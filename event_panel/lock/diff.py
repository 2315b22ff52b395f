"""The one comparison of a study with its lock, and the ledger's entries that take in new data or an amendment."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.home import command
from event_panel.core.method import METHOD
from event_panel.core.provenance import dataset_code
from event_panel.core.text import first_few
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.input_files import files_digest, used_attributes
from event_panel.inference.looks import LookPlan, looks_due, plan_looks
from event_panel.lock import ledger
from event_panel.lock.format import FORMAT, Lock
from event_panel.lock.hashes import are_alike, data_changes, digest_through, take_hashes
from event_panel.lock.ledger import SHOWN, Entry
from event_panel.lock.reconcile import Reconciled
from event_panel.lock.records import State
from event_panel.lock.settings import frozen_settings, setting_changes
from event_panel.lock.upgrades import files_are_as_locked, is_as_locked, only_answers_a_refusal
from event_panel.recipe import Recipe
from event_panel.recipe.analysis import BUILT_IN_CLAIMS
from event_panel.recipe.defaults import Defaults, present_defaults


@dataclass(frozen=True)
class Changes:
    edits: list[Fault]  # to the recipe, the data or the records
    upgrades: list[Fault]  # that a later release has made to the method or to fingerprints
    reparsed: list[Fault]  # in data whose files are unchanged, and which a later release reads differently

    @property
    def all(self) -> list[Fault]:
        return [*self.edits, *self.upgrades, *self.reparsed]


class LockDiff:
    """The recipe and the dataset, set against the records as they were before this run. It writes nothing."""

    def __init__(self, recipe: Recipe, dataset: Dataset, reconciled: Reconciled, state: State) -> None:
        self.recipe, self.dataset, self.reconciled, self.state = recipe, dataset, reconciled, state
        self.settings = frozen_settings(recipe, dataset.inputs)
        self.attributes = used_attributes(recipe, dataset.inputs.rules)

    @cached_property
    def proposed(self) -> Lock:
        """The study as it is now, in the form that a lock would give it."""
        last = self.state.last_lock
        return Lock(
            self.settings,
            take_hashes(self.dataset, self.attributes),
            METHOD,
            ledger.count_amendments(self.state.entries),
            present_defaults(self.recipe) | (last.meanings if last else {}),
            self.reconciled.late_rows,
            FORMAT,
            next((each["looks"] for each in reversed(self.state.entries) if "looks" in each), self._looks_from_now),
        )

    @property
    def in_force(self) -> Lock:
        """The lock under which work is done now, once the runner has committed it."""
        return self.proposed if self.has_new_data or self.state.lock is None else self.state.lock

    @cached_property
    def changes(self) -> Changes:
        """All that keeps the study from going on under its lock."""
        return self.compare(in_full=False)

    @cached_property
    def has_new_data(self) -> bool:
        lock = self.state.lock
        if lock is None:
            return self.proposed.digest != ledger.locked_digest(self.state.entries)
        if (self.changes.upgrades or self.changes.reparsed) and (
            files_are_as_locked(self.recipe, self.state.entries) or self._answers_a_refusal
        ):
            return False
        return not are_alike(lock.data, self.proposed.data) or lock.late_rows != self.proposed.late_rows

    def compare(self, in_full: bool) -> Changes:
        """Another rule or label changes every asset. Naming them all would hide the cause, unless `in_full`."""
        state, lock = self.state, self.state.lock
        if lock is None and ledger.locked_digest(state.entries) in (None, self.proposed.digest):
            return Changes(state.damage, [], [])
        if (lock := lock or self._lock_before_unused_extension()) is None:
            return Changes(state.damage + self._changes_without_a_lock(), [], [])
        edits, upgrades, reparsed = list[Fault](), list[Fault](), list[Fault]()
        if lock.method != METHOD:
            upgrades.append(Fault(f"the method was version {lock.method}, and is version {METHOD} in this release"))
        for fault in self._setting_changes(lock, self.proposed.defaults):
            if self._is_another_fingerprint(fault, lock):
                upgrades.append(Fault("registered code has another kind of fingerprint in this release", key=fault.key))
            else:
                (reparsed if fault.key[0] == "prices" and self._answers_a_refusal else edits).append(fault)
        if in_full or not any(fault.key[0] in ("prices", "events", "label", "samples") for fault in edits):
            events, cells = state.inputs.events, self.reconciled.changed_prices
            data = [*data_changes(lock.data, self.proposed.data, self.dataset, events, cells)]
            data += self.reconciled.changed_streams
            has_same_code = not any(fault.key for fault in upgrades)
            is_same_study = data and not edits and has_same_code and self._is_of_another_release
            if is_same_study and (is_as_locked(self.recipe, state.entries) or self._answers_a_refusal):
                reparsed += data
            else:
                edits += data
        edits, upgrades, reparsed = ([*map(self.recipe.locate, each)] for each in (edits, upgrades, reparsed))
        return Changes(state.damage + edits, upgrades, reparsed)

    def require_agreement(self, home: Path, new_work: bool) -> None:
        """Refuse an edited study. What an earlier release published stands, but `new_work` needs an amendment."""
        faults, is_edited = self.changes.all, bool(self.changes.edits)
        if not is_edited and not (faults and new_work):
            return
        if len(faults) > SHOWN:
            faults[SHOWN:] = [Fault(f"and {len(faults) - SHOWN:,} more, which `event-panel verify` lists")]
        remedy = "the study is locked. Undo this, give another study its own name and file, or record the change"
        if not is_edited:
            remedy = "the study was locked under another release. To go on, at no cost to its standing"
        amend = command(
            home, "lock", self.recipe.path, "--amend", "--reason", "Say why here" if is_edited else "A new release"
        )
        raise Refusal(*faults, Fault(f"{remedy}: {amend}", self.recipe.path.with_suffix(".lock")))

    def stands_for(self, manifest: dict[str, Any]) -> bool:
        """Whether results that were published since the last amendment are those of the present settings and data.

        Later data leaves them standing until it brings a new fold. A study without folds has new results for any.
        """
        if self.changes.edits != self.state.damage:
            return False
        if manifest["lock"] == self.in_force.digest:
            return True
        covered = self.dataset.covered_folds
        if not manifest.get("folds") or manifest.get("covered_folds", covered) != covered:
            return False
        return bool(manifest["folds"] == self.dataset.fold_digests)

    def extension(self) -> list[Entry]:
        """Return the entry that locks the study or takes in later data. The list is empty if there is nothing new."""
        if self.state.entries:
            return [{"kind": "extension", **self._identity(self.proposed)}] * self.has_new_data
        entry: Entry = {"kind": "lock", **self._identity(self.proposed)}
        if self.recipe.trains:
            entry["final_look"] = str(looks_due(LookPlan(**self.proposed.looks), self.dataset).final)
        if explored := ledger.explored_through(self.state.pending):
            entry["explored"] = explored
        found = {name.partition("/")[0] for each in self.state.pending for name in each.get("results", ())}
        if found - {self.proposed.digest[:16]} or self.has_explored_the_test:
            entry["test_seen"] = True
        return [entry]

    def amendment(self, reason: str) -> tuple[Entry, Lock]:
        """Return the entry and the lock that put the study as it is now in the place of the locked one."""
        state, edits = self.state, self.changes.edits
        if not reason.strip():
            raise Refusal("an amendment needs a reason. Give --reason TEXT")
        if not state.entries and not state.damage:
            message = "is not locked yet, so there is nothing to amend. Lock it without --amend"
            raise Refusal(Fault(message, self.recipe.path))
        if not self.changes.all:
            raise Refusal(Fault("agrees with its lock, so there is nothing to amend", self.recipe.path))
        may_have_gaps = bool(state.damage) or any(entry.get("may_have_gaps") for entry in state.history)
        is_seen = any(map(ledger.is_look, state.history)) or self.has_explored_the_test
        seen = is_seen or (None if may_have_gaps else False)
        bears_on_results = bool(edits) and (may_have_gaps or self._touches_what_was_seen())
        lock = replace(self.proposed, amendments=self.proposed.amendments + 1)
        if seen is False or bears_on_results:  # any other amendment must not buy a fresh look
            lock = replace(lock, looks=self._looks_from_now)
        entry = {
            "kind": "amendment",
            "reason": reason,
            "test_seen": seen,
            "upgrade": not edits,
            "bears_on_results": bears_on_results,
            "changes": first_few([_without_folder(fault) for fault in self.changes.all], SHOWN),
        }
        return entry | self._identity(lock), lock

    @property
    def has_explored_the_test(self) -> bool:
        """Whether a validation-only run has read returns that lie in the present test windows."""
        folds = self.recipe.folds
        return folds is not None and ledger.explored_through(self.state.history) >= str(folds.first_test)

    def effects_read(self, through: str = "") -> dict[str, str]:
        """Return, as a detail for an entry, the digest of the data that the effects have read, or will up to `through`.

        Each entry that takes in data renews it, since some of that data was still settling.
        """
        days = [through, *(entry["through"] for entry in self.state.entries if entry["kind"] == "effects")]
        return {"effects_read": digest_through(self.dataset, self.attributes, max(days))} if max(days) else {}

    @property
    def _looks_from_now(self) -> dict[str, str]:
        return asdict(plan_looks(self.recipe, self.dataset))

    def _unused_lock_entry(self) -> Entry | None:
        """Return the last entry that put a lock in force, if nothing was looked at under that lock."""
        last = ledger.lock_entries(self.state.entries)[-1]
        return None if any(map(ledger.is_look, self.state.history[self.state.entries.index(last) :])) else last

    def _lock_before_unused_extension(self) -> Lock | None:
        """If the last lock is lost, and only extended the one before, the study goes on from that one."""
        last, older = self._unused_lock_entry(), self.state.last_lock
        if last and older and last["kind"] == "extension" and older.amendments == self.proposed.amendments:
            return older
        return None

    def _changes_without_a_lock(self) -> list[Fault]:
        """A lost lock that was never used is made anew, if its entry and the locked inputs agree with the study."""
        last = self._unused_lock_entry()
        if last is None or last["settings"] != digest(self.settings):
            message = "is missing, and the ledger shows that the study was locked with other settings or data"
            return [Fault(message, self.recipe.path.with_suffix(".lock"))]
        cells = [Fault(f"{asset}: {each}") for asset, own in self.reconciled.changed_prices.items() for each in own]
        amended = " ".join(last.get("changes", ()))
        changed = [*cells, *self.reconciled.changed_streams]
        return [self.recipe.locate(each) for each in changed if each.message.rpartition(": ")[2] not in amended]

    def _setting_changes(self, lock: Lock, defaults: Defaults) -> list[Fault]:
        """Which arms a built-in claim compares is part of the method, and so no edit when the method has changed."""
        of_the_method = {("claims", name) for name in BUILT_IN_CLAIMS if lock.method != METHOD}
        changes = setting_changes(lock.settings, self.settings, self.recipe, defaults)
        return [fault for fault in changes if fault.key not in of_the_method]

    def _touches_what_was_seen(self) -> bool:
        """Whether the settings have changed, or data that a scored fold or a measured effect has read."""
        lock, entries = self.state.lock, self.state.entries
        if lock is None or self._setting_changes(lock, lock.meanings):
            return True
        scored = {entry["fold"]: entry["data"] for entry in entries if entry["kind"] == "scoring"}
        read = next((entry["effects_read"] for entry in reversed(entries) if "effects_read" in entry), None)
        return not scored.items() <= self.dataset.fold_digests.items() or read != self.effects_read().get(
            "effects_read"
        )

    def _identity(self, lock: Lock) -> dict[str, Any]:
        return {
            "through": lock.data.through,
            "frozen": lock.data.last_frozen,
            "recipe": digest(self.recipe.written),
            "files": files_digest(self.recipe),
            "code": dataset_code()[:16],
            "settings": digest(lock.settings),
            "looks": lock.looks,
            "lock": lock.digest,
        }

    @property
    def _is_of_another_release(self) -> bool:
        return ledger.lock_entries(self.state.entries)[-1].get("code") != dataset_code()[:16]

    @cached_property
    def _answers_a_refusal(self) -> bool:
        lock = self.state.lock if self._is_of_another_release else None
        return lock is not None and only_answers_a_refusal(self.recipe, self.dataset, lock, self.state.entries)

    def _is_another_fingerprint(self, fault: Fault, lock: Lock) -> bool:
        """Whether a release has changed how code is fingerprinted. The hashes of the events still guard a function."""
        if not fault.message.startswith("is locked as"):
            return False
        if fault.key[0] == "arms":
            return lock.version == 1 and lock.settings["arms"][fault.key[1]] != "built in"
        return fault.key[-1] == "code" and self._is_of_another_release


def _without_folder(fault: Fault) -> str:
    file = Path(fault.file).name if fault.file and not fault.key else None
    return str(Fault(fault.message, file, key=fault.key))
