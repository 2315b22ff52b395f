"""The abnormal returns in the windows around some events, gathered by calendar day."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.returns import BEFORE, Returns
from event_panel.inference.effects.calendar_time import Estimate, asset_estimate, market_estimate

BLOCK = 2**16  # returns that are gathered at a time


@dataclass(frozen=True)
class Windows:
    """Windows of one length. Those of separate sets of events can be added and subtracted."""

    returns: Returns
    length: int
    is_macro: bool
    opening: Array  # by day, how many have it as their first
    sums: Array  # by day, the abnormal returns in all that are open

    @property
    def count(self) -> int:
        return int(self.opening.sum())

    def __add__(self, other: "Windows") -> "Windows":
        return replace(self, opening=self.opening + other.opening, sums=self.sums + other.sums)

    def __sub__(self, other: "Windows") -> "Windows":
        return replace(self, opening=self.opening - other.opening, sums=self.sums - other.sums)

    def estimate(self) -> Estimate:
        if self.is_macro:
            return market_estimate(*self.returns.panel_days, self.opening, self.length)
        return asset_estimate(self.sums, self.opening, self.length)


def windows_after(returns: Returns, rows: Array, horizon: int, is_macro: bool = False) -> Windows:
    """The whole ones among the windows of `horizon` sessions after each row."""
    rows = rows[returns.is_whole(rows, horizon)]
    opening = np.bincount(returns.day[rows] + 1, minlength=returns.days)
    return Windows(returns, horizon, is_macro, opening, _day_sums(returns, rows, 1, horizon))


def path_windows(returns: Returns, rows: Array, reach: int, is_macro: bool) -> Iterator[tuple[int, Windows]]:
    """For each session from -BEFORE to `reach` except 0, the whole windows between it and each row."""
    rows = rows[returns.can_start[rows]]
    by_start, starts = _by_start(returns, rows, reach), np.bincount(returns.day[rows], minlength=returns.days)
    doubtful = rows[~returns.is_clear(rows, -BEFORE, reach)]
    for offsets in (range(-1, -BEFORE - 1, -1), range(1, reach + 1)):
        running = np.zeros(returns.days)
        for offset in offsets:
            first, length, latest = min(offset, 0) + 1, abs(offset), offset if offset > 0 else offset + 1
            running += np.roll(by_start[:, latest + BEFORE - 1], latest)
            broken = doubtful[~returns.is_whole(doubtful, offset)]
            opening = np.roll(starts - np.bincount(returns.day[broken], minlength=returns.days), first)
            yield (
                offset,
                Windows(returns, length, is_macro, opening, running - _day_sums(returns, broken, first, length)),
            )


def _by_start(returns: Returns, rows: Array, reach: int) -> Array:
    """(days, BEFORE + reach): the total abnormal return at each session around the rows of each day."""
    totals, rows = np.zeros((returns.days, BEFORE + reach)), rows[np.argsort(returns.day[rows])]
    for block in _blocks(rows, BEFORE + reach):
        days, firsts = np.unique(returns.day[block], return_index=True)
        totals[days] += np.add.reduceat(returns.abnormal(block, 1 - BEFORE, BEFORE + reach), firsts)
    return totals


def _day_sums(returns: Returns, rows: Array, first: int, length: int) -> Array:
    sums = np.zeros(returns.days)
    for block in _blocks(rows, length):
        days = returns.day[block, None] + np.arange(first, first + length)
        sums += np.bincount(days.ravel(), returns.abnormal(block, first, length).ravel(), returns.days)
    return sums


def _blocks(rows: Array, length: int) -> Iterator[Array]:
    return (rows[at : at + BLOCK // length] for at in range(0, len(rows), BLOCK // length))
