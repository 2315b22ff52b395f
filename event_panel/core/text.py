"""Text from bytes, and from counts and lists."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from bs4.dammit import UnicodeDammit


def decode(content: bytes, encoding: str | None = None) -> str:
    """In the given encoding, else by byte-order mark, else as UTF-8, else as Windows-1252."""
    known = [encoding] if encoding else []
    return UnicodeDammit(content, known, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def counted(number: int, thing: str) -> str:
    """As in `1 day` and `1,200 days`."""
    return f"{number:,} {thing}" if number == 1 else f"{number:,} {thing}s"


def matching(patterns: Iterable[str], events: Iterable[str]) -> set[str]:
    """The events that a pattern such as `surprise.*` fits. A rule's name stands for all of its states."""
    patterns = list(patterns)
    return {
        event
        for event in events
        for pattern in patterns
        if pattern == event or fnmatchcase(event, pattern) or fnmatchcase(event.partition(".")[0], pattern)
    }


def first_few(texts: Sequence[str], most: int) -> list[str]:
    """The first texts, and then how many more there are."""
    return list(texts) if len(texts) <= most else [*texts[:most], f"and {len(texts) - most:,} more"]


def duration(seconds: float) -> str:
    """A rough time, in the largest unit of which it has two."""
    unit, length = ("hour", 3600) if seconds >= 7200 else ("minute", 60) if seconds >= 120 else ("second", 1)
    return counted(max(round(seconds / length), 1), unit)
