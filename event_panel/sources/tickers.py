"""Reads the price files side by side, and finishes each ticker once all of its rows are in."""

import pickle
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any

import numpy as np

from event_panel.core.errors import Fault, Refusal, writing
from event_panel.core.series import Bars
from event_panel.core.workers import Workers
from event_panel.recipe import Prices
from event_panel.sources.bars import Counts, clean
from event_panel.sources.cells.dates import AmbiguousDates
from event_panel.sources.cells.formats import Piece
from event_panel.sources.cells.pieces import pieces
from event_panel.sources.cells.table import EmptyFile
from event_panel.sources.files import ticker_in
from event_panel.sources.observations import Observations, concatenated, groups
from event_panel.sources.price_file import PriceFile, read_price_file
from event_panel.sources.universe import Spell

MOST_BUCKETS = 500
Parked = dict[int, tuple[str, int]]  # for each bucket, the scratch file that has its rows and where they begin


@dataclass
class Ticker:
    """What became of one ticker's rows."""

    name: str
    file: Path
    counts: Counts = field(default_factory=Counts)
    kept: dict[str, Any] = field(default_factory=dict)
    days: list[np.datetime64] = field(default_factory=list)  # the first and last of each history
    is_member: bool = False
    refusal: Refusal | None = None


@dataclass
class ReadResult:
    """What became of all the price files."""

    tickers: list[Ticker] = field(default_factory=list)  # sorted
    offered: set[str] = field(default_factory=set)  # with those that the recipe leaves out
    refusals: list[Refusal] = field(default_factory=list)  # of files
    empty_files: list[Path] = field(default_factory=list)
    unwanted: Counter[str] = field(default_factory=Counter)  # the rows that `where` left out


@dataclass(frozen=True)
class _PieceResult:
    content: PriceFile  # with the rows that wait in memory
    finished: Ticker | None = None
    parked: Parked = field(default_factory=dict)


@dataclass(frozen=True)
class _Tasks:
    """The work that is done in parallel. A task returns all that it finds, since it may run in another process."""

    spec: Prices
    files: Sequence[Path]
    spells: dict[str, list[Spell]] | None
    keep: Callable[[Bars], Any]
    scratch: Path
    buckets: int  # 0 if the waiting rows fit in memory

    @cached_property
    def files_named(self) -> Counter[str]:
        return Counter(ticker_in(file, self.spec.file_names) for file in self.files)

    def read(self, order: str | None, piece: Piece) -> _PieceResult | Refusal:
        """A file that is one asset's own is finished at once. Other rows wait for all files."""
        try:
            content = read_price_file(piece, self.spec, order)
        except Refusal as refusal:
            return refusal.with_traceback(None)
        if content.named_by_file and piece.span is None and self.files_named[content.tickers[0]] == 1:
            return _PieceResult(replace(content, blocks=[]), finished=self.finish(content.blocks[0]))
        if self.buckets:
            return _PieceResult(replace(content, blocks=[]), parked=_park(content.blocks, self.buckets, self.scratch))
        return _PieceResult(content)

    def finish(self, rows: Observations) -> Ticker | None:
        ticker = Ticker(rows.tickers[0], rows.file_of(0) if len(rows) else rows.files[0])
        if not ticker.name or not self.spec.includes(ticker.name):
            return None
        try:
            spells = None if self.spells is None else self.spells.get(ticker.name, [])
            histories = clean(rows, self.spec, spells, ticker.counts)
        except Refusal as refusal:
            return replace(ticker, refusal=refusal.with_traceback(None))
        for bars in histories:
            ticker.kept[bars.asset] = self.keep(bars)
            ticker.days += [bars.date[0], bars.date[-1]]
            ticker.is_member |= bool(bars.member.any())
        return ticker

    def finish_bucket(self, parked: list[Parked], number: int) -> list[Ticker | None]:
        blocks = []
        for path, start in (each[number] for each in parked if number in each):
            with Path(path).open("rb") as file:
                file.seek(start)
                blocks += pickle.load(file)
        return [self.finish(rows) for rows in _by_ticker(blocks)]


