"""What each lock refers to in the store, and deleting the rest."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import Timeout

from event_panel.core.errors import Fault, Refusal
from event_panel.core.files import atomic, remove
from event_panel.core.home import mutex
from event_panel.core.store import Store, mentioned_keys
from event_panel.lock.format import Lock

FILE = "cached.json"


@dataclass(frozen=True)
class References:
    """The keys in the store behind a lock."""

    lock: str
    amendments: int
    data: list[str]
    fits: list[str]
    version: int = 1


def read_references(folder: Path) -> References | None:
    with suppress(OSError, ValueError, TypeError):
        return References(**json.loads((folder / FILE).read_bytes()))
    return None


def write_references(folder: Path, store: Store, lock: Lock, data: list[str], fits: list[str]) -> None:
    """Record a lock's keys, and all else that this run has asked the store for.

    New data replaces the old at once, so that a nightly feed does not fill the disk.
    """
    data, fits = [key.rpartition("/")[2] for key in data], list(fits)
    for file in list(store.used):
        (fits if file.parent.name in ("outcome", "bytes") else data).append(file.stem)
    before = read_references(folder) or References(lock.digest, lock.amendments, [], [])
    is_amended, is_extended = before.amendments != lock.amendments, before.lock != lock.digest
    data += [] if is_extended else before.data
    fits += [] if is_amended else before.fits
    with atomic(folder / FILE) as temporary:
        temporary.write_text(
            json.dumps(asdict(References(lock.digest, lock.amendments, sorted(set(data)), sorted(set(fits)))))
        )
    if is_extended and not is_amended:
        files = _files(store.home)
        with suppress(Refusal):
            for key in _with_mentioned(before.data, files) - _referenced(store.home, files):
                for file in files.get(key, ()):
                    remove(file)


def sizes(home: Path) -> dict[str, int]:
    """Bytes in each folder of the home."""
    found: Counter[str] = Counter()
    for file in home.rglob("*"):
        found[file.relative_to(home).parts[0]] += file.lstat().st_size if file.is_file() else 0
    return dict(sorted((+found).items()))


def unreferenced(home: Path) -> list[Path]:
    """Results, reports, ledgers, locked prices and the records of MLflow and Dagster are never among them."""
    files = _files(home)
    stale = [file for key in files.keys() - _referenced(home, files) for file in files[key]]
    return stale + [path for folder in ("store", "results", "studies") for path in (home / folder).rglob(".*.tmp")]


def size_of(paths: list[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def prune(home: Path) -> int:
    """Returns the bytes freed."""
    with ExitStack() as held:
        for file in home.glob("running/*"):
            try:
                held.enter_context(mutex(home, file.name).acquire(timeout=0))
            except Timeout:
                raise Refusal(f"the study {file.name} is running. Prune when it has ended") from None
        paths = unreferenced(home)
        freed = size_of(paths)
        for path in paths:
            remove(path)
    return freed


def _files(home: Path) -> dict[str, list[Path]]:
    """The store's files by key, those of earlier formats included."""
    files: dict[str, list[Path]] = {}
    for file in home.glob("store/*/*/[!.]*"):
        files.setdefault(file.stem, []).append(file)
    return files


def _referenced(home: Path, files: dict[str, list[Path]]) -> set[str]:
    keys: set[str] = set()
    for folder in home.glob("studies/*"):
        if found := read_references(folder):
            keys |= {*found.data, *found.fits}
        elif (folder / "references.json").exists():  # in format 1 the store alone holds the locked prices
            old = json.loads((folder / "references.json").read_bytes())
            keys |= {*old["source"].values(), *old["bars"].values()}
        elif (folder / "lock").exists():
            raise Refusal(Fault("does not say what its lock refers to. Run `event-panel lock` on its recipe", folder))
    return _with_mentioned(keys, files)


def _with_mentioned(keys: Iterable[str], files: dict[str, list[Path]]) -> set[str]:
    """An object needs those that it names, as a fit needs its weights."""
    return {*keys, *(other for key in keys for file in files.get(key, ()) for other in mentioned_keys(file))}
