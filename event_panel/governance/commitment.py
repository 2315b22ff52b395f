"""A study as it is now, set against its lock: what differs, and taking in new data or an amendment."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from event_panel.arms.experiment import Experiment
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.method import METHOD
from event_panel.core.provenance import dataset_code
from event_panel.core.shell import command
from event_panel.core.text import first_few
from event_panel.dataset.input_files import files_digest
from event_panel.dataset.sequences import Events
from event_panel.governance.as_locked import files_are_as_locked, is_as_locked
from event_panel.governance.continuation import Continuation
from event_panel.governance.ledger import count_amendments, lock_entries, locked_digest
from event_panel.governance.lock import FORMAT, Lock
from event_panel.governance.locked_inputs import LockedInputs
from event_panel.governance.record import Record, State
from event_panel.governance.settings import Settings, frozen_settings, setting_changes
from event_panel.governance.snapshot import data_changes, past_digest, snapshot
from event_panel.inference.looks import plan_looks
from event_panel.recipe.defaults import present_defaults

SHOWN = 30
Held = Literal["lock", "extension", "unchanged"]


@dataclass(frozen=True)
class Changes:
    own: list[Fault]  # to the recipe, the data or the records
    upgrade: list[Fault]  # that a later release has made
    read_otherwise: list[Fault]  # those of them that are in the data


class Commitment:
    def __init__(self, experiment: Experiment, continued: Continuation, record: Record, state: State) -> None:
        self.experiment, self.dataset, self.recipe = experiment, experiment.dataset, experiment.recipe
        self.record, self.state, self.locked = record, state, record.locked_inputs()
        self.continued = continued
        self._kept: Lock | None = None  # every step holds the lock, and its inputs need keeping only once
        if self.locked.index != continued.continues:  # what it found has been recorded since
            self.continued = replace(continued, changed_prices={}, changed_streams=[], revisions=[], rescaled=[])

    @cached_property
    def settings(self) -> Settings:
        return frozen_settings(self.experiment)

    @cached_property
    def proposed(self) -> Lock:
        """The study as it is now, in the form that a lock would give it."""
        lock = self.state.lock
        return Lock(
            self.settings,
            snapshot(self.dataset),
            METHOD,
            count_amendments(self.state.entries),
            present_defaults(self.recipe) | (lock.meanings if lock else {}),
            self.continued.late_rows,
            FORMAT,
            next((each["looks"] for each in reversed(self.state.entries) if "looks" in each), self._looks_from_now),
        )

    @property
    def _looks_from_now(self) -> dict[str, str]:
        return asdict(plan_looks(self.dataset))

    @cached_property
    def changes(self) -> Changes:
        """All that keeps the study from going on under its lock."""
        return self.compare(in_full=False)

    def compare(self, in_full: bool) -> Changes:
        """Another rule or label changes every asset. Naming them all would hide the cause, unless `in_full`."""
        state, lock = self.state, self.state.lock
        if lock is None:
            if state.entries and locked_digest(state.entries) != self.proposed.digest:
                message = "is missing, and the ledger shows that the study was locked with other settings or data"
                return Changes([*state.damage, Fault(message, self.record.lock_file)], [], [])
            return Changes(state.damage, [], [])
        own, upgrade, read_otherwise = [], [], []
        if self.is_of_another_method:
            upgrade.append(Fault(f"the method was version {lock.method}, and is version {METHOD} in this release"))
        for fault in setting_changes(lock.settings, self.settings, self.recipe, self.proposed.defaults):
            if lock.version == 1 and _is_fingerprint(fault, lock):
                upgrade.append(Fault("registered code has another kind of fingerprint in this release", key=fault.key))
            else:
                own.append(fault)
        if in_full or not any(fault.key[0] in ("prices", "events", "label", "samples") for fault in own):
            data = [*data_changes(lock.data, self.dataset, self._old_events, self.continued.changed_prices)]
            data += self.continued.changed_streams
            if data and not own and self._is_only_the_code_new():
                read_otherwise = data
            else:
                own += data
        own, upgrade = ([*map(self.recipe.locate, each)] for each in (own, upgrade + read_otherwise))
        return Changes(state.damage + own, upgrade, read_otherwise)

    @property
    def is_of_another_method(self) -> bool:
        return self.state.lock is not None and self.state.lock.method != METHOD

    @property
    def has_new_data(self) -> bool:
        lock = self.state.lock
        if lock is None:
            return True
        if self.changes.upgrade and files_are_as_locked(self.recipe, self.state.entries):
            return False
        return (lock.data, lock.late_rows) != (self.proposed.data, self.proposed.late_rows)

    def require_agreement(self, to_go_on: bool) -> None:
        """What was published under an earlier release stands. `to_go_on` from it takes an upgrade amendment."""
        own, upgrade = self.changes.own, self.changes.upgrade
        if not own and not (upgrade and to_go_on):
            return
        changes = [*own, *upgrade]
        if len(changes) > SHOWN:
            changes[SHOWN:] = [Fault(f"and {len(changes) - SHOWN:,} more, which `event-panel verify` lists")]
        reason = "Say why here" if own else "A new release"
        amend = command(self.record.home, "lock", self.recipe.path, "--amend", "--reason", reason)
        if own:
            remedy = f"the study is locked. Undo this, give another study its own file, or record the change: {amend}"
        else:
            remedy = f"the study was locked under another release. To go on, at no cost to its standing: {amend}"
        raise Refusal(*changes, Fault(remedy, self.record.lock_file))

    def hold(self) -> Held:
        """Lock the study, or check it against its lock and take in what is new. Returns what was done."""
        self.require_agreement(to_go_on=self.has_new_data)
        additions = self._revisions()
        lock, done = self.state.lock or self.proposed, self._what_is_due()
        if done != "unchanged":
            lock = self.proposed
            additions.append((done, self._identity(lock)))
        self._commit(additions, lock)
        return done

    def amend(self, reason: str) -> list[Fault]:
        """Put the study as it is now in the place of the locked one. Returns what changed."""
        state = self.state
        if not reason.strip():
            raise Refusal("an amendment needs a reason. Give --reason TEXT")
        if not state.entries and not state.damage:
            message = "is not locked yet, so there is nothing to amend. Lock it without --amend"
            raise Refusal(Fault(message, self.recipe.path))
        if not (changes := [*self.changes.own, *self.changes.upgrade]):
            raise Refusal(Fault("agrees with its lock, so there is nothing to amend", self.recipe.path))
        is_ledger_lost = self.record.is_ledger_lost(state)
        may_have_gaps = state.damage or is_ledger_lost or any(entry.get("may_have_gaps") for entry in state.entries)
        seen = any(entry["kind"] in ("scoring", "effects") for entry in state.entries) or (
            None if may_have_gaps else False
        )
        details = {
            "reason": reason,
            "test_seen": seen,
            "upgrade": not self.changes.own,
            "bears_on_results": bool(self.changes.own) and bool(may_have_gaps or self._touches_what_was_seen()),
            "changes": first_few([_without_folder(fault) for fault in changes], SHOWN),
        }
        lock = replace(self.proposed, amendments=self.proposed.amendments + 1)
        if seen is False or details["bears_on_results"]:  # any other amendment must not buy a fresh look
            lock = replace(lock, looks=self._looks_from_now)
        self._commit([*self._revisions(), ("amendment", details | self._identity(lock))], lock)
        return changes

    def _what_is_due(self) -> Held:
        if not self.state.entries:
            return "lock"
        return "extension" if self.state.lock and self.has_new_data else "unchanged"

    def _touches_what_was_seen(self) -> bool:
        measured = (entry for entry in self.state.entries if entry["kind"] == "effects")
        return self._touches_scored_folds() or any(
            entry["data"] != past_digest(self.dataset, entry["frozen"]) for entry in measured
        )

    def _touches_scored_folds(self) -> bool:
        lock = self.state.lock
        if lock is None or any(setting_changes(lock.settings, self.settings, self.recipe, lock.meanings)):
            return True
        scored = {entry["fold"]: entry["data"] for entry in self.state.entries if entry["kind"] == "scoring"}
        now = {name: self.dataset.fold_summary(name).digest for name in self.experiment.folds}
        return not scored.items() <= now.items()

    def _revisions(self) -> list[tuple[str, dict[str, Any]]]:
        additions: list[tuple[str, dict[str, Any]]] = []
        if self.continued.rescaled:
            additions.append(("rescaling", {"assets": self.continued.rescaled}))
        if revisions := self.continued.revisions:
            details: dict[str, Any] = {"changes": first_few(revisions, SHOWN)}
            if len(revisions) > SHOWN:
                details["all_in"] = self.record.keep_list(revisions)
            additions.append(("revision", details))
        return additions

    def _commit(self, additions: list[tuple[str, dict[str, Any]]], lock: Lock) -> None:
        self.record.append(self.state, additions, lock)
        if lock.data == self.proposed.data and lock is not self._kept:
            outputs, continued = self.dataset.outputs, self.continued
            events = {asset: outputs.key("asset_events", asset) for asset in self.dataset.assets}
            events[""] = outputs.key("macro_calendar")
            kept = LockedInputs(self.record.folder, self.locked.cache)
            kept.keep(lock, continued.files, continued.inputs, continued.stated, events)
            self._kept = lock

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

    def _is_only_the_code_new(self) -> bool:
        last = lock_entries(self.state.entries)[-1]
        return last.get("code") != dataset_code()[:16] and is_as_locked(self.recipe, self.state.entries)

    def _old_events(self, asset: str) -> Events | None:
        return self.locked.get(Events, self.locked.index.events.get(asset))


def _is_fingerprint(fault: Fault, lock: Lock) -> bool:
    """Whether a changed setting is the fingerprint of a function or arm that the lock has too."""
    is_arm = fault.key[0] == "arms" and lock.settings["arms"].get(fault.key[1], "built in") != "built in"
    return fault.message.startswith("is locked as") and (is_arm or fault.key[-1] == "code")


def _without_folder(fault: Fault) -> str:
    file = Path(fault.file).name if fault.file and not fault.key else None
    return str(Fault(fault.message, file, key=fault.key))
