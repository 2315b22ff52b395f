"""Array helpers that several arms share: for a fold's event histories, and for the rows of one date."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.samples import Rows, Tokens

DAY = np.timedelta64(1, "D")

MIN_ASSETS = 5  # three intercepts leave nothing to compare on a date with fewer


def rows_by_asset(rows: Rows) -> Iterator[tuple[int, slice]]:
    """Each asset that has rows, and where they lie."""
    assets, first, count = np.unique(rows.asset, return_index=True, return_counts=True)
    for asset, start, length in zip(assets.tolist(), first.tolist(), count.tolist(), strict=True):
        yield asset, slice(start, start + length)


def event_numbers(start: Array, position: Array) -> Array:
    """Number the n-th event of the history that begins at `start` from 1, leaving 0 for "no event"."""
    return np.where(position > 0, start + position, 0)


def days_since(tokens: Tokens, number: Array, instant: Array) -> Array:
    """Days from each numbered event to an instant: infinite for "no event"."""
    known_at = tokens.known_at if len(tokens) else np.zeros(1, tokens.known_at.dtype)
    return np.where(number > 0, (instant - known_at[number - 1]) / DAY, np.inf)


def fading(age: Array, days: float | Array) -> Array:
    """1 for now, falling by a factor of e every `days`, and cut to 0 before floats turn slow and denormal."""
    return np.where(age < 20 * days, np.exp(-age / days), 0).astype(np.float32)


def numbers_by_type(code: Array, types: int) -> list[Array]:
    """For each code below `types`, the numbers of its events in order. One sort serves all the types."""
    return np.split(np.argsort(code, kind="stable") + 1, np.cumsum(np.bincount(code, minlength=types)))[:types]


def count_by(numbers: Array, stops: Array) -> Array:
    """How many of the numbers are at most each stop. Both ascend."""
    return np.repeat(np.arange(len(numbers) + 1), _stretches(numbers, stops))


def last_by(numbers: Array, stops: Array) -> Array:
    """The last of the numbers that is at most each stop, or 0. Both ascend."""
    return np.repeat(np.append(0, numbers), _stretches(numbers, stops))


def _stretches(numbers: Array, stops: Array) -> Array:
    """How many stops lie before the first number, and from each number up to the next."""
    return np.diff(np.searchsorted(stops, numbers), prepend=0, append=len(stops))


@dataclass(frozen=True)
class ValueScale:
    """The centre and spread of each event type's values, from what training samples saw."""

    names: tuple[str, ...]
    centre: tuple[float, ...]
    spread: tuple[float, ...]  # 0 where training saw no two different values: such values are not used

    @classmethod
    def fit(cls, tokens: Tokens) -> Self:
        usable = tokens.in_training & np.isfinite(tokens.value)
        code, value = tokens.code[usable], tokens.value[usable].astype(float)
        pairs = [_centre_and_spread(value[numbers - 1]) for numbers in numbers_by_type(code, len(tokens.names))]
        return cls(tokens.names, tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs))

    def codes(self, tokens: Tokens) -> Array:
        """Each token's index into `names`, or `len(names)` for a type that is not there."""
        rank = {name: at for at, name in enumerate(self.names)}
        return np.array([*(rank.get(name, len(rank)) for name in tokens.names), len(rank)])[tokens.code]

    def values(self, tokens: Tokens) -> Array:
        """Scaled values, NaN for none. The tails are squeezed, so that one wild value cannot rule a fit."""
        code = self.codes(tokens)
        centre, spread = np.array([*self.centre, 0.0])[code], np.array([*self.spread, 0.0])[code]
        scaled = (tokens.value - centre) / np.where(spread > 0, spread, np.nan)
        return np.arcsinh(scaled).clip(-4, 4).astype(np.float32)


def _centre_and_spread(values: Array) -> tuple[float, float]:
    if not len(values):
        return 0.0, 0.0
    centre = np.median(values)
    distance = np.abs(values - centre)
    # Leaving out the ties keeps a spread for values that are mostly the same, such as steps of a rate.
    return float(centre), float(np.median(distance[distance > 0]) * 1.4826) if distance.any() else 0.0


def within_date(values: Array, rows: Rows) -> Array:
    """(rows, columns) values less each date's mean, on the dates that have enough assets."""
    from scipy import sparse

    _, day, count = np.unique(rows.date, return_inverse=True, return_counts=True)
    share = np.where(count >= MIN_ASSETS, 1 / count, 0).astype(values.dtype)
    averaging = sparse.csc_array((share[day], day, np.arange(len(day) + 1)), (len(count), len(day)))
    apart = np.array(values, order="C")
    for numbers, mean in zip(numbers_by_type(day, len(count)), averaging @ apart, strict=True):
        apart[numbers - 1] -= mean  # date by date, as the values may fill much of the memory
    return apart
