"""The validated inputs of a study: a trading calendar, each asset's bars, and rows of a stream.

Throughout the package a day is `datetime64[D]` and an instant is `datetime64[us]` in UTC.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Missing more sessions than this in a row restarts every warm-up, and no label crosses the gap.
LONG_GAP = 20
PRICE_COLUMNS = ("open", "high", "low", "close", "volume", "raw_close", "raw_volume")
ACTION_COLUMNS = ("dividend", "split")


@dataclass(frozen=True)
class Calendar:
    """An exchange's sessions, from no later than the first price to beyond the last where known."""

    exchange: str
    timezone: str
    date: Array
    close: Array  # the instant at which each session closes

    def index(self, dates: Any) -> Any:
        """The number of the first session on or after each day."""
        return self._numbers.take((np.asarray(dates, "M8[D]") - self.date[0]).view(np.int64), mode="clip")

    def close_of(self, day: str | np.datetime64) -> np.datetime64:
        """The close of the first session on or after a day."""
        return np.datetime64(self.close.take(self.index(day), mode="clip"), "us")

    @cached_property
    def _numbers(self) -> Array:
        return np.searchsorted(self.date, np.arange(self.date[0], self.date[-1] + 2))


@dataclass(frozen=True)
class Columnar:
    """A table as a dataclass: each of its arrays, and each array in its `columns`, has one entry for each row."""

    def take(self, rows: Any) -> Self:
        """Return the rows that a slice, a mask or their numbers select."""
        taken: dict[str, Any] = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        if hasattr(self, "columns"):
            taken["columns"] = {name: each[rows] for name, each in self.columns.items()}
        return replace(self, **taken)


@dataclass(frozen=True)
class Bars(Columnar):
    """One asset's days that have a price, rising, all of them sessions.

    `columns` holds float64 `close` (positive, the series that returns come from) and whichever of
    `open`, `high`, `low`, `volume` (on the same basis), `raw_close`, `raw_volume`, `dividend` and `split`
    the files give.
    """

    asset: str  # the ticker; a later history of a reused ticker is `TICKER#2`
    date: Array
    columns: dict[str, Array]
    member: Array  # whether the asset is in the universe on that day, and so may be sampled
    delisted_on: str | None = None  # the end of its last spell in the universe, if no price comes after it
    delisting_return: float | None = None  # from the last close, if one is recorded
    spin_offs: dict[str, float] = field(default_factory=dict)  # by day, the share of its value paid out
    breaks: tuple[str, ...] = ()  # the days into which the move is unknown. No label or indicator spans one
    doubts: dict[str, str] = field(default_factory=dict)  # by day, how the file's columns contradict each other

    @property
    def close(self) -> Array:
        return self.columns["close"]

    def is_as_quoted(self, column: str) -> bool:
        """Whether a column is as it stood on the day, so that no later split or dividend rescales it."""
        return column.startswith("raw_") or column == "split" or (column == "dividend" and "raw_close" in self.columns)

    def stretches(self, session: Array) -> list[slice]:
        """The rows between long gaps and breaks. `session` has the number of each row's session."""
        starts = {each.start for each in stretches(session)}
        starts.update(np.searchsorted(self.date, np.array(self.breaks, "M8[D]")).tolist())
        return [slice(*pair) for pair in pairwise(sorted({*starts, len(session)}))]


@dataclass(frozen=True)
class StreamRows(Columnar):
    """What one asset, or the whole market, learns from a stream, in the order it became known.

    A column is float64 with NaN for unknown, or an object array of text with None for unknown.
    """

    known_at: Array
    columns: dict[str, Array]


def stretches(session: Array) -> list[slice]:
    """Split rising session numbers at each long gap."""
    borders = [0, *(np.flatnonzero(np.diff(session) > LONG_GAP + 1) + 1).tolist(), len(session)]
    return [slice(*pair) for pair in pairwise(borders)]
