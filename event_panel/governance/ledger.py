"""The ledger's format: one JSON object a line, each holding the hash of the one before."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal, unknown_format
from event_panel.core.store import atomic
from event_panel.core.text import decode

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
        require_format(content.get("version", FORMAT), FORMAT, file)
        if not content or content.get("previous") != previous or digest(content) != entry.get("hash"):
            raise Damaged(Fault(f"entry {line} of the ledger was edited, or one before it was removed", file))
        previous = entry["hash"]
    return entries


def require_format(found: Any, known: int, file: Path) -> None:
    if found != known:
        raise unknown_format(found, known, file)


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


def describe(entry: Entry) -> str:
    match entry["kind"]:
        case "lock":
            return f"Locked, with data through {entry['through']}."
        case "extension":
            return f"Data through {entry['through']} was frozen in turn."
        case "amendment":
            seen = {True: "after", False: "before", None: "perhaps after"}[entry["test_seen"]]
            return f"Amended {seen} test results were seen: {entry['reason']}. {'. '.join(entry['changes'])}."
        case "rescaling":
            return (
                f"The vendor rescaled {', '.join(entry['assets'])}. Returns agree within rounding; the locked past"
                " stands."
            )
        case "scoring":
            return f"The test window {entry['fold']} was scored."
        case "verdicts":
            verdicts = ", ".join(f"{claim} {verdict.replace('_', ' ')}" for claim, verdict in entry["verdicts"].items())
            return f"Verdicts on {len(entry['folds'])} test windows: {verdicts}."
    return str(entry["detail"])
