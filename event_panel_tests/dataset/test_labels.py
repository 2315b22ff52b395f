import numpy as np
import pandas as pd
import pytest

from event_panel_tests.support import LABEL, closes, days, study, walks


def labels(prices, asset="A", universe=None, **label):
    frame = study(prices, label=LABEL | label, universe=universe).labels
    return frame[frame["asset"] == asset].reset_index(drop=True)


def told(frame):
    return frame["label"].astype(object).where(frame["label"].notna(), frame["reason"]).tolist()


def test_the_horizon_counts_trading_days():
    frame = labels(closes("2021-03-05", A=[100, 101, 106]))
    assert (frame["label"][0], days(frame["end_date"])[0]) == (1, "2021-03-09")


def test_a_halt_is_not_a_holiday():
    assert told(labels(closes(A=[100, None, 110]), horizon=1)) == ["no_end_price", "past_end_of_data"]


def test_an_unknown_outcome_has_no_class():
    assert told(labels(closes(A=[100, 101, 102, 103]))) == [0, 0, "past_end_of_data", "past_end_of_data"]


@pytest.mark.parametrize("others", [{}, {"B": [1] * 9}])
@pytest.mark.parametrize("end", ["2021-03-03", "2021-03-04"])
def test_a_delisted_asset_keeps_its_labels(end, others):
    prices, spells = closes(A=[10, 8, 5], **others), f"asset,start,end,delisting_return\nA,2020-01-02,{end},"
    frame = labels(prices, universe=spells + "-1\n")
    assert (told(frame), frame["forward_return"].tolist()) == ([-1, -1, -1], [-0.5, -1, -1])
    assert told(labels(prices, universe=spells + "\n")) == [-1, "delisted", "delisted"]


def test_a_delisting_return_is_not_used_before_it_happened():
    spells = "asset,start,end,delisting_return\nA,2020-01-02,2021-03-10,-1\n"
    assert told(labels(closes(A=[10, 10, 10], B=[1] * 12), universe=spells)) == [0, "delisted", "delisted"]


def test_a_return_on_a_threshold_is_a_move():
    assert told(labels(closes(A=[20, 19, 19.95, 19.96]), horizon=1))[:3] == [-1, 1, 0]


@pytest.mark.parametrize("scale", ["fixed", "volatility"])
@pytest.mark.parametrize("relative_to", ["none", "panel", "benchmark"])
def test_each_kind_of_label_equals_a_slow_version(scale, relative_to):
    prices = walks(4, 150)
    wide = prices.pivot(index="date", columns="asset", values="close")
    forward, daily = wide.shift(-5) / wide - 1, wide.pct_change()
    against = {"none": lambda x: 0, "panel": lambda x: x.mean(axis=1), "benchmark": lambda x: x["A3"]}[relative_to]
    forward, daily = forward["A0"] - against(forward), daily["A0"] - against(daily)
    limit = 0.02 + 0 * forward if scale == "fixed" else 0.5 * daily.rolling(20).std() * 5**0.5
    expected = (1.0 * (forward >= limit) - (forward <= -limit)).where((forward + limit).notna())
    size = 0.02 if scale == "fixed" else 0.5
    settings = {
        "horizon": 5,
        "up": size,
        "down": -size,
        "scale": scale,
        "volatility_window": 20,
        "relative_to": relative_to,
    }
    settings |= {"benchmark": "A3"} if relative_to == "benchmark" else {}
    frame = labels(prices, "A0", **settings)
    assert expected.nunique() == 3
    np.testing.assert_array_equal(frame["label"], expected)
    cut = labels(prices[prices["date"] <= wide.index[99]], "A0", **settings)
    pd.testing.assert_frame_equal(cut[:95], frame[:95], check_exact=True)
