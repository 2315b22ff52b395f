"""All of a study's price files -> each asset's bars."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.series import Array, Bars, Calendar
from event_panel.core.workers import Workers
from event_panel.recipe import Prices
from event_panel.sources.bars import Counts
from event_panel.sources.cells.formats import read_piece
from event_panel.sources.cells.headers import KNOWN, folded, is_identifier, squeezed
from event_panel.sources.cells.pieces import pieces
from event_panel.sources.cells.table import SHOWN, capped
from event_panel.sources.exchanges import trading_calendar
from event_panel.sources.files import UNWANTED, required
from event_panel.sources.identifiers import ALWAYS
from event_panel.sources.repeats import CONFLICT, KEEP_ONE, Conflict
from event_panel.sources.returns import NotPrices
from event_panel.sources.tickers import ReadResult, Ticker, read_tickers
from event_panel.sources.total_return import Contradiction
from event_panel.sources.universe import Spell

NO_ROWS = "a file without rows"
SLIP_ROWS = 5  # at most, of a ticker that is another one mistyped
INIT_FINDS_IT = ": `event-panel init` finds it"


class WrongExchange(Refusal):
    """The prices do not follow the exchange's sessions."""

    strays: list[str]  # the assets that do not fit, unless none does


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
    universe: Callable[[Collection[str]], dict[str, list[Spell]]] | None,
    folder: Path,
    keep: Callable[[Bars], Any],
    workers: Workers,
) -> PriceSummary:
    """Each asset's bars go to `keep` as they are ready, in a worker, so the panel need not fit in memory.

    `universe` gives the members' spells, with their names spelt as in the tickers that it is given.
    """
    if not files:
        required(spec.path or "", folder, ("prices",))
    faults, spells = Faults(), None
    if universe:
        with faults.gather():
            spells = universe(())
    result = read_tickers(spec, files, spells, keep, workers.local())
    _gather_faults(spec, result, faults)
    counts = {ticker.name: ticker.counts for ticker in result.tickers if ticker.counts.priced}
    idle = _idle_days(result.tickers)
    _refuse_if_wrong_exchange(spec.exchange, counts, idle, faults)
    faults.refuse()
    # Padded holidays, and members in another letter case, show only once all the files are read. Both are rare.
    as_written, spells = spells, universe(result.offered) if universe else None
    if len(idle) or spells != as_written:
        closed = spec.model_copy(update={"holidays": (*spec.holidays, *idle.tolist())})
        result = read_tickers(closed, files, spells, keep, workers.local())
        _gather_faults(spec, result, faults)
        faults.refuse()
    tickers = result.tickers
    kept = {asset: value for ticker in tickers for asset, value in ticker.kept.items()}
    left_out = [
        {"asset": ticker.name, "reason": reason, "count": count}
        for ticker in tickers
        for reason, count in (+ticker.counts.left_out).items()
    ]
    left_out += [{"asset": name, "reason": UNWANTED, "count": count} for name, count in result.unwanted.most_common()]
    if not kept:
        reasons = "".join(f"; {reason}" for reason in dict.fromkeys(row["reason"] for row in left_out))
        raise Refusal(Fault(f"no price is left{reasons}. Check path, where, assets, start and end", key=("prices",)))
    if not any(ticker.is_member for ticker in tickers):
        found = f"It lists {', '.join(list(spells or ['none'])[:3])}; the prices have {', '.join(list(kept)[:3])}"
        raise Refusal(Fault(f"no asset is a member on a day with a price. {found}", key=("universe",)))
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
    conflicts = [each for ticker in result.tickers for each in ticker.counts.conflicts]
    total = sum(ticker.counts.left_out[CONFLICT] for ticker in result.tickers)
    remedy = KEEP_ONE
    if column := next((_telling_column(each, spec) for each in conflicts if each[1]), None):
        remedy = f"They differ in {column}. Choose rows with prices.where: {{{column}: [VALUES]}}, or make two assets "
        remedy += f"of them with prices.columns: {{asset: [HEADER, {column}]}}"
    told = [replace(fault, message=fault.message.replace(KEEP_ONE, remedy)) for fault, _ in conflicts[:SHOWN]]
    faults.extend(capped(range(total), told.__getitem__))
    places: dict[str, Ticker] = {}
    longest = {folded(each.name): each for each in sorted(result.tickers, key=lambda each: each.counts.priced)}
    for ticker in result.tickers:
        if 0 < ticker.counts.priced <= min(SLIP_ROWS, (meant := longest[folded(ticker.name)]).counts.priced / 4):
            message = f"has a few rows of {ticker.name!r}, which looks like a slip for {meant.name!r}"
            faults.append(Fault(f"{message}. Write them alike, or list it in prices.exclude", ticker.file))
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


