"""CSV, Parquet and workbooks -> a table. The libraries parse; this chooses the separator and the sheet."""

import csv
import io
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from event_panel.core.errors import Fault, Faults, Key, Refusal, cause_of, suggest
from event_panel.core.files import open_parquet
from event_panel.core.text import decode
from event_panel.recipe.inputs import Factors, FileSettings, Identifiers, Macro, Prices, Stream, Universe
from event_panel.sources.cells import limits
from event_panel.sources.cells.header_row import Head, Row, find_head, is_note, known_names
from event_panel.sources.cells.headers import FIELDS, KNOWN, SPELLINGS, squeezed
from event_panel.sources.cells.table import EmptyFile, Table, capped, mask

TEXT = (".csv", ".tsv", ".txt")
PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TEXT, *(f"{suffix}.gz" for suffix in TEXT), *PARQUET, *WORKBOOK)

DELIMITERS = ",;\t|"
HEAD_ROWS = 40  # a title may stand this far above the header
BATCH_CELLS = 500_000  # held as Python objects at a time
_FIGURES = {word for role in FIELDS if "return" not in role for word in SPELLINGS[role]}


@dataclass(frozen=True)
class Piece:
    """A file, or a stretch of its rows that is read as if it were a file."""

    file: Path
    content: Path | None = None  # where the stretch lies: in the file, or in its unpacked copy
    span: range | None = None  # bytes of text, or row groups of Parquet
    header: bytes = b""  # the lines above the file's first row
    skipped: int = 0  # the lines between the header and the stretch


def read_piece(piece: Piece, settings: FileSettings, key: Key) -> Table:
    table, name = Table(piece.file, settings, key, None, [], [], np.empty(0, int), Faults()), piece.file.name.lower()
    with refusing_damage(piece.file):
        if name.endswith(WORKBOOK):
            return _without_blanks(_workbook(table))
        return _without_blanks(_parquet(table, piece) if name.endswith(PARQUET) else _delimited(table, piece))


