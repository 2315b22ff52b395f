"""Finished work for people and other programs to open: a folder of plain files with a manifest."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from event_panel.core.digest import file_digest
from event_panel.core.errors import unknown_format
from event_panel.core.store import atomic

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
MANIFEST = "manifest.json"


class Shelf:
    """The folder appears whole or not at all, and one with a damaged file counts as missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def manifest(self) -> dict[str, Any] | None:
        try:
            manifest: dict[str, Any] = json.loads((self.folder / MANIFEST).read_bytes())
            if manifest["version"] > FORMAT:
                raise unknown_format(manifest["version"], FORMAT, self.folder)
            is_whole = all(file_digest(self.folder / name) == checksum for name, checksum in manifest["files"].items())
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return manifest if is_whole else None

    def holds(self, key: str) -> bool:
        return (self.manifest() or {}).get("key") == key

    def put(self, key: str, write: Callable[[Path], object], about: Mapping[str, Any]) -> None:
        with atomic(self.folder) as temporary:
            temporary.mkdir()
            write(temporary)
            files = {
                str(path.relative_to(temporary)): file_digest(path) for path in temporary.rglob("*") if path.is_file()
            }
            (temporary / MANIFEST).write_text(
                json.dumps({"version": FORMAT, "key": key, **about, "files": files}, indent=1)
            )
            shutil.rmtree(self.folder, ignore_errors=True)

    def table(self, name: str) -> "pa.Table":
        import pyarrow.parquet as pq

        with (self.folder / f"{name}.parquet").open("rb") as file:
            return pq.ParquetFile(file).read()