def _telling_column(conflict: Conflict, spec: Prices) -> str | None:
    """The column of codes, such as a series or an issue, in which two rows of one file and day differ."""
    (fault, other), pair = conflict, list[dict[str, str]]()
    with TemporaryDirectory() as scratch:
        for piece in pieces(Path(str(fault.file)), spec, ("prices",), Path(scratch)):
            table = read_piece(piece, spec, ("prices",))
            for row in np.flatnonzero((table.lines == fault.line) | (table.lines == other)):
                pair.append({name: table.text(at)[row].as_py() for at, name in enumerate(table.names)})
            if len(pair) == 2:
                break
    unread = [name for name in table.names if name and squeezed(name) not in KNOWN and pair[0][name] != pair[1][name]]
    codes = [name for name in unread if re.fullmatch(r"[^\d-].*|\w{1,3}|", pair[0][name]) or is_identifier(name)]
    return min(codes, key=lambda name: len(table.columns[table.names.index(name)].unique()), default=None)


def _idle_days(tickers: list[Ticker]) -> Array:
    """The sessions on which every asset repeats its price, beyond chance: holidays that the vendor has padded."""
    tickers = [ticker for ticker in tickers if ticker.days]
    if not tickers:
        return np.empty(0, "M8[D]")
    days, place = np.unique(np.concatenate([each.counts.repeated_days for each in tickers]), return_inverse=True)
    first, last = np.sort(np.reshape([day for each in tickers for day in each.days], (-1, 2)), 0).T
    is_everywhere = np.bincount(place) >= np.searchsorted(first, days) - np.searchsorted(last, days)
    chance = np.bincount(place, np.concatenate([each.counts.repeat_chances for each in tickers]))
    return np.asarray(days[is_everywhere & (chance < np.log(1e-3))])


def _strays(counts: Mapping[str, Counts]) -> list[str]:
    """The assets that trade elsewhere, unless all do."""
    found = [asset for asset, own in counts.items() if own.rests_on_weekends or _is_elsewhere([own])]
    return found if len(found) < len(counts) else []


def _refuse_if_wrong_exchange(exchange: str, counts: Mapping[str, Counts], idle: Array, faults: list[Fault]) -> None:
    """Refuses prices that do not follow the exchange's sessions, together with the faults found so far."""
    resting, strays = sum(own.rests_on_weekends for own in counts.values()), _strays(counts)
    if 2 * resting > len(counts):
        found = f"{resting:,} of {len(counts):,} assets have no price on any weekend, and {exchange} counts those days"
    elif _is_elsewhere([*counts.values()], len(idle)):
        closed = sum(own.traded_when_closed for own in counts.values())
        priced = sum(own.priced for own in counts.values())
        found = f"{closed:,} of {priced:,} prices fall on days when {exchange} was closed"
    elif exchange.startswith("24/") and len(idle) > max([3, *(0.015 * own.priced for own in counts.values())]):
        found = f"every price is repeated on {len(idle):,} sessions of {exchange}, such as {idle[-1]}, as on holidays"
    else:
        return
    if (few := ", ".join(strays)) and 2 * len(strays) <= len(counts):
        found += f". They belong to assets that trade elsewhere. Leave those out with prices.exclude: [{few}]"
    else:
        found += f", so this is the wrong exchange. Give the right one's code, such as XLON or 24/7{INIT_FINDS_IT}"
    refusal = WrongExchange(*faults, Fault(found, key=("prices", "exchange")))
    refusal.strays = strays
    raise refusal


def _is_elsewhere(assets: list[Counts], idle: int = 0) -> bool:
    """Whether over 2% of the prices fall on closed days, or over 1% while sessions are missing or `idle` too."""
    closed, priced, missing = (
        sum(getattr(own, name) for own in assets) for name in ("traded_when_closed", "priced", "missing_sessions")
    )
    return bool(
        closed > max(7, 0.02 * priced)
        or (closed > max(3, 0.01 * priced) and missing + idle * len(assets) >= closed / 2)
    )
