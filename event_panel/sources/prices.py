"""All of a study's price files -> each asset's bars."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.series import Bars, Calendar
from event_panel.core.workers import Workers
from event_panel.recipe import Prices, Universe
from event_panel.sources.actions import Contradiction
from event_panel.sources.bars import Counts, clean
from event_panel.sources.cells.dates import AmbiguousDates
from event_panel.sources.cells.table import capped
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import required, stem
from event_panel.sources.quotes import PriceFile, Quotes, by_ticker, read_price_file
from event_panel.sources.universe import ALWAYS, Spell, read_universe


@dataclass(frozen=True)
class PriceSummary:
    kept: dict[str, Any]  # what `keep` returned for each asset
    calendar: Calendar
    left_out: list[dict[str, Any]]  # asset, reason, count
    spells: list[dict[str, Any]]  # asset (a ticker), start, end, delisting_return, has_prices


class WrongExchange(Refusal):
    pass


@dataclass
class _Ticker:
    name: str
    file: Path
    counts: Counts = field(default_factory=Counts)
    kept: dict[str, Any] = field(default_factory=dict)
    days: list[np.datetime64] = field(default_factory=list)  # the first and last of each history
    is_member: bool = False
    refusal: Refusal | None = None


@dataclass(frozen=True)
class _Reader:
    """The tasks. They change nothing here, since they may run in another process."""

    spec: Prices
    files: Sequence[Path]
    spells: dict[str, list[Spell]] | None
    keep: Callable[[Bars], Any]

    @cached_property
    def stems(self) -> Counter[str]:
        return Counter(map(stem, self.files))

    def read(self, order: str | None, file: Path) -> tuple[PriceFile, _Ticker | None] | Refusal:
        """A file that is one asset's own is finished at once. Other rows wait for all files."""
        try:
            content = read_price_file(file, self.spec, order)
        except Refusal as refusal:
            return refusal
        if content.named_by_file and self.stems[stem(file)] == 1:
            return replace(content, quotes=[]), self.finish(content.quotes[0])
        return content, None

    def finish(self, rows: Quotes) -> _Ticker | None:
        ticker = _Ticker(rows.tickers[0], rows.files[rows.file[0]] if len(rows) else rows.files[0])
        if not ticker.name or (self.spec.assets and ticker.name not in self.spec.assets):
            return None
        try:
            spells = None if self.spells is None else self.spells.get(ticker.name, [])
            histories, ticker.counts = clean(rows, self.spec, spells)
        except Refusal as refusal:
            return replace(ticker, refusal=refusal)
        for bars in histories:
            ticker.kept[bars.asset] = self.keep(bars)
            ticker.days += [bars.date[0], bars.date[-1]]
            ticker.is_member |= bool(bars.member.any())
        return ticker


def read_prices(
    spec: Prices,
    files: Sequence[Path],
    universe: Universe | None,
    folder: Path,
    keep: Callable[[Bars], Any],
    workers: Workers,
) -> PriceSummary:
    """Each asset's bars go to `keep` as they are ready, in a worker, so the panel need not fit in memory."""
    if not files:
        required(spec.path or "", folder, ("prices",))
    faults, spells = Faults(), None
    if universe:
        with faults.gather():
            spells = read_universe(universe, folder)
    tickers, offered = _read_all(_Reader(spec, files, spells, keep), workers.local(), faults)
    _refuse_if_faulty(spec, tickers, offered, faults)
    kept = {asset: value for ticker in tickers for asset, value in ticker.kept.items()}
    if not kept:
        raise Refusal(Fault("no price is left. Check path, assets, start and end", key=("prices",)))
    if not any(ticker.is_member for ticker in tickers):
        names = f"It lists {', '.join(list(spells or ['none'])[:3])}; the prices have {', '.join(list(kept)[:3])}"
        raise Refusal(Fault(f"no asset is a member on a day with a price. {names}", key=("universe",)))
    days = [day for ticker in tickers for day in ticker.days]
    left_out = [
        {"asset": ticker.name, "reason": reason, "count": count}
        for ticker in tickers
        for reason, count in (+ticker.counts.left_out).items()
    ]
    spell_rows = [
        {
            "asset": name,
            "start": None if spell.start == ALWAYS[0] else str(spell.start),
            "end": None if spell.end == ALWAYS[1] else str(spell.end),
            "delisting_return": spell.delisting_return,
            "has_prices": name in kept,
        }
        for name, own in sorted((spells or {}).items())
        if not spec.assets or name in spec.assets
        for spell in own
    ]
    return PriceSummary(kept, trading_calendar(spec.exchange, min(days), max(days)), left_out, spell_rows)


