"""Text from bytes, counts, lists and tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit

_FORMULA = r"^(\s*[=+@-]|[\t\r])"


def decode(content: bytes, encoding: str | None = None) -> str:
    """Decode in the given encoding, else by byte-order mark, else as UTF-8, else as Windows-1252."""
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


def csv_chunks(table: pa.Table) -> Iterator[str]:
    """Yield a table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = pa.array([re.sub(_FORMULA, r"'\1", name) for name in table.column_names], pa.string())
    yield ",".join(_quoted(names).to_pylist()) + "\n"
    for batch in table.to_batches(100_000):
        if len(batch):
            lines = pc.binary_join_element_wise(*map(_cells, batch.columns), ",")
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # a lone empty cell is still a row
            yield "\n".join(lines.to_pylist()) + "\n"


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_plain = pa.types.is_primitive(column.type) and not pa.types.is_interval(column.type)
    if is_plain or pa.types.is_decimal(column.type):
        return column.cast(pa.string()).fill_null("")
    if "string" not in str(column.type) or pa.types.is_nested(column.type):
        column = pa.array([None if each is None else str(each) for each in column.to_pylist()], pa.string())
    return _quoted(pc.replace_substring_regex(column.cast(pa.string()).fill_null(""), _FORMULA, r"'\1"))


def _quoted(cells: pa.Array) -> pa.Array:
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), enclosed, cells)
