"""The home folder, which holds the store, the results, the tools' records and the bundled example."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from event_panel.core.errors import Refusal, writing
from event_panel.core.files import atomic

EXAMPLE = Path(__file__).parent.parent / "data" / "example.yaml"


def default_home() -> Path:
    return Path(os.environ.get("EVENT_PANEL_HOME") or ".event_panel").expanduser().absolute()


def command(home: Path, *arguments: object) -> str:
    """Return an `event-panel` command for this home, which can be pasted into a shell."""
    line = shlex.join(["event-panel", *map(str, arguments)])
    if "EVENT_PANEL_HOME" in os.environ or home != default_home():
        return f"EVENT_PANEL_HOME={shlex.quote(str(home))} {line}"
    return line


def require_sqlite_folder(folder: Path) -> None:
    """Dagster and MLflow put the path into a URL unescaped, and would then write somewhere else."""
    if odd := re.search(r"\?|%[0-9A-Fa-f]{2}", str(folder)):
        raise Refusal(
            f"SQLite cannot be used under {folder}, whose path holds {odd[0]}. Set EVENT_PANEL_HOME to another"
        )


def mutex(home: Path, study: str) -> BaseFileLock:
    """Return the study's file lock. It is freed when its holder dies, and its own thread may take it again."""
    return FileLock(home / "running" / study, is_singleton=True)


@contextmanager
def exclusive(home: Path, study: str) -> Iterator[None]:
    """Wait until no other process works on the study, and keep the others out during the block."""
    held = mutex(home, study)
    with writing(Path(held.lock_file)):
        Path(held.lock_file).parent.mkdir(parents=True, exist_ok=True)
        try:
            held.acquire(timeout=0)
        except Timeout:
            logging.getLogger("event_panel").warning(f"Another run of {study} is under way. Waiting for it to end.")
            held.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        held.release()


def example_recipe(home: Path) -> Path:
    """Return the recipe of the bundled study, copied into the home so that its lock has a place."""
    path = home / "example" / EXAMPLE.name
    if not path.exists():
        with atomic(path) as temporary:
            temporary.write_bytes(EXAMPLE.read_bytes())
    return path
