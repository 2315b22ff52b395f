"""Whether a recipe and its files are those of the last lock, told without building anything."""

from datetime import datetime
from pathlib import Path

from event_panel.core.digest import digest
from event_panel.dataset.input_files import files_digest, own_files
from event_panel.governance.ledger import Entry, lock_entries
from event_panel.recipe import Recipe


def files_are_as_locked(recipe: Recipe, entries: list[Entry]) -> bool:
    """Whether the data files are byte for byte those of the last lock. Format 1 tells only by their times."""
    last = lock_entries(entries)[-1]
    if "files" in last:
        return bool(last["files"] == files_digest(recipe))
    return all(_is_older(path, last) for path in own_files(recipe))


def is_as_locked(recipe: Recipe, entries: list[Entry]) -> bool:
    """Whether neither the recipe nor its files have changed since the last lock. It reads no data."""
    last = lock_entries(entries)[-1]
    is_same = last["recipe"] == digest(recipe.written) if "recipe" in last else _is_older(recipe.path, last)
    return is_same and files_are_as_locked(recipe, entries)


def _is_older(file: Path, entry: Entry) -> bool:
    return file.stat().st_mtime < datetime.fromisoformat(entry["at"]).timestamp() + 1
