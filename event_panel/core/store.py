"""The store: each stage's output, kept under the digest of what it depends on.

An object is a dataclass in one Parquet file. Its arrays are the columns, and its other fields and a
checksum are in the file's metadata. A file that fails its checksum counts as missing.
"""

import dataclasses
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal, writing

FORMAT = 1
T = TypeVar("T")


def default_home() -> Path:
    return Path(os.environ.get("EVENT_PANEL_HOME") or ".event_panel").expanduser().absolute()


def require_sqlite_folder(folder: Path) -> None:
    """Dagster and MLflow put the path into a URL unescaped, and would then write somewhere else."""
    if odd := re.search(r"\?|%[0-9A-Fa-f]{2}", str(folder)):
        raise Refusal(
            f"SQLite cannot be used under {folder}, whose path holds {odd[0]}. Set EVENT_PANEL_HOME to another"
        )


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """A temporary file or folder that takes the place of `path` when the block ends well.

    A `durable` file survives a power cut too. The others have checksums, and can be made again.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            if durable:
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
        except BaseException:
            shutil.rmtree(temporary) if temporary.is_dir() else temporary.unlink(missing_ok=True)
            raise


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home / "store" / f"v{FORMAT}"

    def path(self, kind: type, key: str) -> Path:
        suffix = "bin" if kind is bytes else "parquet"
        return self.root.joinpath(kind.__name__.lower(), f"{key}.{suffix}")

    def put(self, key: str | None, value: Any) -> str:
        """Keep a value under a key, or else under the digest of its own content. Returns the key."""
        checksum = digest(value)
        with atomic(self.path(type(value), key or checksum)) as temporary, pa.OSFile(str(temporary), "w") as file:
            pq.write_table(
                _encode(value, checksum),
                file,
                compression="none",
                use_dictionary=False,
                write_statistics=False,
                write_batch_size=1 << 16,
            )
        return key or checksum

    def get(self, kind: type[T], key: str) -> T | None:
        try:
            file = pq.ParquetFile(pa.BufferReader(self.path(kind, key).read_bytes()), pre_buffer=False)
            value, checksum = _decode(kind, file.read(use_threads=False))
            return value if digest(value) == checksum else None
        except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
            return None

    def remember(self, kind: type[T], key: str, compute: Callable[[], T]) -> T:
        if (value := self.get(kind, key)) is None:
            value = compute()
            self.put(key, value)
        return value

    def put_bytes(self, content: bytes) -> str:
        key = hashlib.sha256(content).hexdigest()
        with atomic(self.path(bytes, key)) as temporary:
            temporary.write_bytes(content)
        return key

    def get_bytes(self, key: str) -> bytes | None:
        path = self.path(bytes, key)
        content = path.read_bytes() if path.exists() else b""
        return content if hashlib.sha256(content).hexdigest() == key else None


def _encode(value: Any, checksum: str) -> pa.Table:
    columns, rest = {}, {}
    for field in dataclasses.fields(value):
        content = getattr(value, field.name)
        if isinstance(content, np.ndarray):
            columns[field.name] = content
        elif isinstance(content, dict) and any(isinstance(each, np.ndarray) for each in content.values()):
            columns.update({f"{field.name}/{name}": each for name, each in content.items()})
        else:
            rest[field.name] = content
    arrays = [pa.array(each, pa.string() if each.dtype == object else None) for each in columns.values()]
    metadata = {"event_panel": json.dumps({"checksum": checksum, "fields": rest})}
    fields = [pa.field(name, each.type, each.null_count > 0) for name, each in zip(columns, arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields, metadata))


def _decode(kind: type[T], table: pa.Table) -> tuple[T, str]:
    metadata = json.loads(table.schema.metadata[b"event_panel"])
    fields = metadata["fields"]
    for name, column in zip(table.column_names, table.columns, strict=True):
        field, nested, inner = name.partition("/")
        if nested:
            fields.setdefault(field, {})[inner] = column.to_numpy()
        else:
            fields[field] = column.to_numpy()
    tuples = {name: tuple(content) for name, content in fields.items() if isinstance(content, list)}
    return kind(**fields | tuples), metadata["checksum"]
