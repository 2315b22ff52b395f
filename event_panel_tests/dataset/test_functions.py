import numpy as np
import pandas as pd
import pytest

from event_panel.dataset.events.functions import FUNCTIONS


def wilder(values, n):
    change, result = values.diff(), [np.nan] * len(values)
    up, size = change[1 : n + 1].clip(lower=0).mean(), change[1 : n + 1].abs().mean()
    for at in range(n, len(values)):
        if at > n:
            up, size = (up * (n - 1) + max(change[at], 0)) / n, (size * (n - 1) + abs(change[at])) / n
        result[at] = 100 * up / size
    return pd.Series(result)


SLOW = {
    "lag": lambda x, n: x.shift(n),
    "ret": lambda x, n: x / x.shift(n) - 1,
    "sma": lambda x, n: x.rolling(n).mean(),
    "ema": lambda x, n: x.ewm(span=n, adjust=False, min_periods=n).mean(),
    "std": lambda x, n: x.rolling(n).apply(lambda each: np.std(each, ddof=1), raw=True),
    "min": lambda x, n: x.rolling(n).min(),
    "max": lambda x, n: x.rolling(n).max(),
    "sum": lambda x, n: x.rolling(n).sum(),
    "rank": lambda x, n: x.rolling(n).rank(pct=True),
    "zscore": lambda x, n: (x - x.rolling(n).mean()) / x.rolling(n).std(),
    "rsi": wilder,
    "abs": lambda x, n: x.abs(),
    "sign": lambda x, n: np.sign(x),
    "sqrt": lambda x, n: x**0.5,
    "log": lambda x, n: np.log(x),
}


def compute(name, values, window):
    function = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        return function.compute(values, *[window] * (function.least is not None))


def prices(seed):
    return (50 + np.random.default_rng(seed).normal(0, 1, 700).cumsum()).round(1).clip(1)


@pytest.mark.parametrize("window", [7, 300])
@pytest.mark.parametrize("name", SLOW)
def test_each_function_equals_its_slow_version(name, window):
    values = prices(window)
    np.testing.assert_allclose(compute(name, values, window), SLOW[name](pd.Series(values), window), 1e-7, 1e-9)


@pytest.mark.parametrize("name", [name for name, each in FUNCTIONS.items() if not each.fingerprint])
def test_no_function_depends_on_later_rows(name):
    for seed in range(10):
        random, values = np.random.default_rng(seed), prices(seed)
        values[random.integers(700, size=5)] = np.nan
        values[100:140] = values[99]
        window, cut = random.integers(2, 60), random.integers(1, 700)
        np.testing.assert_array_equal(compute(name, values[:cut], window), compute(name, values, window)[:cut])


def test_a_flat_stretch_has_no_spread_left_over():
    values = np.append(prices(0) * 1e4, np.full(30, 0.1))
    assert compute("std", values, 20)[-1] == 0
    assert compute("sma", values, 20)[-1] == 0.1
