"""Which exchange a researcher's price files are from: by the tickers' suffixes, the stamps' zone and the holidays."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.recipe import Prices
from event_panel.sources.cells.dates import MIDNIGHT, Stamps, is_midnight, local_times
from event_panel.sources.cells.formats import Piece
from event_panel.sources.cells.pieces import PIECE_BYTES, pieces
from event_panel.sources.exchanges import sessions, timezone_of
from event_panel.sources.files import stem
from event_panel.sources.observations import concatenated, groups
from event_panel.sources.padding import repeats_price
from event_panel.sources.price_file import PriceFile, is_priced, read_price_file

# Each exchange with the endings that Yahoo, Reuters and Bloomberg give its tickers. An earlier one wins a tie.
_ENDINGS = {
    "XNYS": ".US| US",
    "24/5": "=X",
    "24/7": "-USD|-USDT|-EUR",
    "XLON": ".L|.UK| LN",
    "XETR": ".DE| GY| GR",
    "XPAR": ".PA| FP",
    "XTKS": ".T|.JP| JT| JP",
    "XHKG": ".HK| HK",
    "XSHG": ".SS|.SZ|.SH| CH",
    "XBOM": ".BO|.NS| IN| IB| IS",
    "XTSE": ".TO|.V| CN| CT",
    "XASX": ".AX| AU| AT",
    "XSWX": ".SW| SW| SE",
    "XSTO": ".ST| SS",
    "XMAD": ".MC| SM",
    "XMIL": ".MI| IM",
    "XCSE": ".CO| DC",
    "XOSL": ".OL| NO",
    "XHEL": ".HE| FH",
    "XKRX": ".KS|.KQ| KS",
    "BVMF": ".SA| BZ",
    "XAMS": ".AS| NA",
    "XBRU": ".BR| BB",
    "XFRA": ".F",
    "XTAI": ".TW|.TWO| TT",
    "XSES": ".SI| SP",
    "XNZE": ".NZ| NZ",
    "XJSE": ".JO| SJ",
    "XMEX": ".MX| MM",
    "XIST": ".IS| TI",
}
EXCHANGES = tuple(_ENDINGS)
_BY_ENDING = {ending: exchange for exchange, endings in _ENDINGS.items() for ending in endings.split("|")}
_ENDING = re.compile(r"([-.= ][A-Z]+?)(?: EQUITY)?$")
MOST_FILES, MOST_BYTES = 16, 40_000_000
MOST_ASSETS = 200


class Sample:
    """The price files from which `init` guesses: some from all over the list, or the last if each has only a few days.

    Faulty files are passed over.
    """

    def __init__(self, files: Sequence[Path], spec: Prices, scratch: Path) -> None:
        self._spec, self._scratch = spec, scratch
        self._pieces = list(self._first_pieces(files[:: len(files) // MOST_FILES + 1]))
        self.files = self._read(spec.exchange)
        days = (len(np.unique(block.time)) for file in self.files for block in file.blocks)
        if len(files) >= MOST_FILES and all(count < 30 for count in days):
            self._pieces = list(self._first_pieces(files[:-300:-1]))
            self.files = self._read(spec.exchange)
        self._by_zone = {timezone_of(spec.exchange): self.files}

    def on(self, exchange: str) -> list[PriceFile]:
        """The files, with each instant on its day at this exchange."""
        if (zone := timezone_of(exchange)) not in self._by_zone:
            has_times = any(file.stamps and file.stamps.has_time.any() for file in self.files)
            self._by_zone[zone] = self._read(exchange) if has_times else self.files
        return self._by_zone[zone]

    def _first_pieces(self, files: Sequence[Path]) -> Iterator[Piece]:
        size = 0
        for file in files:
            with suppress(Refusal):
                for piece in pieces(file, self._spec, ("prices",), self._scratch):
                    yield piece
                    size += PIECE_BYTES if piece.span else file.stat().st_size
                    if size > MOST_BYTES:
                        return

    def _read(self, exchange: str) -> list[PriceFile]:
        found = []
        for piece in self._pieces:
            with suppress(Refusal):
                found.append(read_price_file(piece, self._spec.model_copy(update={"exchange": exchange})))
        return found


def likely_exchanges(files: list[PriceFile]) -> list[str]:
    """The exchange that most tickers end in, or else those whose zone the stamps are in. Empty if neither tells."""
    endings = {ticker: _by_ending(ticker) for file in files for ticker in file.tickers}
    for file in files:
        if file.named_by_file:  # prices.file_names may have taken the ending off
            endings[file.tickers[0]] = endings[file.tickers[0]] or _by_ending(stem(file.blocks[0].files[0]))
    for exchange, count in Counter(endings.values()).items():
        if exchange and 2 * count > len(endings):
            return [exchange]
    zoned = [file.stamps for file in files if file.stamps and not np.isnat(file.stamps.time).all()]
    return [each for each in EXCHANGES if 2 * sum(_is_in_zone(stamps, each) for stamps in zoned) > len(files)]


def best_exchange(candidates: Sequence[str], sample: Sample) -> str:
    """The candidate that fits the most assets best. An earlier one wins a tie.

    The days on which a price moves decide, since a vendor may repeat the prices on holidays.
    """
    misfits = []
    for exchange in candidates if len(candidates) > 1 else ():
        assets = _days(sample.on(exchange))
        misfits.append([_misfit(moved, exchange) for _, moved in assets])
        # Each calendar takes a while to build. A file that lacks just the exchange's holidays is not padded.
        days = [moved if exchange.startswith("24/") else priced for priced, moved in assets]
        if 2 * sum(_misfit(own, exchange) <= 1 / 400 for own in days) >= max(len(assets), 1):
            return exchange
    votes = Counter(int(np.argmin(own)) for own in zip(*misfits, strict=False))
    return candidates[max(sorted(votes), key=votes.__getitem__, default=0)]


def _by_ending(ticker: str) -> str | None:
    ending = _ENDING.search(ticker.upper())
    return _BY_ENDING.get(ending[1]) if ending else None


def _is_in_zone(stamps: Stamps, exchange: str) -> bool:
    """Whether the stamps bear the exchange's offset, or are its midnights in UTC. Midnight in UTC says nothing."""
    offset = np.where(np.isnat(stamps.offset), MIDNIGHT, stamps.offset)
    instants = stamps.day + stamps.time - offset
    if is_midnight(instants).all():
        return False
    local = local_times(instants, timezone_of(exchange))
    return bool(is_midnight(local).all() or (offset.any() and (local - instants == offset).all()))


def _days(files: list[PriceFile]) -> list[tuple[Array, Array]]:
    """For each of some assets, the days on which it has a price, and those on which the price is not the last one."""
    blocks = [block.take(is_priced(block.columns)) for file in files for block in file.blocks]
    if not blocks:
        return []
    rows, found = concatenated(blocks), []
    assets = list(groups(rows.ticker))
    for _, own in assets[:: len(assets) // MOST_ASSETS + 1]:
        days, first = np.unique(rows.time[own], return_index=True)
        found.append((days, days[~repeats_price(rows.take(own[first]).columns)]))
    return found


def _misfit(days: Array, exchange: str) -> float:
    """The prices on closed days and the sessions without a price, as a share of the prices."""
    known = sessions(exchange, days[0], days[-1])
    days = days[days <= known.last]
    if not len(days):
        return np.inf
    open_days = known.calendar.date[(known.calendar.date >= days[0]) & (known.calendar.date <= days[-1])]
    return len(np.setxor1d(days, open_days)) / len(days)
