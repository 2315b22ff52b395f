"""Writing files so that a crash never leaves half of one, and opening Parquet files."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from event_panel.core.errors import writing


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """A temporary file or folder that takes the place of `path` when the block ends well.

    A `durable` file survives a power cut too. The others have checksums.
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
            remove(temporary)
            raise


def write_durably(path: Path, text: str) -> None:
    with atomic(path, durable=True) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="surrogateescape")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file does, or None if there is no such file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file through Arrow's own file object, and not through Python's.

    Arrow's threads may let go of what they read after the call has returned. If that is a Python file or `bytes`,
    and the program is ending by then, it aborts or hangs.
    """
    with pa.OSFile(os.fsencode(path)) as file:
        yield pq.ParquetFile(file)
