"""How large a file may be. A packed file is judged before it is unpacked in full."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import pyarrow as pa

from event_panel.core.errors import Fault, Refusal

MB, GB = 10**6, 10**9
MAX_AT_ONCE = 2 * GB  # of a file that is not read in pieces
MAX_BYTES = 100 * GB
MAX_PACKING = 100  # prices pack 3 to 20 times
ANY_PACKING = 100 * MB  # a file this small when unpacked is not judged
MAX_CELLS = 20_000_000  # of a workbook
_BLOCK = 4 * MB


def require_size(file: Path, unpacked: int, limit: int, packed: int | None = None) -> None:
    """`packed` is how many bytes of the file gave `unpacked`."""
    if packed is not None and unpacked > ANY_PACKING + MAX_PACKING * packed:
        message = f"unpacks to over {MAX_PACKING} times its size, which is the limit. If it is data, save it as CSV"
        raise Refusal(Fault(message, file))
    if unpacked > limit:
        raise Refusal(Fault(f"holds over {limit / GB:g} GB, which is the limit. Split it into several files", file))


def require_cells(file: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        message = f"has over {MAX_CELLS:,} cells, the limit for a workbook. Remove stray cells, or save it as CSV"
        raise Refusal(Fault(message, file))


def unpacked_blocks(file: Path, limit: int) -> Iterator[bytes]:
    """The content of a gzip file, block by block."""
    with pa.OSFile(str(file)) as packed, pa.CompressedInputStream(packed, "gzip") as stream:
        size = 0
        while block := stream.read(_BLOCK):
            size += len(block)
            require_size(file, size, limit, packed.tell())
            yield block


def require_small_workbook(file: Path) -> None:
    """Counts the cells and the text of a zipped workbook, since its reader would load them all."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as book:
        size = sum(member.file_size for member in book.infolist())
        require_size(file, size, MAX_AT_ONCE, file.stat().st_size)
        names = book.namelist()
        shared = b"".join(book.read(name) for name in names if name.endswith("sharedStrings.xml"))
        # Each cell that refers to a shared text gets a copy of it.
        long_texts = {b"%d" % at: len(text) for at, text in enumerate(shared.split(b"</si>")) if len(text) > 200}
        cells = 0
        for name in (name for name in names if "worksheets/" in name):
            height, width = 0, 1
            with book.open(name) as sheet:
                while block := sheet.read(_BLOCK):
                    cells += block.count(b"</c>")
                    height, width = max(height, _last_row(block)), max(width, _widest(block))
                    require_cells(file, max(cells, height * width))
                    used = re.findall(rb't="s"[^<]*<v>(\d+)', block) if long_texts else ()
                    size += sum(long_texts.get(at, 0) for at in used)
                    require_size(file, size, MAX_AT_ONCE)


def _last_row(block: bytes) -> int:
    """The row of the last cell with a value in a stretch of a sheet's XML, or 0."""
    found = re.match(rb'<c r="[A-Z]+(\d{1,9})"', block[block.rfind(b"<c ", 0, max(block.rfind(b"</c>"), 0)) :])
    return int(found[1]) if found else 0


def _widest(block: bytes) -> int:
    """The number of the furthest column past Z that has a value in a stretch of a sheet's XML, or 0."""
    columns = set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', block))
    return max((reduce(lambda number, letter: 26 * number + letter - 64, each, 0) for each in columns), default=0)
