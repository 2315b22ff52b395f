"""The ledger's format: one JSON object a line, each holding the hash of the one before."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal, unknown_format
from event_panel.core.files import atomic
from event_panel.core.text import counted, decode

FORMAT = 1
Entry = dict[str, Any]


class Damaged(Refusal):
    """The lock or the ledger is not as this program left it."""


def extended(entries: list[Entry], kind: str, **details: Any) -> list[Entry]:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    entry = {
        "version": FORMAT,
        "at": now,
        "kind": kind,
        **details,
        "previous": entries[-1]["hash"] if entries else None,
    }
    return [*entries, entry | {"hash": digest(entry)}]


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


def read_ledger(file: Path) -> list[Entry]:
    if not file.exists():
        return []
    entries = []
    for line, text in enumerate(decode(file.read_bytes()).rstrip().splitlines(), start=1):
        try:
            entries.append(json.loads(text))
        except ValueError:
            raise Damaged(Fault("is not an entry of a ledger", file, line)) from None
    return checked(entries, file)


def write_ledger(file: Path, entries: list[Entry]) -> None:
    """Whole and then moved into place, so that a crash never leaves half a line."""
    with atomic(file, durable=True) as temporary:
        temporary.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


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


def is_mark(entry: Entry) -> bool:
    """Whether this is an amendment that may have been steered by test results, and so counts against the study."""
    return entry["kind"] == "amendment" and entry["test_seen"] is not False and entry.get("bears_on_results", True)


def times_asked(entries: list[Entry]) -> int:
    """How often the question has been asked: again with each new fold, and after each mark.

    Effects and verdicts on the same folds are one look. Without folds, effects on later data are another.
    """
    asked, marks = set(), 0
    for entry in entries:
        marks += is_mark(entry)
        if entry["kind"] in ("verdicts", "effects"):
            asked.add((marks, *(entry["folds"] or [entry["through"]])))
    return len(asked)


def describe(entry: Entry) -> str:
    match entry["kind"]:
        case "lock":
            return f"Locked, with data through {entry['through']}{_frozen(entry)}.{_final_look(entry)}"
        case "extension":
            return f"Data through {entry['through']} was taken in{_frozen(entry)}."
        case "amendment":
            return f"{_amended(entry)}: {_sentences([entry['reason'], *entry['changes']])}"
        case "rescaling":
            return (
                f"The vendor rescaled {', '.join(entry['assets'])}. Returns agree within rounding; the locked past"
                " stands."
            )
        case "revision":
            rest = f" All are in {entry['all_in']}, in the study's folder in the home." if "all_in" in entry else ""
            return f"The files were revised. {_sentences(entry['changes'])}{rest}"
        case "scoring":
            return f"The test window {entry['fold']} was scored."
        case "effects":
            return f"The effects were measured, on returns through {entry['through']}."
        case "verdicts":
            verdicts = ", ".join(f"{claim} {verdict.replace('_', ' ')}" for claim, verdict in entry["verdicts"].items())
            kind = "Exploratory verdicts" if entry.get("exploratory") else "Verdicts"
            return f"{kind} on {counted(len(entry['folds']), 'test window')}: {verdicts}."
    return str(entry["detail"])


def _sentences(texts: list[str]) -> str:
    return " ".join(text if text.endswith((".", "?", "!")) else f"{text}." for text in map(str.strip, texts))


def _frozen(entry: Entry) -> str:
    return f", frozen through {entry.get('frozen', entry['through'])}"


def _final_look(entry: Entry) -> str:
    return f" The final look is at the samples before {entry['looks']['final']}." if "looks" in entry else ""


def _amended(entry: Entry) -> str:
    if entry.get("upgrade"):
        return "Amended for a new release, with the recipe and the locked data unchanged"
    seen = {True: "after", False: "before", None: "perhaps after"}[entry["test_seen"]]
    if entry["test_seen"] is not False and not is_mark(entry):
        return f"Amended {seen} test results were seen, in data that no scored fold uses"
    return f"Amended {seen} test results were seen"
