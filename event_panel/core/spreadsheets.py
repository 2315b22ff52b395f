"""CSV that a spreadsheet opens without running any of it."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"^(\s*[=+@-]|[\t\r])"


def csv_chunks(table: pa.Table) -> Iterator[str]:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front, as spreadsheets do it."""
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
    if (pa.types.is_primitive(column.type) and not pa.types.is_interval(column.type)) or pa.types.is_decimal(
        column.type
    ):
        return column.cast(pa.string()).fill_null("")
    if "string" not in str(column.type) or pa.types.is_nested(column.type):
        column = pa.array([None if each is None else str(each) for each in column.to_pylist()], pa.string())
    return _quoted(pc.replace_substring_regex(column.cast(pa.string()).fill_null(""), _FORMULA, r"'\1"))


def _quoted(cells: pa.Array) -> pa.Array:
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), enclosed, cells)
