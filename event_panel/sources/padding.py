"""Finds a vendor's padding: the rows that repeat a price at which nobody traded (6.3)."""

import bottleneck as bn
import numpy as np

from event_panel.core.series import LONG_GAP, Array
from event_panel.sources.observations import Observations

RECENT = 120  # the earlier rows that show how often an asset's price stays the same
PRIOR = 5  # repeats that are assumed before its first row, so that a series that has never moved is no padding
UNLIKELY = np.log(1e-5)  # for copies of a row. Closes alone need its square, since quiet days come in spells


def padding(rows: Observations, priced: Array) -> tuple[Array, Array]:
    """Whether each row is padding, and for each that repeats a price with no sign of a trade, the log of its chance.

    The chance is NaN for any other row. No row's outcome depends on more than LONG_GAP later rows, but for the rows
    before the first trade.
    """
    is_padding, chances = np.zeros(len(rows), bool), np.full(len(rows), np.nan)
    given = rows.columns if priced.all() else rows.take(priced).columns
    volume = given.get("volume", given.get("adj_volume", np.full(np.count_nonzero(priced), np.nan)))
    has_volume = volume > 0
    had_volume = np.logical_or.accumulate(has_volume)
    trading = np.where(had_volume, volume, given.get("high", np.nan) - given.get("low", np.nan))  # volume, or range
    has_trading, is_copy = trading > 0, _repeats(trading)
    if not (is_same := repeats_price(given) & (~has_trading | is_copy)).any():
        return is_padding, chances
    row, place, first_trade = np.flatnonzero(is_same), np.flatnonzero(priced), has_volume.argmax()
    start = np.maximum.accumulate(np.where(is_same[row - 1], 0, row - 1))  # the row whose price each one repeats
    chance = _log_share(is_same, start) + np.where(has_trading[row], _log_share(is_copy, start), 0)
    # An empty volume says that nobody traded only where the price came with one.
    is_untraded = np.where(volume[row] == 0, had_volume[row], np.isnan(volume[row]) & has_volume[start])
    run = np.minimum(np.bincount(start)[start], row - start + LONG_GAP - 1)
    is_no_lull = (run >= LONG_GAP) | (np.abs(given["return"][row]) > 0 if "return" in given else False)
    is_too_long = np.where(has_trading[row], run * chance < UNLIKELY, (run * chance < 2 * UNLIKELY) & is_no_lull)
    is_padding[place[row]], chances[place[row]] = is_untraded | is_too_long, chance
    is_padding[place[:first_trade]] |= first_trade > 1 and is_same[1:first_trade].all()  # filled backwards
    return is_padding, chances


def repeats_price(columns: dict[str, Array]) -> Array:
    """Whether each row has the price of the row before, and a return that is 0 or is that row's too."""
    basis = next(name for name in ("close", "adj_close", "return") if name in columns)
    is_same = _repeats(columns[basis])
    if (returns := columns.get("return")) is None:
        return is_same
    is_flat = _repeats(returns) | np.append(False, returns[1:] == 0)
    return is_flat if basis == "return" else is_same & (is_flat | np.isnan(returns))


def trailing_sum(flags: Array, window: int) -> Array:
    """How many of each row and those just before it are true."""
    return np.asarray(bn.move_sum(flags.astype(float), min(window, flags.shape[-1]), 1))


def _repeats(values: Array) -> Array:
    return np.append(False, values[1:] == values[:-1])[: len(values)]


def _log_share(flags: Array, rows: Array) -> Array:
    return np.log((trailing_sum(flags, RECENT)[rows] + PRIOR) / (np.minimum(rows, RECENT) + PRIOR))