def read_tickers(
    spec: Prices,
    files: Sequence[Path],
    spells: dict[str, list[Spell]] | None,
    keep: Callable[[Bars], Any],
    workers: Workers,
) -> ReadResult:
    def each(task: Callable[[Any], Any], jobs: Iterable[tuple[Any, Any]], total: int) -> dict[Any, Any]:
        return dict(workers.map(task, jobs, title="prices", total=total, light=True))

    found = ReadResult()
    with TemporaryDirectory() as scratch:
        parts: list[Piece] = []
        for file in files:
            try:
                parts += pieces(file, spec, ("prices",), Path(scratch))
            except Refusal as refusal:
                found.refusals.append(refusal)
        buckets = min(sum(piece.span is not None for piece in parts), MOST_BUCKETS)
        tasks = _Tasks(spec, files, spells, keep, Path(scratch), buckets)
        results = each(partial(tasks.read, None), enumerate(parts), len(parts))
        # A short file whose dates read both ways follows the other files, if they all agree.
        stamps = [result.content.stamps for result in results.values() if isinstance(result, _PieceResult)]
        if len(orders := {own.order for own in stamps if own and own.order}) == 1:
            ambiguous = [(at, parts[at]) for at, result in results.items() if isinstance(result, AmbiguousDates)]
            results |= each(partial(tasks.read, orders.pop()), ambiguous, len(ambiguous))
        read = _sort_out([(piece, results.pop(at)) for at, piece in enumerate(parts)], found)
        tickers = [own.finished for own in read]
        blocks = [block for own in read for block in own.content.blocks]
        finish_bucket = partial(tasks.finish_bucket, [own.parked for own in read])
        try:
            total = len({name for block in blocks for name in block.tickers})
            tickers += each(tasks.finish, enumerate(_by_ticker(blocks)), total).values()
            for finished in each(finish_bucket, enumerate(range(buckets)), buckets).values():
                tickers += finished
        except Refusal as refusal:
            found.refusals.append(refusal)
    found.tickers = sorted(filter(None, tickers), key=lambda ticker: ticker.name)
    return found


def _sort_out(results: list[tuple[Piece, _PieceResult | Refusal]], found: ReadResult) -> list[_PieceResult]:
    """The pieces that were read. The names, faults and empty files among all of them are added to `found`."""
    read = [result for _, result in results if isinstance(result, _PieceResult)]
    found.offered.update(name for result in read for name in result.content.tickers)
    for each in read:
        found.unwanted.update(each.content.unwanted)
    faulty: Counter[Path] = Counter()
    for piece, result in results:
        refusal = Refusal(*result.content.faults) if isinstance(result, _PieceResult) else result
        if isinstance(refusal, EmptyFile) and read:
            found.empty_files.append(piece.file)
        elif refusal.faults:
            faulty[piece.file] += 1
            if faulty[piece.file] == 1:
                found.refusals.append(refusal)
    found.refusals += [Refusal(Fault("has more faults further on", file)) for file in faulty if faulty[file] > 1]
    return read


def _park(blocks: list[Observations], buckets: int, scratch: Path) -> Parked:
    """Writes a large file's rows to disk until all the files are read. A ticker's rows always go to the same bucket."""
    parts: dict[int, list[Observations]] = {}
    for block in blocks:
        bucket = np.array([zlib.crc32(name.encode()) % buckets for name in block.tickers], np.uint16)[block.ticker]
        for number, rows in groups(bucket):
            part = block.take(rows)
            used, ticker = np.unique(part.ticker, return_inverse=True)
            part = replace(part, tickers=[block.tickers[at] for at in used], ticker=ticker.astype(np.int32))
            parts.setdefault(number, []).append(part)
    parked = {}
    with writing(scratch), NamedTemporaryFile(dir=scratch, delete=False) as file:
        for number, own in parts.items():
            parked[number] = file.name, file.tell()
            pickle.dump(own, file)
    return parked


def _by_ticker(blocks: list[Observations]) -> Iterator[Observations]:
    """Each ticker's rows from all the blocks, with the columns that its own files have. The blocks are used up."""
    if not blocks:
        return
    roles = [list(each.columns) for each in blocks]
    block = np.repeat(np.arange(len(blocks), dtype=np.int32), [len(each) for each in blocks])
    whole = concatenated(blocks)
    for number, rows in groups(whole.ticker):
        name, own, sources = whole.tickers[number], whole.take(rows), np.unique(block[rows]).tolist()
        for role, what in (("adj_close", "an adjusted close"), ("return", "returns")):
            if len({role in roles[at] for at in sources}) > 1:
                some = ", ".join(sorted({blocks[at].files[0].name for at in sources})[:4])
                raise Refusal(own.fault(0, f"only some files of {name} have {what} ({some}). Export them alike"))
        yield replace(own, tickers=[name], columns={role: own.columns[role] for at in sources for role in roles[at]})
