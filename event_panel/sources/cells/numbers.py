"""Cells -> numbers, however they are spelt. NaN is an empty cell."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.series import Array
from event_panel.sources.cells.table import Table, mask

EMPTY = ("", ".", "-", "--", "\u2013", "\u2014", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "#n/a n/a")
_CURRENCY = (
    r"(?:US|HK|[ACR])\$|[$\x{a2}-\x{a5}\x{20a0}-\x{20c0}]|USD|EUR|GBP|JPY|CHF|CAD|AUD|SEK|NOK|DKK|INR|CNY|HKD|kr\.?"
)
_SUFFIXES = {"K": "e3", "M": "e6", "B": "e9", "T": "e12", "%": "e-2"}
_WHOLE = r"\d*|[1-9]\d{0,2}(?:MARK\d{2,3})*MARK\d{3}"
# A number that can be read in one way only, if POINT is the decimal mark.
_PROOF = (
    r"^[^\d.,]*(?:[\d 'MARK]*POINT(?:\d{1,2}|\d{4,})|(?:0|\d{4,}|\d+["
    r" 'MARK]\d+)POINT\d+|\d+(?:MARK\d+){2,}(?:POINT\d+)?)[^\d.,]*$"
)
_NO_PROOF = r"\.\d\d?\.|^\s*[\pL_]{4}"  # 31.01.2024, and words


def _pattern(template: str, comma: bool) -> str:
    point, mark = (",", r"\.") if comma else (r"\.", ",")
    return template.replace("POINT", point).replace("MARK", mark)


def is_empty(cells: pa.Array) -> Array:
    return mask(pc.is_in(pc.utf8_lower(cells), pa.array(EMPTY)))


class Numbers:
    """Reads a table's columns under one decimal mark: the recipe's, or the one that its cells prove."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def read(self, column: int) -> Array:
        """Records a fault for each cell that is not a number."""
        values, bad = self.attempt(column)
        self.flag(column, bad)
        return values

    def flag(self, column: int, bad: Array) -> None:
        mark = " with a decimal comma" if bad.any() and self._comma else ""
        self.table.flag(
            bad, lambda row: f"{self.table.cell(column, row)}, which is not a number{mark}. Correct or empty it"
        )

    def attempt(self, column: int) -> tuple[Array, Array]:
        """The values, and which cells are not numbers."""
        cells = self.table.columns[column]
        is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
        is_plain = self.table.settings.decimal != "comma" and self.table.delimiter in (",", None)
        values = None
        if not pa.types.is_temporal(cells.type) and (is_plain or not is_text):
            values = _cast(cells)
        if values is not None:
            bad = np.isinf(values)
        else:
            values, bad = self._spelt(column)
        return np.where(bad, np.nan, values) if bad.any() else values, bad

    def _spelt(self, column: int) -> tuple[Array, Array]:
        cells, comma = self.table.text(column), self._comma
        if comma is not None and (values := _quickly(cells, comma)) is not None:
            return values, np.isinf(values)
        coded = cells.dictionary_encode()
        cells, place = coded.dictionary, coded.indices.to_numpy()
        if comma is None:
            self._refuse_if_ambiguous(column, cells, place)
        empty = is_empty(cells)
        cells = pc.if_else(pa.array(empty), None, cells)
        if (values := _quickly(cells, bool(comma))) is None:
            values = _cast(_plain(cells, bool(comma)))
        assert values is not None
        return values[place], (~np.isfinite(values) & ~empty)[place]

    def _refuse_if_ambiguous(self, column: int, cells: pa.Array, place: Array) -> None:
        table = self.table
        marks = ".," if table.delimiter == ";" else ","
        either = mask(pc.match_substring_regex(cells, rf"^[^A-Za-z\d]*[1-9]\d{{0,2}}[{marks}]\d{{3}}\D*$"))
        if either.any():
            row = int(either[place].argmax())
            raise table.refusal(
                f"on line {table.lines[row]} {table.cell(column, row)}, and nothing in the file says whether that "
                f"mark is for decimals or thousands. Set {table.setting('decimal')} to point or comma"
            )

    @cached_property
    def _comma(self) -> bool | None:
        if self.table.settings.decimal:
            return self.table.settings.decimal == "comma"
        texts = [each.cast(pa.string()) for each in self.table.columns if "string" in str(each.type)]
        for rows in (10, None) if texts else ():
            cells = pa.chunked_array([each[:rows] for each in texts])
            cells = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))).unique()
            cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _NO_PROOF)))
            cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2019", "'")
            points, commas = (
                mask(pc.match_substring_regex(cells, _pattern(_PROOF, each))).sum() for each in (False, True)
            )
            if points or commas:
                return bool(commas > points)
        return None


def _cast(cells: pa.Array) -> Array | None:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells[:1].cast(pa.float64(), safe=False)  # fails sooner than the whole column would
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return None


def _quickly(cells: pa.Array, comma: bool) -> Array | None:
    """The commonest spellings, without regular expressions."""
    if not comma:
        return _cast(pc.ascii_ltrim(cells, "$"))
    has_points = pc.any(pc.match_substring(cells, ".")).as_py()
    return None if has_points else _cast(pc.replace_substring(cells, ",", "."))


def _plain(cells: pa.Array, comma: bool) -> pa.Array:
    """Each number as a program would write it, and null for what is none."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    cells = pc.replace_substring_regex(cells, rf"{_CURRENCY}|[ '\x{{2019}}]", "")
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    number = _pattern(rf"^[+-]?(?:{_WHOLE})(?:POINT\d*)?(?:[eE][+-]?\d+|[KMBT%])?$", comma)
    valid = pc.and_(pc.match_substring_regex(cells, number), pc.match_substring_regex(cells, r"^[+-]?[.,]?\d"))
    cells = pc.replace_substring(pc.if_else(valid, cells, None), "." if comma else ",", "")
    for old, new in {",": ".", **_SUFFIXES}.items():
        cells = pc.replace_substring(cells, old, new)
    return cells
