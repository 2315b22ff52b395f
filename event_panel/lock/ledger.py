"""The ledger's format: one JSON object a line, each holding the hash of the one before."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal, unknown_format
from event_panel.core.files import write_durably
from event_panel.core.text import counted, decode

FORMAT = 1
SHOWN = 30  # changes, in an entry or a refusal
Entry = dict[str, Any]


class Damaged(Refusal):
    """The lock or the ledger is not as this program left it."""


def extended(entries: list[Entry], additions: list[Entry]) -> list[Entry]:
    """Return the entries with more after them. An addition has a `kind` and its details, and gets its time and hash."""
    entries, now = list(entries), datetime.now(UTC).isoformat(timespec="seconds")
    for addition in additions:
        entry = {"version": FORMAT, "at": now, **addition, "previous": entries[-1]["hash"] if entries else None}
        entries.append(entry | {"hash": digest(entry)})
    return entries


def checked(entries: list[Any], file: Path) -> list[Entry]:
    previous = None
    for line, entry in enumerate(entries, start=1):
        content = {name: each for name, each in entry.items() if name != "hash"} if isinstance(entry, dict) else {}
        if content.get("version", FORMAT) != FORMAT:
            raise unknown_format(content["version"], FORMAT, file)
        if not content or content.get("previous") != previous or digest(content) != entry.get("hash"):
            raise Damaged(Fault(f"entry {line} of the ledger was edited, or one before it was removed", file))
        previous = entry["hash"]
    return entries


def read(file: Path) -> list[Entry]:
    if not file.exists():
        return []
    entries = []
    for line, text in enumerate(decode(file.read_bytes()).rstrip().splitlines(), start=1):
        try:
            entries.append(json.loads(text))
        except ValueError:
            raise Damaged(Fault("is not an entry of a ledger", file, line)) from None
    return checked(entries, file)


def write(file: Path, entries: list[Entry]) -> None:
    write_durably(file, "".join(json.dumps(entry) + "\n" for entry in entries))


def recovery(files: list[str], may_have_gaps: bool) -> Entry:
    """Return the entry for files that are written again. `may_have_gaps` says that no whole ledger was left."""
    detail = f"{' and '.join(files)}: missing or behind, and written again from another copy."
    if may_have_gaps:
        detail += " Scorings since the lock was written may be missing."
    return {"kind": "recovery", "detail": detail, "may_have_gaps": may_have_gaps}


def found_results(names: list[str]) -> Entry:
    """Return the entry for published folders that the ledger had no entry for."""
    detail = f"The home holds test results of this study that the ledger did not record: {', '.join(names)}."
    return {"kind": "recovery", "detail": detail, "may_have_gaps": True, "results": names}


def lock_entries(entries: list[Entry]) -> list[Entry]:
    """The entries that put a lock in force: the first, and each extension and amendment."""
    return [entry for entry in entries if "lock" in entry]


def locked_digest(entries: list[Entry]) -> str | None:
    """The digest of the lock that a ledger says is in force."""
    return next((entry["lock"] for entry in reversed(lock_entries(entries))), None)


def since_last_amendment(entries: list[Entry]) -> list[Entry]:
    """The last amendment and what follows it, or else all the entries."""
    return entries[max((at for at, entry in enumerate(entries) if entry["kind"] == "amendment"), default=0) :]


def count_amendments(entries: list[Entry]) -> int:
    return sum(entry["kind"] == "amendment" for entry in entries)


def explored_through(entries: list[Entry]) -> str:
    """Return the last day whose return a validation-only run has read, or an empty text."""
    return max((entry.get("explored", "") for entry in entries), default="")


def is_look(entry: Entry) -> bool:
    """Whether test results could have been seen from this entry on."""
    return entry["kind"] in ("scoring", "effects", "verdicts") or "results" in entry


def makes_exploratory(entry: Entry) -> bool:
    """Whether this lock or amendment may have been steered by test results, so that later verdicts are exploratory."""
    return entry.get("test_seen", False) is not False and entry.get("bears_on_results", True)


def count_looks(entries: list[Entry]) -> int:
    """Return how often the question was asked: again with each new fold, and after each change that follows a look.

    Effects and verdicts on the same folds are one look. Without folds, effects on later data are another.
    """
    looks, changes = set[object](), 0
    for entry in entries:
        changes += makes_exploratory(entry)
        looks.update(name.partition("/")[0] for name in entry.get("results", ()))
        if entry["kind"] in ("verdicts", "effects"):
            looks.add((changes, *(entry["folds"] or [entry["through"]])))
    return len(looks)


def describe(entry: Entry) -> str:
    """Return one line, whatever characters a reason or a ticker holds."""
    return "".join(each if each.isprintable() else " " for each in _described(entry))


def _described(entry: Entry) -> str:
    match entry["kind"]:
        case "lock":
            seen = " after test results were seen" * makes_exploratory(entry)
            final = f" The final look is at the samples before {entry['final_look']}." if "final_look" in entry else ""
            explored = f" {_described(entry | {'kind': 'exploration'})}" if "explored" in entry else ""
            return f"Locked{seen}, with data through {entry['through']}{_frozen(entry)}.{final}{explored}"
        case "extension":
            return f"Data through {entry['through']} was taken in{_frozen(entry)}."
        case "amendment":
            return f"{_amended(entry)}: {_sentences([entry['reason'], *entry['changes']])}"
        case "rescaling":
            assets = ", ".join(entry["assets"])
            return f"The vendor rescaled {assets}. Returns agree within rounding; the locked past stands."
        case "revision":
            rest = f" All are in {entry['all_in']}, in the study's folder in the home." if "all_in" in entry else ""
            return f"The files were revised. {_sentences(entry['changes'])}{rest}"
        case "exploration":
            return f"A validation-only run read returns through {entry['explored']}."
        case "scoring":
            return f"Fitting and scoring began for the test window {entry['fold']}."
        case "effects":
            return f"The effects were measured, on returns through {entry['through']}."
        case "verdicts":
            verdicts = ", ".join(f"{claim} {verdict.replace('_', ' ')}" for claim, verdict in entry["verdicts"].items())
            kind = "Exploratory verdicts" if entry.get("exploratory") else "Verdicts"
            changed = ", ".join(entry.get("changed_by_upgrade", ()))
            note = f" Changed by the upgrade, and so exploratory: {changed}." if changed else ""
            return f"{kind} on {counted(len(entry['folds']), 'test window')}: {verdicts}.{note}"
    return str(entry["detail"])


def _sentences(texts: list[str]) -> str:
    return " ".join(text if text.endswith((".", "?", "!")) else f"{text}." for text in map(str.strip, texts))


def _frozen(entry: Entry) -> str:
    return f", frozen through {entry.get('frozen', entry['through'])}"


def _amended(entry: Entry) -> str:
    if entry.get("upgrade"):
        return "Amended for a new release, with the design and the locked files unchanged"
    seen = {True: "after", False: "before", None: "perhaps after"}[entry["test_seen"]]
    if entry["test_seen"] is not False and not makes_exploratory(entry):
        return f"Amended {seen} test results were seen, in data that no scored fold uses"
    return f"Amended {seen} test results were seen"
