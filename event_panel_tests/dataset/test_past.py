import numpy as np
import pandas as pd
import pytest

from event_panel.dataset.folds import Fold
from event_panel.dataset.past import INPUTS
from event_panel_tests.support import trainable, walks

FIRST = np.datetime64("2010-01-04")


def inputs_on(prices, session, **changes):
    """Those of the first asset's sample on that session."""
    rows = trainable(prices, **changes).runner.dataset.fold_data(Fold(FIRST, FIRST, FIRST, FIRST + 9999)).test
    return pd.Series(rows.past[session // 5], INPUTS[: rows.past.shape[1]])


def test_the_controls_inputs_equal_a_slow_count():
    prices = walks(3, 330)
    closes = prices.pivot(index="date", columns="asset", values="close")
    returns = np.log(closes).diff().iloc[1:300]
    own, market = returns["A0"], returns.mean(axis=1)

    def volatility(series, days):
        return np.sqrt((np.sum(series[-days:] ** 2) + np.mean(series**2)) / (days + 1))

    ended = (closes["A0"].shift(-5) / closes["A0"] - 1).iloc[:295]
    up, down = np.sum(ended >= 0.02), np.sum(ended <= -0.02)
    expected = {
        "volatility_21": np.log(volatility(own, 21)),
        "volatility_ever": np.log(volatility(own, 299)),
        "return_5": np.arcsinh(own[-5:].sum() / volatility(own, 252) / np.sqrt(5)),
        "relative_volatility_252": np.log(volatility(own - market, 252)),
        "market_volatility_63": np.log(volatility(market, 63)),
        "own_move_odds": np.log((up + down + 10) / (295 - up - down + 10)),
        "own_up_odds": np.log((up + 10) / (down + 10)),
    }
    assert inputs_on(prices, 300)[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_a_sample_sees_the_close_before_and_not_its_own():
    prices = walks(3, 120)
    days = prices["date"].unique()
    own_day, day_before = (
        inputs_on(prices.assign(close=prices["close"] * np.where(prices["date"] >= days[at], 1.5, 1)), 100)
        for at in (100, 99)
    )
    pd.testing.assert_series_equal(own_day, inputs_on(prices, 100))
    assert (day_before - own_day)[["volatility_5", "market_return_21"]].min() > 1


def test_without_a_control_no_arm_is_given_the_past():
    assert inputs_on(walks(2, 60), 10, control="none").empty
