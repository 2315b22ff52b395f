"""The store: a cache of objects, each under the digest of what it depends on. Deleting it costs only time.

An object is a dataclass in one Arrow file. Its arrays are the columns, and its other fields and a checksum are in
the file's metadata. A file that fails its checksum counts as missing.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from event_panel.core.digest import digest
from event_panel.core.files import atomic, open_parquet

FORMAT = 2
T = TypeVar("T")
_METADATA = b"event_panel"
_DAMAGE = (OSError, pa.ArrowException, ValueError, KeyError, TypeError)


class Store:
    """A key is a digest. Its file lies in a folder named for the object's type, unless the key begins `folder/`."""

    def __init__(self, home: Path, root: Path | None = None) -> None:
        self.home = home
        self.root = root or home / "store" / f"v{FORMAT}"
        self.used: set[Path] = set()  # the files that were asked for through this object

    def path(self, kind: type, key: str) -> Path:
        folder, _, name = key.rpartition("/")
        path = self.root.joinpath(folder or kind.__name__.lower(), f"{name}.{'bin' if kind is bytes else 'arrow'}")
        self.used.add(path)
        return path

    def put(self, key: str | None, value: Any) -> str:
        """Keep a value under a key, or else under the digest of its own content. Returns the key."""
        checksum = digest(value)
        batch = _encode(value, checksum)
        with (
            atomic(self.path(type(value), key or checksum)) as temporary,
            pa.OSFile(str(temporary), "w") as file,
            pa.ipc.new_file(file, batch.schema) as writer,
        ):
            writer.write(batch)
        return key or checksum

    def get(self, kind: type[T], key: str) -> T | None:
        try:
            return _decode(kind, pa.ipc.open_file(self.path(kind, key).read_bytes()).read_all())
        except _DAMAGE:
            return None

    def get_format_1(self, kind: type[T], key: str) -> T | None:
        """An object of the first release's store, which also held the locked prices."""
        try:
            with open_parquet(self.home / "store" / "v1" / kind.__name__.lower() / f"{key}.parquet") as opened:
                return _decode(kind, opened.read())
        except _DAMAGE:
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


class Lazy(Mapping[str, T]):
    """A mapping that loads a value each time it is asked for, so that a large panel is never in memory whole."""

    def __init__(self, names: Collection[str], load: Callable[[str], T]) -> None:
        self._names, self._load = names, load

    def __getitem__(self, name: str) -> T:
        return self._load(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def mentioned_keys(file: Path) -> list[str]:
    """The digests among a stored object's fields, such as that of a fit's weights."""
    try:
        with pa.OSFile(str(file)) as opened:
            fields = json.loads(pa.ipc.open_file(opened).schema.metadata[_METADATA])["fields"]
    except _DAMAGE:
        return []
    return re.findall(r"\b[0-9a-f]{64}\b", json.dumps(fields))


def _encode(value: Any, checksum: str) -> pa.RecordBatch:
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
    metadata = {_METADATA: json.dumps({"checksum": checksum, "fields": rest})}
    return pa.record_batch(arrays, names=list(columns), metadata=metadata)


def _decode(kind: type[T], table: pa.Table) -> T | None:
    metadata = json.loads(table.schema.metadata[_METADATA])
    fields = metadata["fields"]
    table.validate(full=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        field, nested, inner = name.partition("/")
        if nested:
            fields.setdefault(field, {})[inner] = column.to_numpy()
        else:
            fields[field] = column.to_numpy()
    if digest(fields) != metadata["checksum"]:
        return None
    return kind(**fields | {name: tuple(content) for name, content in fields.items() if isinstance(content, list)})
