"""The lock file's format: JSON with the settings, the hashes of the data, and the ledger up to then."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from event_panel.core.digest import digest
from event_panel.core.errors import Fault
from event_panel.core.store import atomic
from event_panel.core.text import decode
from event_panel.governance.ledger import Damaged, Entry, checked, require_format
from event_panel.governance.settings import Settings
from event_panel.governance.snapshot import Snapshot

FORMAT = 1


@dataclass(frozen=True)
class Lock:
    settings: Settings
    data: Snapshot

    @property
    def content(self) -> dict[str, Any]:
        return {"version": FORMAT, "settings": self.settings, "data": vars(self.data)}

    @cached_property
    def digest(self) -> str:
        return digest(self.content)

    @classmethod
    def read(cls, file: Path) -> tuple[Self, list[Entry]]:
        try:
            content = json.loads(decode(file.read_bytes()))
            require_format(content["version"], FORMAT, file)
            lock, entries = (cls(content["settings"], Snapshot(**content["data"])), checked(content["ledger"], file))
        except (ValueError, KeyError, TypeError):
            raise Damaged(Fault("is not a whole lock file", file)) from None
        if lock.digest != locked_digest(entries):
            raise Damaged(Fault("was edited by hand", file))
        return lock, entries

    def write(self, file: Path, entries: list[Entry]) -> None:
        with atomic(file, durable=True) as temporary:
            text = json.dumps(self.content | {"ledger": entries}, indent=1, ensure_ascii=False)
            temporary.write_text(text + "\n", encoding="utf-8")


def locked_digest(entries: list[Entry]) -> str | None:
    """The digest of the lock that a ledger says is in force."""
    return next((entry["lock"] for entry in reversed(entries) if "lock" in entry), None)
