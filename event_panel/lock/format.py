"""The lock file's format: JSON with the settings, the hashes of the data, and the ledger up to then."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, unknown_format
from event_panel.core.files import write_durably
from event_panel.core.text import decode
from event_panel.lock.ledger import Damaged, Entry, checked, locked_digest

FORMAT = 2
FORMAT_1_DEFAULTS = Path(__file__).parent.parent / "data" / "format_1_defaults.json"
# What a key means to a lock that is older than the key, where that is not the key's default.
BEFORE_THE_KEY: dict[str, Any] = {
    "control": "none",
    "effects.in_run": False,
    "grid.search": "exhaustive",
    "inference.primary": "macro",
}


class LateRow(TypedDict):
    """A stream's row that arrived after its time had been frozen."""

    stream: str
    asset: str
    stated: str  # the instant that the file gives
    row: str  # the digest of its values
    arrived: str | None  # None for a row that is left out


@dataclass(frozen=True)
class Hashes:
    """What a lock holds of the data. `hashes.py` says what each asset has."""

    through: str  # the last day of the prices
    macro: dict[str, str]  # by year
    assets: dict[str, dict[str, Any]]
    frozen: str | None = None  # the last day that may no longer change, if that is before `through`
    macro_frozen: str | None = None  # the same for the macro calendar, if it ends even earlier
    factors: dict[str, str] | None = None  # by year up to their `through`, and of the rows that are `settling`

    @property
    def last_frozen(self) -> str:
        return self.frozen or self.through


@dataclass(frozen=True)
class Lock:
    settings: dict[str, Any]
    data: Hashes
    # Format 1 has none of the following.
    method: int = 1
    amendments: int = 0
    defaults: dict[str, Any] = field(default_factory=dict)
    late_rows: list[LateRow] = field(default_factory=list)
    version: int = 1
    looks: dict[str, str] = field(default_factory=dict)  # a LookPlan

    @property
    def content(self) -> dict[str, Any]:
        data = {name: each for name, each in vars(self.data).items() if each is not None}
        content = {"version": self.version, "settings": self.settings, "data": data}
        if self.version == 1:
            return content
        later = ("method", "amendments", "defaults", "late_rows", "looks")
        return content | {name: getattr(self, name) for name in later}

    @cached_property
    def digest(self) -> str:
        return digest(self.content)

    @property
    def meanings(self) -> dict[str, Any]:
        """The value of each key that the recipe does not write."""
        return BEFORE_THE_KEY | (json.loads(FORMAT_1_DEFAULTS.read_bytes()) if self.version == 1 else self.defaults)

    @classmethod
    def read(cls, file: Path) -> tuple[Self, list[Entry]]:
        try:
            content = json.loads(decode(file.read_bytes()))
            if content["version"] not in range(1, FORMAT + 1):
                raise unknown_format(content["version"], FORMAT, file)
            entries = checked(content.pop("ledger"), file)
            lock = cls(**content | {"data": Hashes(**content["data"])})
        except (ValueError, KeyError, TypeError):
            raise Damaged(Fault("is not a whole lock file", file)) from None
        if lock.digest != locked_digest(entries):
            raise Damaged(Fault("was edited by hand", file))
        return lock, entries

    def write(self, file: Path, entries: list[Entry]) -> None:
        write_durably(file, json.dumps(self.content | {"ledger": entries}, indent=1, ensure_ascii=False) + "\n")
