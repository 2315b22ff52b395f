"""A part of the price files, from which `init` makes its first guesses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from event_panel.core.errors import Refusal
from event_panel.recipe import Prices
from event_panel.sources.cells.formats import Piece
from event_panel.sources.cells.pieces import PIECE_BYTES, pieces
from event_panel.sources.exchanges import timezone_of
from event_panel.sources.price_file import PriceFile, read_price_file

MOST_FILES, MOST_BYTES = 16, 40_000_000


class Sample:
    """Files from all over the list, or the last ones if each holds only a few days. Faulty files are passed over."""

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
