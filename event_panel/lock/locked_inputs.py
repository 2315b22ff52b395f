"""The prices and streams as they were when the lock was last checked. They are a record, kept apart from the store."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from event_panel.core.errors import unknown_format
from event_panel.core.files import remove, write_durably
from event_panel.core.series import Bars
from event_panel.core.store import Lazy, Store
from event_panel.dataset.sequences import Events
from event_panel.lock.format import LateRow
from event_panel.lock.ledger import Entry
from event_panel.sources import StreamTable

FORMAT = 3
T = TypeVar("T")


@dataclass(frozen=True)
class Index:
    """The keys of the kept objects."""

    as_read: dict[str, str] = field(default_factory=dict)  # by asset, its bars as the files gave them
    in_force: dict[str, str] = field(default_factory=dict)  # and as the study used them
    streams: dict[str, str] = field(default_factory=dict)  # with the macro announcements and the attributes
    events: dict[str, str] = field(default_factory=dict)  # by asset, with the macro calendar under ''; only cached
    version: int = FORMAT
    # From format 2 on:
    lock: str | None = None  # the lock's digest, the day that it froze, and its last day
    frozen: str | None = None
    through: str | None = None
    stream_files: dict[str, str] = field(default_factory=dict)  # the digest of each stream as its files gave it
    # From format 3 on:
    late_rows: list[LateRow] = field(default_factory=list)  # as in the lock


@dataclass(frozen=True)
class LockedInputs:
    index: Index
    bars: Mapping[str, Bars | None]  # by key. None for one that is lost
    streams: Mapping[str, StreamTable | None]
    events: Mapping[str, Events | None] = field(default_factory=dict)  # by asset, to name the first that differs

    @classmethod
    def read(cls, folder: Path, cache: Store, entries: list[Entry]) -> Self:
        index = Index()
        with suppress(OSError, ValueError, TypeError, KeyError):
            old = json.loads((folder / "references.json").read_bytes())
            index = Index(old["source"], old["bars"], {}, old["events"], 1)
        # After a crash, the index that the ledger has put in force may still lie aside.
        aside = {file.stem.removeprefix("next-"): file for file in folder.glob("next-*.inputs")}
        files = [aside[each["hash"][:16]] for each in reversed(entries) if each["hash"][:16] in aside]
        index = next(filter(None, map(_read_index, [*files, folder / "inputs.json"])), index)

        def kept(kind: type[T], key: str) -> T | None:
            readers = _objects(folder).get, cache.get, cache.get_format_1  # in format 1 the store alone holds them
            return next((found for read in readers if (found := read(kind, key)) is not None), None)

        bars = Lazy({*index.as_read.values(), *index.in_force.values()}, partial(kept, Bars))
        events = Lazy(index.events, lambda asset: kept(Events, index.events[asset]))
        return cls(index, bars, Lazy(set(index.streams.values()), partial(kept, StreamTable)), events)

    def write(self, folder: Path, aside: Path) -> None:
        """Write the objects beside the earlier ones, and the index to `aside` if it is new. Damage is mended."""
        objects = _objects(folder)
        kinds: dict[type, Mapping[str, Any]] = {Bars: self.bars, StreamTable: self.streams}
        for kind, by_key in kinds.items():
            for key in by_key:
                if objects.get(kind, key) is None:
                    objects.put(key, by_key[key])
        if aside.exists() or self.index != _read_index(folder / "inputs.json"):
            write_durably(aside, json.dumps(asdict(self.index)))

    def put_in_force(self, folder: Path, aside: Path) -> None:
        """Put what `write` wrote in the place of the earlier inputs."""
        if aside.exists():
            aside.replace(folder / "inputs.json")
        remove(folder / "references.json")
        wanted = {*self.bars, *self.streams}
        for file in _objects(folder).root.glob("*/*"):
            if file.stem not in wanted:
                file.unlink()


def _objects(folder: Path) -> Store:
    return Store(folder, folder / "inputs")


def _read_index(file: Path) -> Index | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        content = json.loads(file.read_bytes())
        if content["version"] > FORMAT:
            raise unknown_format(content["version"], FORMAT, file)
        return Index(**content)
    return None