@contextmanager
def refusing_damage(file: Path) -> Iterator[None]:
    """Turn a damaged or unreadable file into a refusal."""
    try:
        yield
    except (OSError, pa.ArrowException, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        cause = cause_of(error).partition("\n")[0]
        raise Refusal(Fault(f"cannot be read: {cause}. Save or download it again", file)) from None


def parquet_bytes(group: pq.RowGroupMetaData) -> int:
    """About how much memory a row group takes when it is read."""
    return int(max(group.total_byte_size, 8 * group.num_rows * group.num_columns))


def _parquet(table: Table, piece: Piece) -> Table:
    with open_parquet(table.file) as opened:
        groups = piece.span or range(opened.num_row_groups)
        size = sum(parquet_bytes(opened.metadata.row_group(at)) for at in groups)
        limits.require_size(table.file, size, limits.MAX_AT_ONCE, table.file.stat().st_size)
        content = opened.read_row_groups(groups, use_threads=False)
    columns = [column.combine_chunks() for column in content.columns]
    columns = [each.dictionary_decode() if pa.types.is_dictionary(each.type) else each for each in columns]
    names = ["" if name.startswith("__index_level_") else name.strip() for name in content.column_names]
    table = replace(table, names=names, columns=columns, lines=np.arange(len(content)) + piece.skipped + 1)
    # pandas writes a two-level header as "('Close', 'AAPL')".
    pairs = [name[2:-2].split("', '") if name.startswith("('") else [name, ""] for name in names]
    if any(name.startswith("('") for name in names) and all(len(pair) == 2 for pair in pairs):
        fields, tickers = sorted(map(list, zip(*pairs, strict=True)), key=lambda row: -known_names(row, KNOWN))
        return replace(table, names=fields, tickers=tickers)
    return table


def _workbook(table: Table) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    limits.require_small_workbook(table.file)
    sheets, cells = {}, 0
    try:
        book = CalamineWorkbook.from_path(str(table.file))
        for name in book.sheet_names:
            sheets[name] = sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells += (sheet.total_height + 1) * sheet.width
            limits.require_cells(table.file, cells)
    except CalamineError as error:
        raise table.refusal(f"is not a workbook that can be read ({error}). Save it again as .xlsx") from None

    def rows(name: str) -> Iterator[Row]:
        for row in sheets[name].iter_rows() if sheets[name].height else ():
            yield [_cell_text(cell) for cell in row]

    heads = {name: find_head(list(islice(rows(name), HEAD_ROWS)), table) for name in sheets}
    if (chosen := table.settings.sheet) is None:
        dated = [name for name, head in heads.items() if head.evidence[2] > 1]
        if len(dated) > 1:
            raise table.refusal(f"has data on the sheets {', '.join(dated)}. Choose one with {table.setting('sheet')}")
        chosen = dated[0] if dated else max(heads, key=lambda name: heads[name].evidence)
    elif chosen not in sheets:
        raise table.refusal(f"has no sheet {chosen!r}. {suggest(chosen, sheets)}")
    head = heads[chosen]
    return _from_rows(_headed(table, head), islice(enumerate(rows(chosen), start=1), head.body, None))


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _bytes(piece: Piece) -> bytes:
    if piece.content and piece.span:
        with piece.content.open("rb") as file:
            file.seek(piece.span.start)
            return piece.header + file.read(len(piece.span))
    if piece.file.suffix.lower() == ".gz":
        return b"".join(limits.unpacked_blocks(piece.file, limits.MAX_AT_ONCE))
    limits.require_size(piece.file, piece.file.stat().st_size, limits.MAX_AT_ONCE)
    return piece.file.read_bytes()


def _delimited(table: Table, piece: Piece) -> Table:
    text = unicodedata.normalize("NFC", decode(_bytes(piece), table.settings.encoding))
    if "\0" in text:
        raise table.refusal(
            f"holds NUL bytes, so it is not plain text. Save it as CSV, or set {table.setting('encoding')}"
        )
    start = text[: 4096 + 8 * max(text.find("\n"), 0) * HEAD_ROWS].splitlines(keepends=True)[:HEAD_ROWS]
    heads = {}
    for delimiter in DELIMITERS:
        if delimiter == "," or any(delimiter in line for line in start):
            rows = dict(_numbered(start, delimiter, 0))
            heads[delimiter] = find_head([rows.get(line, []) for line in range(1, len(start) + 1)], table)
    delimiter = max(heads, key=lambda each: heads[each].evidence)
    head = heads[delimiter]
    table = replace(_headed(table, head), delimiter=delimiter)
    body = text[sum(map(len, start[: head.body])) : len(text) - _footer_length(table, text)].encode()
    del text
    kinds, above = [pa.string()] * len(head.names), head.body + piece.skipped
    columns = None
    if (typed := _plain_types(table, start[head.body : head.body + 1])) is not None:
        columns = _rectangle(body, delimiter, typed)
    if (columns := columns or _rectangle(body, delimiter, kinds)) is not None:
        return replace(table, columns=columns, lines=np.arange(len(columns[0])) + above + 1)
    return _from_rows(table, _numbered(io.StringIO(body.decode(), newline=""), delimiter, above))


def _numbered(lines: Iterable[str], delimiter: str, above: int) -> Iterator[tuple[int, Row]]:
    """Each row with the line on which it starts. A quoted cell may hold line ends."""
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), above + 1
    for row in reader:
        yield line, row
        line = above + reader.line_num + 1


def _footer_length(table: Table, text: str) -> int:
    """The number of characters in the notes at the end of a file in which every row has a date."""
    is_dated = isinstance(table.settings, Prices | Factors | Stream | Macro)
    lines = text[-2000:].splitlines(keepends=True)[:0:-1] if is_dated else []
    cells = (next(csv.reader([line], delimiter=table.delimiter or ","), []) for line in lines)
    return sum(map(len, lines[: len([*takewhile(lambda row: is_note(row, len(table.names)), cells)])]))


