"""The store's size, and pruning what no lock refers to."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from filelock import Timeout

from event_panel.arms.trials import Outcome
from event_panel.core.errors import Fault, Refusal
from event_panel.core.exclusive import turn_lock
from event_panel.core.series import Bars
from event_panel.core.store import Store
from event_panel.dataset.labels import Labels
from event_panel.dataset.sequences import Events
from event_panel.governance.record import read_references
from event_panel.sources import StreamTable

# The other kinds are a few kilobytes a study.
PRUNED = (Bars, Events, Labels, StreamTable, Outcome, bytes)


def sizes(home: Path) -> dict[str, int]:
    """Bytes in each folder of the home."""
    found: Counter[str] = Counter()
    for file in home.rglob("*"):
        found[file.relative_to(home).parts[0]] += file.lstat().st_size if file.is_file() else 0
    return dict(sorted((+found).items()))


def unreferenced(home: Path) -> list[Path]:
    """Results, reports, ledgers and the records of MLflow and Dagster are never among them."""
    store, wanted = Store(home), set()
    for copies in home.glob("studies/*"):
        if (references := read_references(copies)) is None:
            raise Refusal(Fault("does not say what its lock refers to. Run `event-panel lock` on its recipe", copies))
        wanted |= {*references.source.values(), *references.bars.values(), *references.events.values()}
        wanted |= {*references.others, *references.placebos}
    for file in _files(store, Outcome):
        if file.stem in wanted and (outcome := store.get(Outcome, file.stem)) and outcome.weights:
            wanted.add(outcome.weights)
    stale = [file for kind in PRUNED for file in _files(store, kind) if file.stem not in wanted]
    return stale + [path for folder in ("store", "results", "studies") for path in (home / folder).rglob(".*.tmp")]


def size_of(paths: list[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def prune(home: Path) -> int:
    """Returns the bytes freed."""
    with ExitStack() as turns:
        for file in home.glob("turns/*.turn"):
            try:
                turns.enter_context(turn_lock(file).acquire(timeout=0))
            except Timeout:
                raise Refusal(f"the study {file.stem} is running. Prune when it has ended") from None
        paths = unreferenced(home)
        freed = size_of(paths)
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return freed


def _files(store: Store, kind: type) -> Iterator[Path]:
    pattern = store.path(kind, "*")
    return pattern.parent.glob(pattern.name)
