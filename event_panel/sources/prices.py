"""All of a study's price files -> each asset's bars."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Bars, Calendar
from event_panel.core.workers import Workers
from event_panel.recipe import Prices, Universe
from event_panel.sources.actions import Contradiction
from event_panel.sources.cells.table import capped
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import required
from event_panel.sources.repeats import CONFLICT
from event_panel.sources.returns import NotPrices
from event_panel.sources.tickers import Reading, Ticker, read_tickers
from event_panel.sources.universe import ALWAYS, read_universe
from event_panel.sources.wrong_exchange import refuse_if_wrong_exchange, strays

NO_ROWS = "a file without rows"


@dataclass(frozen=True)
class PriceSummary:
    kept: dict[str, Any]  # what `keep` returned for each asset
    calendar: Calendar
    left_out: list[dict[str, Any]]  # asset, reason, count
    spells: list[dict[str, Any]]  # asset (a ticker), start, end, delisting_return, has_prices
    strays: list[str]  # the tickers that trade on another exchange's days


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
    reading = read_tickers(spec, files, spells, keep, workers.local())
    _gather_faults(spec, reading, faults)
    tickers = reading.tickers
    counts = {ticker.name: ticker.counts for ticker in tickers if ticker.counts.priced}
    refuse_if_wrong_exchange(spec.exchange, counts, faults)
    faults.refuse()
    kept = {asset: value for ticker in tickers for asset, value in ticker.kept.items()}
    left_out = [
        {"asset": ticker.name, "reason": reason, "count": count}
        for ticker in tickers
        for reason, count in (+ticker.counts.left_out).items()
    ]
    if not kept:
        reasons = "".join(f"; {reason}" for reason in dict.fromkeys(row["reason"] for row in left_out))
        raise Refusal(Fault(f"no price is left{reasons}. Check path, assets, start and end", key=("prices",)))
    if not any(ticker.is_member for ticker in tickers):
        names = f"It lists {', '.join(list(spells or ['none'])[:3])}; the prices have {', '.join(list(kept)[:3])}"
        raise Refusal(Fault(f"no asset is a member on a day with a price. {names}", key=("universe",)))
    left_out += [{"asset": file.name, "reason": NO_ROWS, "count": 1} for file in reading.empty_files]
    spell_rows = [
        {
            "asset": name,
            "start": None if spell.start == ALWAYS[0] else str(spell.start),
            "end": None if spell.end == ALWAYS[1] else str(spell.end),
            "delisting_return": spell.delisting_return,
            "has_prices": name in kept,
        }
        for name, own in sorted((spells or {}).items())
        if spec.includes(name)
        for spell in own
    ]
    days = [day for ticker in tickers for day in ticker.days]
    calendar = trading_calendar(spec.exchange, min(days), max(days), spec.holidays)
    return PriceSummary(kept, calendar, left_out, spell_rows, strays(counts))


def _gather_faults(spec: Prices, reading: Reading, faults: Faults) -> None:
    """Adds the faults of the files and tickers. Refuses at once for those that one key of the recipe would settle."""
    refusals = [*reading.refusals, *(ticker.refusal for ticker in reading.tickers if ticker.refusal)]
    not_prices = [each for each in refusals if isinstance(each, NotPrices)]
    contradictions = [fault for each in refusals if isinstance(each, Contradiction) for fault in each.faults]
    others = [each for each in refusals if not isinstance(each, NotPrices | Contradiction)]
    faults.extend(fault for each in others for fault in each.faults)
    # The cap is on all the tickers together, since one revised download touches every one of them.
    conflicts = [fault for ticker in reading.tickers for fault in ticker.counts.conflicts]
    total = sum(ticker.counts.left_out[CONFLICT] for ticker in reading.tickers)
    faults.extend(capped(range(total), conflicts.__getitem__))
    places: dict[str, Ticker] = {}
    for ticker in reading.tickers:
        for asset in ticker.kept:
            if (other := places.setdefault(asset, ticker)) is not ticker:
                faults.append(Fault(f"{asset} is also in {other.file}. Keep its prices in one place", ticker.file))
    faults.sort(key=lambda fault: (str(fault.file), fault.line or 0))
    if not_prices:
        raise not_prices[0]
    if contradictions:
        raise Contradiction(*faults, *capped(range(len(contradictions)), contradictions.__getitem__))
    named: list[tuple[Key, str]] = [(("assets", at), asset) for at, asset in enumerate(spec.assets or ())]
    named += [(("jumps", asset), asset) for asset in spec.jumps]
    for key, asset in named if not faults else ():
        if asset not in reading.offered:
            message = f"{asset!r} is not in the price files. {suggest(asset, sorted(reading.offered))}"
            faults.append(Fault(message, key=("prices", *key)))
