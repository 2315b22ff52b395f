"""The functions of the expression language. Each maps a series to a series, from that row and earlier ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import bottleneck as bn
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from event_panel.core.errors import Refusal
from event_panel.core.fingerprint import Fingerprint
from event_panel.core.series import Array
from event_panel.dataset.events.operators import difference, finite, tied

Windowed = Callable[[Array, int], Array]


@dataclass(frozen=True)
class Function:
    compute: Callable[..., Array]
    series: int = 1  # how many series it takes
    least: int | None = 1  # the least window that may follow them; None if it takes no window
    default: int | None = None
    fingerprint: Fingerprint | None = None  # of a registered function


def lag(values: Array, bars: int) -> Array:
    earlier = np.full(len(values), np.nan)
    earlier[bars:] = values[: max(len(values) - bars, 0)]
    return earlier


def ret(values: Array, bars: int) -> Array:
    earlier = lag(values, bars)
    return finite(difference(values, earlier) / earlier)


def _over_known(compute: Windowed) -> Windowed:
    """A window holds the last n known values, so one empty cell does not silence a long rule."""

    @wraps(compute)
    def windowed(values: Array, window: int) -> Array:
        known = ~np.isnan(values)
        result, count = np.full(len(values), np.nan), np.count_nonzero(known)
        if count >= window:
            rows = slice(-count, None) if known[-count:].all() else known
            result[rows] = compute(values[rows], window)
        return result

    return windowed


def _exact_where_flat(result: Array, values: Array, window: int, exact: Array | float) -> Array:
    """A running sum keeps a trace of what has left the window, which matters when nothing else is there."""
    repeats = values[1:] == values[:-1]
    if window == 1 or np.count_nonzero(repeats) < window - 1:
        return result
    flat = np.zeros(len(values), bool)
    flat[1:] = bn.move_sum(repeats.astype(float), window - 1) == window - 1
    return np.where(flat, exact, result)


def sma(values: Array, window: int) -> Array:
    return _exact_where_flat(bn.move_mean(values, window), values, window, values)


def total(values: Array, window: int) -> Array:
    return _exact_where_flat(bn.move_sum(values, window), values, window, values * window)


def std(values: Array, window: int) -> Array:
    return _exact_where_flat(bn.move_std(values, window, ddof=1), values, window, 0.0)


def zscore(values: Array, window: int) -> Array:
    return finite(difference(values, sma(values, window)) / std(values, window))


def rank(values: Array, window: int) -> Array:
    """The share of the window at or below the value, ties counted as their average place."""
    distinct, order = np.unique(tied(values), return_inverse=True)
    # Small integers, a row for each lag, compare many at a time: six times faster than bottleneck's loop.
    lagged = sliding_window_view(order.astype(np.int16 if len(order) < 2**15 else np.int32), len(order) - window + 1)

    def count(holds: np.ufunc) -> Any:
        blocks = (holds(lagged[at : at + 255], lagged[-1]).view(np.uint8) for at in range(0, window, 255))
        return sum(block.sum(axis=0, dtype=np.uint8).astype(float) for block in blocks)

    level = count(np.equal) if len(distinct) < len(order) else 1
    return np.append(np.full(window - 1, np.nan), (count(np.less) + (level + 1) / 2) / window)


def _smoothed(values: Array, weight: float, least: int) -> Array:
    import pandas as pd

    series = pd.Series(values, copy=False)
    return np.asarray(series.ewm(alpha=weight, adjust=False, min_periods=least).mean().to_numpy())


def ema(values: Array, window: int) -> Array:
    return _smoothed(values, 2 / (window + 1), window)


def rsi(values: Array, window: int) -> Array:
    """Wilder's index: his smoothing starts from the plain mean of the first n changes."""
    result = np.full(len(values), np.nan)
    if len(values) > window:
        change = difference(values[1:], values[:-1])
        rise, size = (
            _smoothed(np.append(moves[:window].mean(), moves[window:]), 1 / window, 1)
            for moves in (np.maximum(change, 0), np.abs(change))
        )
        result[window:] = 100 * rise / size
    return result


FUNCTIONS = {
    "lag": Function(lag, least=0, default=1),
    "ret": Function(ret, default=1),
    "sma": Function(_over_known(sma)),
    "ema": Function(_over_known(ema)),
    "std": Function(_over_known(std), least=2),
    "min": Function(_over_known(bn.move_min)),
    "max": Function(_over_known(bn.move_max)),
    "sum": Function(_over_known(total)),
    "rank": Function(_over_known(rank), least=2),
    "zscore": Function(_over_known(zscore), least=2),
    "rsi": Function(_over_known(rsi), default=14),
    "abs": Function(np.abs, least=None),
    "sign": Function(np.sign, least=None),
    "sqrt": Function(np.sqrt, least=None),
    "log": Function(lambda values: finite(np.log(values)), least=None),
}
# These need more than one series' own rows, and are evaluated in `applying.py` and `cross_section.py`.
SINCE, QUANTILES, ACROSS_ASSETS = "since", "quantiles", ("cs_rank", "cs_mean")
_BUILT_IN = frozenset((*FUNCTIONS, SINCE, *ACROSS_ASSETS))


def register_function(name: str, function: Callable[..., Array], *, series: int = 1, window: bool = True) -> None:
    """Let rules call `name(x, ..., n)`.

    `function` is given `series` float arrays, with NaN for unknown, and then the window if it takes one.
    It returns one value a row. The leak probes refuse it before training if it reads a later row.
    """
    if name in _BUILT_IN or not name.isidentifier():
        raise Refusal(f"{name!r} cannot name a function: it is built in or not a plain name. Choose another")

    def checked(*arguments: Any) -> Array:
        copies = [np.array(each) for each in arguments[:series]]
        result = np.asarray(function(*copies, *arguments[series:]), dtype=float)
        if result.shape != copies[0].shape:
            raise Refusal(
                f"the function {name!r} gave shape {result.shape} for {len(copies[0])} rows. "
                "Return one value a row, with NaN during warm-up"
            )
        return finite(result)

    walk = 100 * np.exp(np.random.default_rng(0).normal(0, 0.02, 600).cumsum())
    sample = partial(checked, *[walk] * series, *[20] * window)
    FUNCTIONS[name] = Function(checked, series, 1 if window else None, fingerprint=Fingerprint(function, sample=sample))
