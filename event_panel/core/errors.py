"""Refusals: what the user sees instead of a traceback."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong. `message` gives the value and the remedy.

    A fault in the recipe needs only its `key`: `Recipe.located` adds the file and line.
    """

    message: str
    file: Path | str | None = None
    line: int | None = None
    key: Key = ()

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return ": ".join(part for part in (place, ".".join(map(str, self.key)), self.message) if part)


class Refusal(Exception):
    """The input cannot give a right answer. Holds every fault found."""

    def __init__(self, *faults: Fault | str) -> None:
        self.faults = tuple(Fault(fault) if isinstance(fault, str) else fault for fault in faults)
        super().__init__(*self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class Faults(list[Fault]):
    """Gathers faults, so that one pass reports them all."""

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Keep the faults of a refusal raised in the block, and go on after it."""
        try:
            yield
        except Refusal as refusal:
            self.extend(refusal.faults)

    def refuse(self) -> None:
        if self:
            raise Refusal(*dict.fromkeys(self))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a refusal."""
    try:
        yield
    except OSError as error:
        remedy = "Make room or allow writing there, and run again: finished work is kept"
        raise Refusal(Fault(f"cannot be written: {cause_of(error)}. {remedy}", path)) from None


def cause_of(error: Exception) -> str:
    """The system's own few words if it has any, since Arrow wraps them in a long message."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)


def unknown_format(found: object, known: int, file: Path) -> Refusal:
    return Refusal(Fault(f"has format {found!r}, and this release reads {known}. Upgrade event-panel", file))


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = list(known)
    folded = {other.casefold(): other for other in names}
    if near := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
