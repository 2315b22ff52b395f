"""All of a study's price files -> each asset's bars."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from event_panel.errors import Fault, Faults, Refusal, suggest
from event_panel.recipe import Prices, Universe
from event_panel.series import Bars, Calendar
from event_panel.sources.actions import Contradiction
from event_panel.sources.table import capped
from event_panel.sources.bars import Cleaned, clean
from event_panel.sources.dates import AmbiguousDates
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import required, stem
from event_panel.sources.quotes import PriceFile, Quotes, by_ticker, read_price_file
from event_panel.sources.universe import ALWAYS, Spell, read_universe
from event_panel.workers import Workers


@dataclass(frozen=True)
class PriceSummary:
    calendar: Calendar
    left_out: list[dict[str, Any]]  # asset, reason, count
    spells: list[dict[str, Any]]  # asset (a ticker), start, end, delisting_return, has_prices


class WrongExchange(Refusal):
    pass


def read_prices(
    spec: Prices,
    files: Sequence[Path],
    universe: Universe | None,
    folder: Path,
    keep: Callable[[Bars], None],
    workers: Workers,
) -> PriceSummary:
    """Each asset's bars go to `keep` as they are ready, from any thread, so the panel need not fit in memory."""
    if not files:
        required(spec.path or "", folder, ("prices",))
    reading = _Reading(spec, files, keep, workers)
    if universe:
        with reading.faults.gather():
            reading.spells = read_universe(universe, folder)
    reading.read_all()
    return reading.summary()


