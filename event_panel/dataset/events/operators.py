"""Arithmetic, comparisons and logic. NaN is unknown, and whatever is computed from an unknown is unknown.

A condition is 1.0, 0.0 or NaN.
"""

import ast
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


def negation(values: Any) -> Array:
    return 1 - truth(values)


# Each binary operator's symbol and function, by its class in Python's syntax tree.
OPERATORS: dict[type, tuple[str, Callable[..., Array]]] = {
    ast.Add: ("+", np.add),
    ast.Sub: ("-", difference),
    ast.Mult: ("*", np.multiply),
    ast.Div: ("/", lambda left, right: finite(np.divide(left, right))),
    ast.Pow: ("**", lambda left, right: finite(np.power(left, right) + 0 * left * right)),
    ast.Lt: ("<", _comparison(np.less)),
    ast.LtE: ("<=", _comparison(np.less_equal)),
    ast.Gt: (">", _comparison(np.greater)),
    ast.GtE: (">=", _comparison(np.greater_equal)),
    ast.Eq: ("==", _comparison(np.equal)),
    ast.NotEq: ("!=", _comparison(np.not_equal)),
    ast.And: ("and", lambda left, right: np.minimum(truth(left), truth(right))),
    ast.Or: ("or", lambda left, right: np.maximum(truth(left), truth(right))),
}
