"""Cuts a large file of few columns into pieces, so that it is read on all cores and never held whole."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from event_panel.core.errors import Key, writing
from event_panel.core.files import open_parquet
from event_panel.recipe.inputs import FileSettings
from event_panel.sources.cells import limits
from event_panel.sources.cells.formats import PARQUET, WORKBOOK, Piece, parquet_bytes, read_piece, refusing_damage

PIECE_BYTES = 8 * limits.MB
MOST_COLUMNS = 200  # in a wider file the cost is per column, and pieces would multiply it
_START = 1 << 16  # bytes that hold the header


def pieces(file: Path, settings: FileSettings, key: Key, scratch: Path) -> list[Piece]:
    """The file's pieces in order; one, if it is small. A gzip file is unpacked under `scratch`."""
    name = file.name.lower()
    with refusing_damage(file):
        if name.endswith(WORKBOOK) or file.stat().st_size < PIECE_BYTES / 2:
            return [Piece(file)]
        if name.endswith(PARQUET):
            return list(_row_groups(file)) or [Piece(file)]
        content = _unpacked(file, scratch) if name.endswith(".gz") else file
        limits.require_size(file, content.stat().st_size, limits.MAX_BYTES)
        return list(_byte_ranges(file, content, settings, key)) or [Piece(file)]


def _unpacked(file: Path, scratch: Path) -> Path:
    with NamedTemporaryFile(dir=scratch, delete=False) as copy:
        for block in limits.unpacked_blocks(file, limits.MAX_BYTES):
            with writing(scratch):
                copy.write(block)
    return Path(copy.name)


def _row_groups(file: Path) -> Iterator[Piece]:
    with open_parquet(file) as opened:
        metadata = opened.metadata
    sizes = [parquet_bytes(metadata.row_group(at)) for at in range(metadata.num_row_groups)]
    limits.require_size(file, sum(sizes), limits.MAX_BYTES, file.stat().st_size)
    if metadata.num_columns > MOST_COLUMNS:
        return
    start, rows_before = 0, 0
    for stop in range(1, len(sizes) + 1):
        if stop == len(sizes) or min(sum(sizes[start:stop]), 2 * sum(sizes[stop:])) >= PIECE_BYTES:
            yield Piece(file, file, range(start, stop), skipped=rows_before)
            rows_before += sum(metadata.row_group(at).num_rows for at in range(start, stop))
            start = stop


def _byte_ranges(file: Path, content: Path, settings: FileSettings, key: Key) -> Iterator[Piece]:
    size = content.stat().st_size
    with content.open("rb") as opened:
        lines = opened.read(_START).split(b"\n")[:-1]
        start = b"\n".join([*lines, b""])
        if len(lines) < 20 or b"\0" in start or size < 2 * PIECE_BYTES:  # long lines, or UTF-16
            return
        table = read_piece(Piece(file, content, range(len(start))), settings, key)
        if not len(table) or len(table.names) > MOST_COLUMNS or table.tickers:
            return
        header = b"\n".join([*lines[: table.lines[0] - 1], b""])
        at, skipped = opened.seek(len(header)), 0
        while at < size:
            block = opened.read(PIECE_BYTES if size - at > 1.5 * PIECE_BYTES else -1) + opened.readline(_START)
            quotes = block.count(b'"')
            for _ in range(100):  # a quoted cell may hold line ends
                if quotes % 2:
                    block += (line := opened.readline(_START))
                    quotes += line.count(b'"')
            yield Piece(file, content, range(at, at + len(block)), header, skipped)
            at, skipped = at + len(block), skipped + block.count(b"\n")
