"""The prices and streams as they were when the lock was last held. They are a record, kept apart from the store."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from event_panel.core.digest import digest
from event_panel.core.errors import unknown_format
from event_panel.core.files import atomic
from event_panel.core.series import Bars
from event_panel.core.store import Store
from event_panel.dataset.inputs import Inputs
from event_panel.governance.lock import Lock
from event_panel.sources import StreamTable

FORMAT = 2
T = TypeVar("T")


@dataclass(frozen=True)
class Index:
    """The keys of the kept objects."""

    as_read: dict[str, str] = field(default_factory=dict)  # by asset, its bars as the files gave them
    in_force: dict[str, str] = field(default_factory=dict)  # and as the study used them
    streams: dict[str, str] = field(default_factory=dict)  # with the macro announcements under ''
    events: dict[str, str] = field(default_factory=dict)  # by asset, with the macro calendar under ''; only cached
    version: int = FORMAT
    lock: str | None = None  # the lock's digest, the day it froze and its last day. Format 1 kept none of these
    frozen: str | None = None
    through: str | None = None
    stream_files: dict[str, str] = field(default_factory=dict)  # the digest of each stream as its files gave it


class LockedInputs:
    def __init__(self, folder: Path, cache: Store) -> None:
        self.cache, self.kept = cache, Store(cache.home, folder / "inputs")
        self.file, self.index = folder / "inputs.json", Index()
        with suppress(OSError, ValueError, TypeError, KeyError):
            old = json.loads((folder / "references.json").read_bytes())
            self.index = Index(old["source"], old["bars"], {}, old["events"], 1)
        with suppress(OSError, ValueError, TypeError, KeyError):
            content = json.loads(self.file.read_bytes())
            if content["version"] > FORMAT:
                raise unknown_format(content["version"], FORMAT, self.file)
            self.index = Index(**content)

    def get(self, kind: type[T], key: str | None) -> T | None:
        if key is None:
            return None
        readers = (self.kept.get, self.cache.get, self.cache.get_format_1)
        return next((found for read in readers if (found := read(kind, key)) is not None), None)

    def keep(
        self, lock: Lock, files: Inputs, used: Inputs, streams: Mapping[str, StreamTable], events: dict[str, str]
    ) -> None:
        """Keep these in the place of the earlier ones, which they continue. A damaged copy is written again."""
        holders = {each.key: (side, asset) for side in (used, files) for asset, each in side.histories.items()}
        for key, (side, asset) in holders.items():
            if self.kept.get(Bars, key) is None:
                self.kept.put(key, side.bars(asset))
        as_read, in_force = ({asset: each.key for asset, each in side.histories.items()} for side in (files, used))
        tables = {name: digest(table) for name, table in streams.items()}
        for name, key in tables.items():
            if self.kept.get(StreamTable, key) is None:
                self.kept.put(key, streams[name])
        read = {name: tables[name] if each is streams[name] else digest(each) for name, each in files.streams.items()}
        index = Index(
            as_read, in_force, tables, events, FORMAT, lock.digest, lock.data.last_frozen, lock.data.through, read
        )
        if index != self.index:
            with atomic(self.file, durable=True) as temporary:
                temporary.write_text(json.dumps(asdict(index)))
            self.file.with_name("references.json").unlink(missing_ok=True)
            self.index = index
        wanted = {*as_read.values(), *in_force.values(), *index.streams.values()}
        for file in self.kept.root.glob("*/*"):
            if file.stem not in wanted:
                file.unlink()
