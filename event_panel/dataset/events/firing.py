"""The rows at which each kind of rule fires, for each of its states, with the bands and quantiles behind them."""

from collections.abc import Sequence

import numpy as np

from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.dataset.events.operators import difference, tied
from event_panel.dataset.events.timeline import is_unknown

MAX_STATES = 100
ROWS_A_BIN = 4  # the earlier rows needed for each quantile, before any row is binned
Firings = dict[str | None, Array]  # None for a rule without states


def turns_true(condition: Array) -> Firings:
    return {None: np.flatnonzero((condition[:-1] == 0) & (np.abs(condition[1:]) > 0)) + 1}


def is_true(condition: Array) -> Firings:
    return {None: np.flatnonzero(np.abs(condition) > 0)}


def crossings(first: Array, second: Array) -> Firings:
    """A crossing is a change of side, however long the two series were equal. A touch is no crossing."""
    side = np.sign(difference(first, second))
    apart = np.flatnonzero(side)
    turn = np.diff(side[apart])
    return {"up": apart[1:][turn == 2], "down": apart[1:][turn == -2]}


def band_changes(values: Array, edges: Sequence[float], names: Sequence[str]) -> Firings:
    band = _bands(values, edges)
    rows = _changes(band)
    return {name: rows[band[rows] == at] for at, name in enumerate(names)}


def in_bands(values: Array, edges: Sequence[float], names: Sequence[str]) -> Firings:
    """Every row with a value fires its band."""
    band = _bands(values, edges)
    return {name: np.flatnonzero(band == at) for at, name in enumerate(names)}


def _bands(values: Array, edges: Sequence[float]) -> Array:
    """The number of each value's band. A value on an edge is in the band above it."""
    return np.asarray(np.sum([difference(values, edge) >= 0 for edge in edges], axis=0) + 0 * values)


def earlier_places(known_at: Array, values: Array, bins: int, counts: Array | bool = True) -> Array:
    """The share of strictly earlier values below each value, with ties as half. NaN while there are too few.

    A row that does not count, or has no value, is not among the earlier ones, and has no place.
    """
    import pandas as pd

    rows = np.flatnonzero(~np.isnan(values) & counts)
    time, value = known_at[rows], tied(values[rows])
    order = np.lexsort((value, time))
    rows, time, value, number = rows[order], time[order], value[order], np.arange(len(rows))
    before = pd.Series(value).expanding().rank().to_numpy() - 1  # the rows ahead that are below, and half the equal
    earlier = np.searchsorted(time, time)
    is_new = (number == earlier) | (value != np.roll(value, 1))
    first_equal = np.maximum.accumulate(np.where(is_new, number, 0))
    same_instant = (first_equal - earlier) + (number - first_equal) / 2
    places = np.full(len(values), np.nan)
    places[rows] = (before - same_instant) / np.where(earlier >= ROWS_A_BIN * bins, earlier, np.nan)
    return places


def state_changes(values: Array, is_condition: bool) -> Firings:
    rows = _changes(values)
    states = np.unique(values[rows]).tolist()
    if len(states) > MAX_STATES:
        raise Refusal(f"takes over {MAX_STATES} values, too many for states. Give it edges and names")
    return {_state_name(state, is_condition): rows[values[rows] == state] for state in states}


def _changes(values: Array) -> Array:
    known = ~is_unknown(values)
    return np.flatnonzero(known[1:] & known[:-1] & (values[1:] != values[:-1])) + 1


def _state_name(state: float | str, is_condition: bool) -> str:
    if is_condition:
        return "true" if state else "false"
    return state if isinstance(state, str) else f"{state + 0.0:.12g}"