def _plain_types(table: Table, first: list[str]) -> list[pa.DataType] | None:
    """Where prices start with plain numbers, the parser is asked for numbers, which saves a pass."""
    cells = first[0].rstrip().split(",") if first else []
    if (
        not isinstance(table.settings, Prices)
        or table.delimiter != ","
        or table.settings.decimal
        or len(cells) != len(table.names)
    ):
        return None
    named = {squeezed(table.settings.headers.get(role, "")) for role in ("date", "asset")}
    plain = [
        squeezed(name) in _FIGURES - named and cell.replace(".", "", 1).isdigit()
        for name, cell in zip(table.names, cells, strict=True)
    ]
    return [pa.float64() if each else pa.string() for each in plain] if any(plain) else None


def _rectangle(body: bytes, delimiter: str, kinds: list[pa.DataType]) -> list[pa.Array] | None:
    """The fast path: one row a line, all of the header's width."""
    names = list(map(str, range(len(kinds))))
    try:
        content = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=min(len(body) + 1, 1 << 30)),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, kinds, strict=True)), null_values=[""], check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if b'"' in body and (f'{delimiter} "'.encode() in body or len(content) != len(body.splitlines())):
        return None
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in content.columns]


def _from_rows(table: Table, numbered: Iterable[tuple[int, Row]]) -> Table:
    width = len(table.names)
    # A list of spells that is typed by hand stops where a row has no more to say.
    is_spells = isinstance(table.settings, Universe | Identifiers)
    least = 1 if is_spells else max(at + 1 for at, name in enumerate(table.names) if name)
    rows: list[Row] = []
    lines, ragged, batches = [], [], []

    def flush() -> None:
        batches.append([pa.array(cells, pa.string()) for cells in (zip(*rows, strict=True) if rows else [()] * width)])
        rows.clear()

    for line, row in numbered:
        if len(row) != width:
            if not "".join(row).strip(" \t\xa0`"):
                continue
            if len(row) < least or "".join(row[width:]).strip():
                ragged.append((line, row))
                continue
            row = (row + [""] * width)[:width]
        rows.append(row)
        lines.append(line)
        if len(rows) * width > BATCH_CELLS:
            flush()
    flush()

    def fault(at: int) -> Fault:
        line, row = ragged[at]
        found = f"{(table.delimiter or ',').join(row)[:80]!r} has {len(row)} cells, and the header has {width}"
        return Fault(
            f"{found}. Mend or remove the line; a cell that holds the separator needs quotes", table.file, line
        )

    table.faults.extend(capped(range(len(ragged)), fault))
    columns = [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]
    return replace(table, columns=columns, lines=np.array(lines, int))


def _headed(table: Table, head: Head) -> Table:
    if not any(head.names):
        raise EmptyFile(*table.refusal("is empty. Export it again, or take it out of the path").faults)
    if head.row < 0:
        raise table.refusal("has no header. Add a first line that names the columns")
    return replace(table, header_line=head.row + 1, names=head.names, tickers=head.tickers)


def _without_blanks(table: Table) -> Table:
    """Leave out the rows, and the columns without a header, that hold nothing at all."""

    def is_blank(cells: pa.Array) -> np.ndarray:
        if not pa.types.is_string(cells.type):
            return mask(cells.is_null())
        return ~mask(pc.greater(pc.binary_length(pc.ascii_trim_whitespace(cells)), 0))

    has_full_column = any(not each.null_count and not pa.types.is_string(each.type) for each in table.columns)
    blank = np.arange(0 if has_full_column else len(table))
    for column in sorted(table.columns, key=lambda each: pa.types.is_string(each.type)):
        if len(blank):
            blank = blank[is_blank(column if len(blank) == len(table) else column.take(blank))]
    if len(blank):
        table = table.take(np.delete(np.arange(len(table)), blank))
    kept = [at for at, name in enumerate(table.names) if name or not is_blank(table.columns[at]).all()]
    names, columns = [table.names[at] for at in kept], [table.columns[at] for at in kept]
    return replace(table, names=names, columns=columns, tickers=table.tickers and [table.tickers[at] for at in kept])
