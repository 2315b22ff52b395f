import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from event_panel.inference.mean_test import MIN_TERMS, dates_needed, mean_test, terms


def overlapping(random, dates, horizon):
    return np.convolve(random.normal(size=dates + horizon - 1), np.ones(horizon), "valid")


def test_terms_by_hand():
    assert [terms(1000, 4), terms(1000, 20), terms(100, 4), terms(31, 1)] == [40, 25, 8, 3]


@pytest.mark.parametrize("horizon", [1, 4, 5, 20])
def test_dates_needed_is_the_shortest_series_that_is_tested(horizon):
    needed = dates_needed(horizon)
    assert terms(needed - 1, horizon) < MIN_TERMS <= terms(needed, horizon)
    series = np.sin(np.arange(needed))
    assert np.isnan(mean_test(series[1:], horizon, 0.05).p_value)
    assert 0 < mean_test(series, horizon, 0.05).p_value < 1


def test_it_equals_a_statsmodels_regression_on_the_low_frequency_cosines():
    # The cosine test is least squares on a series projected onto a constant and the first cosines.
    series = 0.4 + overlapping(np.random.default_rng(0), 300, 4)
    basis = np.cos(np.pi * np.outer(np.arange(terms(300, 4) + 1), np.arange(300) + 0.5) / 300)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    fit = sm.OLS(basis @ series, basis @ np.ones(300)).fit()
    test = mean_test(series, 4, 0.05)
    assert test.mean == pytest.approx(fit.params[0])
    assert test.p_value == pytest.approx(stats.t.sf(fit.tvalues[0], fit.df_resid))
    assert [test.low, test.high] == pytest.approx(fit.conf_int(0.1)[0])


def test_size_and_power_hold_under_overlap_where_the_plain_t_test_fails():
    random = np.random.default_rng(1)
    draws = [overlapping(random, 300, 4) for _ in range(2000)]
    tests = [mean_test(series, 4, 0.05) for series in draws]
    assert np.mean([test.p_value <= 0.05 for test in tests]) == pytest.approx(0.05, abs=0.015)
    assert np.mean(stats.ttest_1samp(draws, 0, axis=1, alternative="greater").pvalue <= 0.05) > 0.15
    found = [mean_test(series + 0.6, 4, 0.05).p_value <= 0.05 for series in draws]
    error, freedom = 4 / np.sqrt(300), terms(300, 4)
    assert np.mean(found) == pytest.approx(stats.nct.sf(stats.t.isf(0.05, freedom), freedom, 0.6 / error), abs=0.035)


@pytest.mark.parametrize("gain", [0.0, 1e-16])
def test_equal_forecasts_are_no_gain(gain):
    assert mean_test(np.full(100, gain), 1, 0.05).p_value == pytest.approx(0.5)
