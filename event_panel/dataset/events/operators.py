"""Arithmetic, comparisons and logic. NaN is unknown, and whatever is computed from an unknown is unknown.

A condition is 1.0, 0.0 or NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from event_panel.core.series import Array

# Numbers this close, relative to their size, are equal: otherwise the last bit of a running sum would
# decide whether a flat price is above its own average.
TOLERANCE = 1e-11


def difference(left: Any, right: Any) -> Array:
    gap = left - right
    np.putmask(gap, np.abs(gap) <= TOLERANCE * np.abs(left), 0)
    return np.asarray(gap)


def tied(values: Array) -> Array:
    """Rounded to 32 bits of mantissa, so that values that differ by arithmetic alone tie in a rank."""
    return ((values.view(np.int64) + (1 << 19)) >> 20 << 20).view(float)


def finite(values: Any) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def _comparison(holds: np.ufunc) -> Callable[[Any, Any], Array]:
    def compare(left: Any, right: Any) -> Array:
        gap = difference(left, right)
        return np.where(np.isnan(gap), np.nan, holds(gap, 0))

    return compare


def same_text(left: Any, right: Any) -> Array:
    return np.where(np.equal(left, None) | np.equal(right, None), np.nan, left == right)  # type: ignore[call-overload]


def truth(values: Any) -> Array:
    return np.asarray(np.abs(np.sign(values)))


ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": difference,
    "*": np.multiply,
    "/": lambda left, right: finite(np.divide(left, right)),
    "**": lambda left, right: finite(np.power(left, right) + 0 * left * right),
}
COMPARISONS: dict[str, Callable[..., Array]] = {
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
}
LOGIC: dict[str, Callable[..., Array]] = {
    "and": lambda left, right: np.minimum(truth(left), truth(right)),
    "or": lambda left, right: np.maximum(truth(left), truth(right)),
    "not": lambda value: 1 - truth(value),
}
