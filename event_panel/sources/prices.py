"""All of a study's price files -> each asset's bars."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Bars, Calendar
from event_panel.core.workers import Workers
from event_panel.recipe import Prices, Universe
from event_panel.sources.bars import Counts
from event_panel.sources.cells.table import capped
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import required
from event_panel.sources.repeats import CONFLICT
from event_panel.sources.returns import NotPrices
from event_panel.sources.splits import Contradiction
from event_panel.sources.tickers import ReadResult, Ticker, read_tickers
from event_panel.sources.universe import ALWAYS, read_universe

NO_ROWS = "a file without rows"


class WrongExchange(Refusal):
    """The prices do not follow the exchange's sessions."""

    strays: list[str]  # the assets that do not fit, if they are a minority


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
    result = read_tickers(spec, files, spells, keep, workers.local())
    _gather_faults(spec, result, faults)
    tickers = result.tickers
    counts = {ticker.name: ticker.counts for ticker in tickers if ticker.counts.priced}
    _refuse_if_wrong_exchange(spec.exchange, counts, faults)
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
    left_out += [{"asset": file.name, "reason": NO_ROWS, "count": 1} for file in result.empty_files]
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
    return PriceSummary(kept, calendar, left_out, spell_rows, _strays(counts))


def _gather_faults(spec: Prices, result: ReadResult, faults: Faults) -> None:
    """Adds the faults of the files and tickers. Raises at once those that `init` can correct with one key."""
    refusals = [*result.refusals, *(ticker.refusal for ticker in result.tickers if ticker.refusal)]
    not_prices = [each for each in refusals if isinstance(each, NotPrices)]
    contradictions = [fault for each in refusals if isinstance(each, Contradiction) for fault in each.faults]
    others = [each for each in refusals if not isinstance(each, NotPrices | Contradiction)]
    faults.extend(fault for each in others for fault in each.faults)
    # The cap is on all the tickers together, since one revised download touches every one of them.
    conflicts = [fault for ticker in result.tickers for fault in ticker.counts.conflicts]
    total = sum(ticker.counts.left_out[CONFLICT] for ticker in result.tickers)
    faults.extend(capped(range(total), conflicts.__getitem__))
    places: dict[str, Ticker] = {}
    for ticker in result.tickers:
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
        if asset not in result.offered:
            message = f"{asset!r} is not in the price files. {suggest(asset, sorted(result.offered))}"
            faults.append(Fault(message, key=("prices", *key)))


def _strays(counts: Mapping[str, Counts]) -> list[str]:
    """The assets that trade elsewhere, if most do not."""
    found = [asset for asset, own in counts.items() if own.rests_on_weekends or _is_elsewhere([own])]
    return found if 2 * len(found) < len(counts) else []


def _refuse_if_wrong_exchange(exchange: str, counts: Mapping[str, Counts], faults: list[Fault]) -> None:
    """Refuses prices that do not follow the exchange's sessions, together with the faults found so far."""
    resting = sum(own.rests_on_weekends for own in counts.values())
    if 2 * resting > len(counts):
        found = f"{resting:,} of {len(counts):,} assets have no price on any weekend, and {exchange} counts those days"
    elif _is_elsewhere([*counts.values()]):
        closed = sum(own.traded_when_closed for own in counts.values())
        priced = sum(own.priced for own in counts.values())
        found = f"{closed:,} of {priced:,} prices fall on days when {exchange} was closed"
    else:
        return
    if few := _strays(counts):
        remedy = f"They belong to assets that trade elsewhere. Leave those out with prices.exclude: [{', '.join(few)}]"
        message = f"{found}. {remedy}"
    else:
        remedy = "Give the right one's code, such as XLON, XETR, XTKS, 24/5 or 24/7: `event-panel init` finds it"
        message = f"{found}, so this is the wrong exchange. {remedy}"
    refusal = WrongExchange(*faults, Fault(message, key=("prices", "exchange")))
    refusal.strays = few
    raise refusal


def _is_elsewhere(assets: list[Counts]) -> bool:
    """Whether over 2% of the prices fall on closed days, or over 1% while sessions are missing too."""
    closed, priced, missing = (
        sum(getattr(own, name) for own in assets) for name in ("traded_when_closed", "priced", "missing_sessions")
    )
    return bool(closed > max(7, 0.02 * priced) or (closed > max(3, 0.01 * priced) and missing >= closed / 2))
