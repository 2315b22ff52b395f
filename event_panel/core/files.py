"""The home folder, and writing files so that a crash never leaves half of one."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from event_panel.core.errors import Refusal, writing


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


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file does. None if there is no such file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns
