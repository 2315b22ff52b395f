"""A study's results: folders of plain files in `results/STUDY/LOCK/`. They are only ever added."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import unknown_format
from event_panel.core.files import atomic, open_parquet
from event_panel.lock.ledger import Entry, lock_entries

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Folder:
    """A folder with a manifest. It appears whole or not at all, and one with a damaged file counts as missing."""

    path: Path

    @property
    def lock(self) -> str:
        """The first 16 digits of the digest of the lock under which it was published."""
        return self.path.parent.name

    @property
    def kind(self) -> str:
        """`effects`, `tables` or `report`. A second report under one lock is in `report-2`."""
        return self.path.name.partition("-")[0]

    @property
    def name(self) -> str:
        return f"{self.lock}/{self.path.name}"

    @property
    def page(self) -> Path:
        return self.path / "report.html"

    @property
    def about(self) -> dict[str, Any]:
        """The manifest, whether or not the files agree with it. Empty if it cannot be read."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["version"] > FORMAT:
                raise unknown_format(manifest["version"], FORMAT, self.path)
            return manifest
        return {}

    @property
    def made_from(self) -> set[str]:
        """The published stages that a report shows. The manifests of formats 1 and 2 do not list them."""
        has_effects = "tables/effects.csv" in self.about["files"]
        return set(self.about.get("made_from", ["results", *["effects"] * has_effects]))

    def is_whole(self) -> bool:
        with suppress(OSError, KeyError):
            return all(file_digest(self.path / name) == checksum for name, checksum in self.about["files"].items())
        return False

    def is_in(self, entries: list[Entry]) -> bool:
        """Whether a ledger records the look that this folder gave. A report shows nothing but the other two kinds."""
        if self.kind == "report" or any(self.name in entry.get("results", ()) for entry in entries):
            return True
        if not any(entry["lock"].startswith(self.lock) for entry in lock_entries(entries)):
            return False
        if self.kind == "effects":
            through = self.about.get("through", "")
            return any(entry["kind"] == "effects" and entry["through"] >= through for entry in entries)
        folds = set(self.about.get("folds", ()))
        return any(entry["kind"] == "verdicts" and folds <= set(entry["folds"]) for entry in entries)

    def publish(self, write: Callable[[Path], object], about: Mapping[str, Any]) -> None:
        """Fill the folder. What is left of an earlier one is set aside, since someone may have edited it."""
        with atomic(self.path) as temporary:
            temporary.mkdir()
            write(temporary)
            written = sorted(path for path in temporary.rglob("*") if path.is_file())
            files = {str(path.relative_to(temporary)): file_digest(path) for path in written}
            manifest = {"version": FORMAT, "key": digest(about, files), **about, "files": files}
            (temporary / MANIFEST).write_text(json.dumps(manifest, indent=1))
            if self.path.exists():
                self.path.rename(self.path.with_name(f"{self.path.name}.damaged-{uuid.uuid4().hex[:8]}"))

    def table(self, name: str) -> "pa.Table":
        with open_parquet(self.path / f"{name}.parquet") as opened:
            return opened.read()

    def tables(self) -> "dict[str, pa.Table]":
        """All that it holds, by name."""
        return {file.stem: self.table(file.stem) for file in self.path.glob("*.parquet")}


def published_folders(home: Path, study: str) -> list[Folder]:
    """Return all that have been published under a study's name."""
    paths = sorted((home / "results" / study).glob("*/*"))
    return [Folder(path) for path in paths if re.fullmatch(r"(effects|tables|report)(-\d+)?", path.name)]


def free_folder(home: Path, study: str, lock: str, kind: str) -> Folder:
    """Return the folder to publish in: the first of its kind under the lock that holds nothing whole."""
    names = chain([kind], (f"{kind}-{number}" for number in count(2)))
    folders = (Folder(home / "results" / study / lock[:16] / name) for name in names)
    return next(folder for folder in folders if not folder.is_whole())


def write_tables(tables: "Mapping[str, pa.Table]", folder: Path) -> None:
    import pyarrow.parquet as pq

    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")
