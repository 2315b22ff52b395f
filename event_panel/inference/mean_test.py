"""A t-test of a mean with a HAC standard error (equal-weighted cosine).

Lazarus, Lewis, Stock and Watson (2018), "HAR Inference: Recommendations for Practice".
"""

import math
from typing import NamedTuple

import numpy as np

from event_panel.core.series import Array

MIN_TERMS = 4


class MeanTest(NamedTuple):
    """A mean with its confidence interval and p-value, which are NaN where there is too little data for a test."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def terms(dates: int, horizon: int) -> int:
    """How many cosines to average: few enough that the overlap of labels does not reach their frequencies."""
    return min(math.floor(0.4 * dates ** (2 / 3) + 1e-9), dates // (2 * horizon))


def dates_needed(horizon: int) -> int:
    """The length of the shortest series that can be tested."""
    return max(math.ceil((MIN_TERMS / 0.4) ** 1.5), 2 * horizon * MIN_TERMS)


def mean_test(series: Array, horizon: int, alpha: float) -> MeanTest:
    """A one-sided test for a positive mean. The interval has level 1 - 2 alpha, so `low` > 0 just when it rejects."""
    from scipy.fft import dct
    from scipy.special import stdtr, stdtrit

    if not len(series):
        return MeanTest()
    mean, freedom = float(series.mean()), terms(len(series), horizon)
    if freedom < MIN_TERMS:
        return MeanTest(mean)
    cosines = dct(series, norm="ortho")[1 : freedom + 1]
    # The floor keeps single-precision rounding between two equal forecasts from passing as a steady gain.
    error = max(math.sqrt(np.mean(cosines**2) / len(series)), 1e-6)
    margin = float(stdtrit(freedom, 1 - alpha)) * error
    return MeanTest(mean, mean - margin, mean + margin, float(stdtr(freedom, -mean / error)))