def _read_all(reader: _Reader, workers: Workers, faults: Faults) -> tuple[list[_Ticker], set[str]]:
    """The finished tickers, and the names of all that the files hold."""

    def each(task: Callable[[Any], Any], jobs: Iterable[tuple[Any, Any]], total: int) -> dict[Any, Any]:
        return dict(workers.map(task, jobs, title="prices", total=total, light=True))

    read = each(partial(reader.read, None), zip(reader.files, reader.files, strict=True), len(reader.files))
    # A short file whose dates read both ways follows the other files, if they all agree.
    orders = {result[0].date_order for result in read.values() if isinstance(result, tuple)} - {None}
    if len(orders) == 1:
        ambiguous = [(file, file) for file, result in read.items() if isinstance(result, AmbiguousDates)]
        read |= each(partial(reader.read, orders.pop()), ambiguous, len(ambiguous))
    tickers, blocks, offered = [], [], set()
    for file in reader.files:
        if isinstance(result := read.pop(file), Refusal):
            faults.extend(result.faults)
            continue
        faults.extend(result[0].faults)
        offered.update(result[0].tickers)
        blocks += result[0].quotes
        tickers.append(result[1])
    with faults.gather():
        total = len({name for block in blocks for name in block.tickers})
        tickers += each(reader.finish, enumerate(by_ticker(blocks)), total).values()
    return sorted(filter(None, tickers), key=lambda ticker: ticker.name), offered


def _refuse_if_faulty(spec: Prices, tickers: list[_Ticker], offered: set[str], faults: Faults) -> None:
    contradictions: list[Fault] = []
    places: dict[str, _Ticker] = {}
    for ticker in tickers:
        if ticker.refusal:
            (contradictions if isinstance(ticker.refusal, Contradiction) else faults).extend(ticker.refusal.faults)
        for asset in ticker.kept:
            if (other := places.setdefault(asset, ticker)) is not ticker:
                faults.append(Fault(f"{asset} is also in {other.file}. Keep its prices in one place", ticker.file))
    faults.sort(key=lambda fault: (str(fault.file), fault.line or 0))
    if contradictions:
        raise Contradiction(*faults, *capped(range(len(contradictions)), contradictions.__getitem__))
    for at, asset in enumerate(spec.assets or () if not faults else ()):
        if asset not in offered:
            message = f"{asset!r} is not in the price files. {suggest(asset, sorted(offered))}"
            faults.append(Fault(message, key=("prices", "assets", at)))
    closed, priced, missing = (
        sum(getattr(ticker.counts, name) for ticker in tickers)
        for name in ("traded_when_closed", "priced", "missing_sessions")
    )
    # Another exchange trades on 1% or more of this one's closed days, and has holidays of its own.
    if closed > max(7, 0.02 * priced) or (closed > max(3, 0.01 * priced) and missing >= closed / 2):
        message = (
            f"{closed:,} of {priced:,} prices fall on days when {spec.exchange} was closed, so this is the wrong "
            "exchange. Give the right one's code, such as XLON, XETR, XTKS, 24/5 or 24/7: `event-panel init` finds it"
        )
        raise WrongExchange(*faults, Fault(message, key=("prices", "exchange")))
    faults.refuse()
