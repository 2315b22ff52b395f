"""Rows of one date move together, and rows of near dates share their outcome. These allow for both."""

import math

import numpy as np

from event_panel.arms.histories import numbers_by_type
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData, Rows

MIN_ASSETS = 5  # three intercepts leave nothing to compare on a date with fewer


def blocks(data: FoldData, rows: Rows) -> Array:
    """Each row's block of time. Blocks are two horizons long, so that their outcomes are nearly independent."""
    days = rows.date.view(np.int64)
    return (days - days.min()) // math.ceil(2 * data.horizon * 7 / 5)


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
