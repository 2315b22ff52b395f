import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import StationaryBootstrap

from event_panel.inference.metrics import REPETITIONS, confidence_set


def losses(dates, **means):
    random = np.random.default_rng(0)
    return {arm: mean + random.normal(size=dates) for arm, mean in means.items()}


def test_a_poor_arm_is_ruled_out_and_twins_share_a_result():
    series = losses(200, poor=1.0, good=0.0, near=0.02)
    table = confidence_set(series | {"twin": series["poor"]}, 4, 0.05)
    assert dict(zip(table["arm"], table["included"], strict=True)) == {
        "good": True,
        "near": True,
        "poor": False,
        "twin": False,
    }
    assert table["log_loss"].is_monotonic_increasing
    assert table["p_value"][0] == 1
    pd.testing.assert_frame_equal(table, confidence_set(series | {"twin": series["poor"]}, 4, 0.05))


def test_with_two_arms_it_is_a_block_bootstrap_of_their_difference():
    series = losses(200, one=0.12, other=0.0)
    difference = series["one"] - series["other"]
    means = StationaryBootstrap(8, difference, seed=0).apply(np.mean, REPETITIONS)
    expected = np.mean(np.abs(means - difference.mean()) > abs(difference.mean()))
    assert 0.005 < expected < 0.5
    assert confidence_set(series, 4, 0.05)["p_value"].tolist() == pytest.approx([1, expected], abs=0.002)


def test_few_dates_or_one_arm_rule_nothing_out():
    short = confidence_set(losses(10, poor=9.0, good=0.0), 4, 0.05)
    assert short["included"].all()
    assert short["p_value"].isna().all()
    assert confidence_set(losses(100, only=1.0), 4, 0.05)["included"].tolist() == [True]


def test_forecasts_that_differ_by_rounding_have_equal_standing():
    series = losses(200, majority=0.0, near=0.02)
    table = confidence_set(series | {"network": series["majority"] + 9e-9 + 1e-10 * series["near"]}, 4, 0.05)
    p_values = table.set_index("arm")["p_value"]
    assert p_values["network"] == p_values["majority"]
    assert table["included"].all()