class _Reading:
    def __init__(
        self, spec: Prices, files: Sequence[Path], keep: Callable[[Bars], None], workers: Workers
    ) -> None:
        self.spec, self.files, self.keep, self.workers = spec, files, keep, workers
        self.stems = Counter(map(stem, files))
        self.spells: dict[str, list[Spell]] | None = None
        self.faults = Faults()
        self.offered: set[str] = set()
        self.cleaned: dict[str, Cleaned] = {}
        self.spans: dict[str, tuple[np.datetime64, np.datetime64, bool]] = {}
        self.shared: dict[Path, list[Quotes]] = {}  # rows whose tickers may be in other files too
        self.orders: set[str] = set()
        self.contradictions: list[Fault] = []

    def read_all(self) -> None:
        ambiguous = self._read_each(self.files, None)
        if ambiguous and len(self.orders) == 1:
            ambiguous = self._read_each(list(ambiguous), next(iter(self.orders)))
        self.faults.extend(fault for refusal in ambiguous.values() for fault in refusal.faults)
        with self.faults.gather():
            tickers = by_ticker([block for file in sorted(self.shared) for block in self.shared.pop(file)])
            self._each(self._finish, tickers, None)

    def _each(self, task: Callable[[Any], Any], jobs: Iterable[Any], total: int | None) -> dict[Any, Any]:
        named = ((at, job) for at, job in enumerate(jobs))
        return dict(self.workers.local().map(task, named, title="prices", total=total, light=True))

    def _read_each(self, files: Sequence[Path], order: str | None) -> dict[Path, Refusal]:
        """Returns the files whose dates are ambiguous."""
        results = self._each(lambda file: self._read(file, order), files, len(files))
        return {files[at]: refusal for at, refusal in results.items() if refusal}

    def _read(self, file: Path, order: str | None) -> Refusal | None:
        with self.faults.gather():
            try:
                self._take(file, read_price_file(file, self.spec, order))
            except AmbiguousDates as ambiguous:
                return ambiguous
        return None

    def _take(self, file: Path, content: PriceFile) -> None:
        self.faults.extend(content.faults)
        self.offered.update(content.tickers)
        if content.date_order:
            self.orders.add(content.date_order)
        if content.named_by_file and self.stems[stem(file)] == 1:
            self._finish(content.quotes[0])
        else:
            self.shared[file] = content.quotes

    def _finish(self, rows: Quotes) -> None:
        ticker = rows.tickers[0]
        if not ticker or (self.spec.assets and ticker not in self.spec.assets):
            return
        with self.faults.gather(), self._noting_contradiction():
            if ticker in self.cleaned:
                raise Refusal(
                    rows.fault(0, f"{ticker} also has a file of its own. Keep its prices in one place")
                )
            cleaned = clean(rows, self.spec, None if self.spells is None else self.spells.get(ticker, []))
            for bars in cleaned.histories:
                if bars.asset in self.spans:
                    raise Refusal(
                        rows.fault(0, f"{bars.asset} names both a ticker and a reused one. Rename it")
                    )
                self.spans[bars.asset] = bars.date[0], bars.date[-1], bool(bars.member.any())
                if not self.spans[bars.asset][2]:
                    cleaned.left_out["not sampled: never in the universe"] += len(bars.date)
                self.keep(bars)
            if not cleaned.histories:
                cleaned.left_out["the asset: it has no price in these years"] += 1
            cleaned.histories.clear()
            self.cleaned[ticker] = cleaned

    @contextmanager
    def _noting_contradiction(self) -> Iterator[None]:
        try:
            yield
        except Contradiction as contradiction:
            self.contradictions += contradiction.faults
            raise Refusal() from None

    def summary(self) -> PriceSummary:
        spec, faults = self.spec, self.faults
        faults.sort(key=lambda fault: (str(fault.file), fault.line or 0))
        if wrong := sorted(self.contradictions, key=str):
            raise Contradiction(*faults, *capped(range(len(wrong)), wrong.__getitem__))
        if not faults:
            for at, asset in enumerate(spec.assets or ()):
                if asset not in self.offered:
                    message = f"{asset!r} is not in the price files. {suggest(asset, sorted(self.offered))}"
                    faults.append(Fault(message, key=("prices", "assets", at)))
        closed = sum(each.traded_when_closed for each in self.cleaned.values())
        priced = sum(each.priced for each in self.cleaned.values())
        missing = sum(each.missing_sessions for each in self.cleaned.values())
        # Another exchange trades on 1% or more of this one's closed days, and has holidays of its own.
        if closed > max(7, 0.02 * priced) or (closed > max(3, 0.01 * priced) and missing >= closed / 2):
            message = (
                f"{closed:,} of {priced:,} prices fall on days when {spec.exchange} was closed, so this is the wrong "
                "exchange. Give the right one's code, such as XLON, XETR, XTKS, 24/5 or 24/7: `event-panel init` finds it"
            )
            raise WrongExchange(*faults, Fault(message, key=("prices", "exchange")))
        if not faults and not self.spans:
            faults.append(Fault("no price is left. Check path, assets, start and end", key=("prices",)))
        if not faults and not any(is_member for _, _, is_member in self.spans.values()):
            names = f"It lists {', '.join(list(self.spells or ())[:3])}; the prices have {', '.join(sorted(self.spans)[:3])}"
            faults.append(Fault(f"no asset is a member on a day with a price. {names}", key=("universe",)))
        faults.refuse()
        first, last = (
            min(span[0] for span in self.spans.values()),
            max(span[1] for span in self.spans.values()),
        )
        left_out = [
            {"asset": ticker, "reason": reason, "count": count}
            for ticker, each in sorted(self.cleaned.items())
            for reason, count in each.left_out.items()
            if count
        ]
        return PriceSummary(trading_calendar(spec.exchange, first, last), left_out, self._spell_rows())

    def _spell_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "asset": ticker,
                "start": None if spell.start == ALWAYS[0] else str(spell.start),
                "end": None if spell.end == ALWAYS[1] else str(spell.end),
                "delisting_return": spell.delisting_return,
                "has_prices": ticker in self.spans,
            }
            for ticker, spells in sorted((self.spells or {}).items())
            if not self.spec.assets or ticker in self.spec.assets
            for spell in spells
        ]
