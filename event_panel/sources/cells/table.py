"""A file's cells under their headers, with the line of each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Array
from event_panel.recipe.inputs import FileSettings
from event_panel.sources.cells.headers import KNOWN, SPELLINGS, squeezed

SHOWN = 5  # faults of one kind in one file


class EmptyFile(Refusal):
    """A file without a row of data."""


@dataclass(frozen=True)
class Table:
    file: Path
    settings: FileSettings
    key: Key  # the recipe's section
    header_line: int | None
    names: list[str]
    columns: list[pa.Array]  # text, unless the file has types of its own
    lines: Array  # the row's number in a Parquet file
    faults: Faults  # of its cells, gathered while they are read
    tickers: list[str] | None = None  # from a second header row
    delimiter: str | None = None
    unwanted: Counter[str] = field(default_factory=Counter)  # the rows that `where` left out, by header and value

    def __len__(self) -> int:
        return len(self.lines)

    def setting(self, name: str) -> str:
        return ".".join(map(str, (*self.key, name)))

    def take(self, rows: Array) -> Self:
        return replace(self, columns=[column.take(rows) for column in self.columns], lines=self.lines[rows])

    def refusal(self, message: str) -> Refusal:
        """A fault of the header or of the whole file, after those found so far."""
        return Refusal(*self.faults, Fault(message, self.file, self.header_line))

    def flag(self, rows: Array, describe: Callable[[int], str]) -> None:
        """Record a fault for each row of a mask."""
        self.faults.extend(capped(rows.nonzero()[0], lambda at: Fault(describe(at), self.file, int(self.lines[at]))))

    def cell(self, column: int, row: int) -> str:
        return f"{self.names[column] or f'column {column + 1}'} is {str(self.columns[column][row].as_py())[:80]!r}"

    def text(self, column: int) -> pa.Array:
        """Trimmed, and empty where there is nothing."""
        cells = self.columns[column]
        if pa.types.is_floating(cells.type):
            with suppress(pa.ArrowInvalid):  # whole numbers of 12 digits would get an exponent
                cells = cells.cast(pa.int64())
        if not pa.types.is_string(cells.type):
            cells = cells.cast(pa.string())
        return pc.utf8_trim_whitespace(cells.fill_null(""))

    def named(self, header: str, setting: str, among: Iterable[int] | None = None) -> int:
        """The column that the recipe names."""
        among = range(len(self.names)) if among is None else list(among)
        exact = [at for at in among if self.names[at] == header.strip()]
        found = exact or [at for at in among if squeezed(self.names[at]) == squeezed(header)]
        if not found:
            raise self.refusal(
                f"there is no column {header!r} ({self.setting(setting)}). {suggest(header, self.names)}"
            )
        return self._only(found)

    def role(self, role: str, among: Iterable[int] | None = None) -> int | None:
        """The column that plays a role, by the recipe's `columns` or else by its header."""
        given = self.settings.headers
        if role in self.settings.columns:
            return self.named(given[role], f"columns.{role}", among) if role in given else None
        words = {at: squeezed(self.names[at]) for at in (range(len(self.names)) if among is None else among)}
        free = set(words.values()).difference(map(squeezed, given.values()))
        for spelling in filter(free.__contains__, SPELLINGS[role]):
            return self._only([at for at, word in words.items() if word == spelling])
        return None

    def required(self, *roles: str) -> list[int]:
        found = [self.role(role) for role in roles]
        if missing := [role for role, at in zip(roles, found, strict=True) if at is None]:
            example = ", ".join(f"{role}: HEADER" for role in missing)
            raise self.refusal(
                f"has no {' or '.join(missing)} column among {self.listed()}. Add it, or name it with "
                f"{self.setting('columns')}: {{{example}}}{self.encoding_hint()}"
            )
        return [at for at in found if at is not None]

    def listed(self) -> str:
        return ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)

    def encoding_hint(self) -> str:
        """A sentence to end a refusal with, if no header is known or some may have been decoded wrongly."""
        if "".join(self.names).isascii() and KNOWN.intersection(map(squeezed, self.names)):
            return ""
        return f". If the headers look garbled, first set {self.setting('encoding')}, as in gbk or cp1250"

    def _only(self, found: list[int]) -> int:
        if any(not self.columns[at].equals(self.columns[found[0]]) for at in found[1:]):
            places = " and ".join(str(at + 1) for at in found[:2])
            raise self.refusal(f"columns {places} are both called {self.names[found[0]]!r}. Rename or remove one")
        return found[0]


def capped(rows: Sequence[int] | Array, fault: Callable[[int], Fault]) -> list[Fault]:
    """The faults of the first few rows, and a count of the rest."""
    faults = [fault(int(at)) for at in rows[:SHOWN]]
    if len(rows) > SHOWN:
        faults[-1] = replace(faults[-1], message=f"{faults[-1].message} (and {len(rows) - SHOWN:,} more like it)")
    return faults


def mask(flags: pa.Array) -> Array:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def distinct_texts(cells: pa.Array) -> tuple[list[str], Array]:
    """Each different text, and for each cell its place among them."""
    coded = cells.dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()
