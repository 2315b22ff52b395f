"""Dated rows of prices, as the files give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array

BASES = ("adj_close", "close", "return")  # a file needs one of them
BREAK = "break"  # a column that is above 0 where the move into that row is unknown


@dataclass(frozen=True)
class Quotes:
    """Rows as the files give them. `columns` has `close`, `adj_close` or `return`, and any other of FIELDS."""

    tickers: Sequence[str]
    ticker: Array  # index into tickers
    date: Array
    columns: dict[str, Array]
    files: Sequence[Path]
    file: Array  # index into files
    line: Array

    def __len__(self) -> int:
        return len(self.date)

    def take(self, rows: Any) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        places = {name: getattr(self, name)[rows] for name in ("ticker", "date", "file", "line")}
        return replace(self, columns=columns, **places)

    def fault(self, row: int, message: str) -> Fault:
        return Fault(message, self.files[self.file[row]], int(self.line[row]))


def is_priced(columns: dict[str, Array]) -> Array:
    """Whether each row has a price or a return."""
    return ~np.isnan(reduce(np.fmax, (columns[name] for name in BASES if name in columns)))


def by_ticker(blocks: list[Quotes]) -> Iterator[Quotes]:
    """Each ticker's rows from all the blocks, which are used up."""
    if not blocks:
        return
    names = sorted({name for block in blocks for name in block.tickers})
    rank = {name: at for at, name in enumerate(names)}
    ticker = np.concatenate([np.array([rank[name] for name in each.tickers], np.int32)[each.ticker] for each in blocks])
    block = np.repeat(np.arange(len(blocks), dtype=np.int32), [len(each) for each in blocks])
    files = {file: at for at, file in enumerate(dict.fromkeys(each.files[0] for each in blocks))}
    file = np.array([files[each.files[0]] for each in blocks], np.int32)[block]
    date, line = (np.concatenate([getattr(each, name) for each in blocks]) for name in ("date", "line"))
    given = [set(each.columns) for each in blocks]
    columns = {
        name: np.concatenate(
            [each.columns.pop(name) if name in each.columns else np.full(len(each), np.nan) for each in blocks]
        )
        for name in set().union(*given)
    }
    whole = Quotes(names, ticker, date, columns, list(files), file, line)
    order = np.argsort(ticker, kind="stable")
    for name, rows in zip(
        names, np.split(order, np.cumsum(np.bincount(ticker, minlength=len(names)))[:-1]), strict=True
    ):
        own = whole.take(rows)
        sources = np.unique(block[rows]).tolist()
        for role, what in (("adj_close", "an adjusted close"), ("return", "returns")):
            if len({role in given[at] for at in sources}) > 1:
                some = ", ".join(sorted({blocks[at].files[0].name for at in sources})[:4])
                raise Refusal(own.fault(0, f"only some files of {name} have {what} ({some}). Export them alike"))
        if len(own):
            kept = set().union(*(given[at] for at in sources))
            yield replace(own, tickers=[name], columns={each: own.columns[each] for each in kept})
