"""Tells a study that a later release reads differently, or refuses, from one that was edited."""

from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime
from itertools import islice, product
from pathlib import Path
from typing import Any

from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.input_files import files_digest, own_files, read_inputs
from event_panel.lock.format import Lock
from event_panel.lock.ledger import Entry, lock_entries
from event_panel.recipe import Recipe

# The keys that answer a refusal of files which an earlier release read. * is any stream.
REMEDIES = (
    *("identifiers", "prices.exchange", "prices.adjusted", "prices.jumps", "prices.returns", "prices.holidays"),
    *(f"prices.columns.{role}" for role in ("return", "price_factor", "return_factor", "previous_close", "change")),
    *("prices.columns.split", "prices.columns.adj_close"),
    *("streams.*.columns.asset", "streams.*.match_case", "attributes.match_case"),
)
MOST_TRIED = 5000  # ways to take the remedies back


def is_as_locked(recipe: Recipe, entries: list[Entry]) -> bool:
    """Whether neither the recipe nor its files have changed since the last lock. It reads no data."""
    last = lock_entries(entries)[-1]
    is_same = last["recipe"] == digest(recipe.written) if "recipe" in last else _is_older(recipe.path, last)
    return is_same and files_are_as_locked(recipe, entries)


def files_are_as_locked(recipe: Recipe, entries: list[Entry]) -> bool:
    """Whether the data files are byte for byte those of the last lock. Format 1 tells only by their times."""
    last = lock_entries(entries)[-1]
    if "files" in last:
        return bool(last["files"] == files_digest(recipe))
    return all(_is_older(path, last) for path in own_files(recipe))


def is_read_anew(recipe: Recipe, entries: list[Entry]) -> bool:
    """Whether the files are those of the last lock, with at most a first table of identifiers added."""
    return any(files_are_as_locked(each, entries) for each in (recipe, recipe.model_copy(update={"identifiers": None})))


def only_answers_a_refusal(recipe: Recipe, dataset: Dataset, lock: Lock, entries: list[Entry]) -> bool:
    """Whether this release refuses the study as it was locked, and the recipe has changed in REMEDIES alone."""
    locked = lock_entries(entries)[-1].get("recipe")
    for written in (each for each in islice(_without_remedies(recipe, lock), MOST_TRIED) if digest(each) == locked):
        as_locked = recipe.model_copy(update=dict(Recipe.model_validate(written, context=written)))
        try:
            read_inputs(as_locked, dataset.store, dataset.workers)
        except Refusal:
            return files_are_as_locked(as_locked, entries)
    return False


def _without_remedies(recipe: Recipe, lock: Lock) -> Iterator[dict[str, Any]]:
    """The written recipe with each remedy kept, removed or at its locked value, since the ledger has only a digest."""
    keys = {
        tuple(name if part == "*" else part for part in key.split("."))
        for key in REMEDIES
        for name in (*recipe.streams, "")
    }
    keys = {key for key in keys if key[-1] in _section(recipe.written, key)}
    frozen = lock.settings["prices"]
    was: dict[tuple[str, ...], str] = {
        ("prices", "exchange"): frozen["exchange"],
        ("prices", "adjusted"): str(frozen["adjusted"]).lower(),
    }
    for choices in product(*([(key, "keep"), (key, "remove"), *[(key, "restore")] * (key in was)] for key in keys)):
        written = deepcopy(recipe.written)
        for key, choice in choices:
            if choice == "restore":
                _section(written, key)[key[-1]] = was[key]
            elif choice == "remove":
                del _section(written, key)[key[-1]]
                if "columns" in key and not _section(written, key):
                    del _section(written, key[:-1])["columns"]
        yield written


def _section(written: dict[str, Any], key: tuple[str, ...]) -> dict[str, Any]:
    """The mapping that holds a key, or an empty one."""
    for name in key[:-1]:
        written = written.get(name) or {}
    return written


def _is_older(file: Path, entry: Entry) -> bool:
    return file.stat().st_mtime < datetime.fromisoformat(entry["at"]).timestamp() + 1
