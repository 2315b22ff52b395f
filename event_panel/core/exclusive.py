"""Two runs of one study take turns, so the second finds the work of the first."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from event_panel.core.errors import writing


def turn_lock(file: Path) -> BaseFileLock:
    """The system frees it when its holder dies. One thread may take it again."""
    return FileLock(file, is_singleton=True)


@contextmanager
def turn(home: Path, study: str) -> Iterator[None]:
    """Wait until no other process works on the study."""
    file = home / "turns" / f"{study}.turn"
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = turn_lock(file)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logging.getLogger("event_panel").warning(f"Another run of {study} is under way. Waiting for it to end.")
            lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()
