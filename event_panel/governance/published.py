"""A study's results: sets of plain files for people and other programs to open. They are only ever added."""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import unknown_format
from event_panel.core.files import atomic
from event_panel.core.parquet import open_parquet

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Folder:
    """A folder with a manifest. It appears whole or not at all, and one with a damaged file counts as missing."""

    path: Path

    def manifest(self) -> dict[str, Any] | None:
        try:
            manifest: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["version"] > FORMAT:
                raise unknown_format(manifest["version"], FORMAT, self.path)
            is_whole = all(file_digest(self.path / name) == checksum for name, checksum in manifest["files"].items())
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return manifest if is_whole else None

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


class ResultSet:
    """The tables, the effects and the report that were published under one lock."""

    def __init__(self, home: Path, study: str, lock: str) -> None:
        self.lock, self.folder = lock, home / "results" / study / lock[:16]
        self.tables, self.report = Folder(self.folder / "tables"), Folder(self.folder / "report")
        self.effects = Folder(self.folder / "effects")
        self.page = self.report.path / "report.html"

    def table(self, name: str) -> "pa.Table":
        return self.tables.table(name)
