"""Where a release's value lies among those released before it."""

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.events.operators import tied

ROWS_A_BIN = 4  # earlier rows, before any row is binned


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
