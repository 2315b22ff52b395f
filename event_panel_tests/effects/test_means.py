import numpy as np
import pandas as pd
import pytest

from event_panel_tests.effects.reference import summed_returns, wide_returns
from event_panel_tests.support import RULES, closes, days, refusal, study, walks

NEWS = {"streams": {"news": {"path": "news.csv"}}, "events": {"news": {"release": "news"}}}


def with_news(prices, *rows, **settings):
    return study(prices, {"news.csv": "\n".join(["asset,known_at", *rows, ""])}, **NEWS | settings)


def whole(made):
    return made.effects().query("cut == 'all'").set_index("horizon")


def test_an_effect_starts_after_the_first_close_that_sees_the_event_and_the_reaction_is_in_the_path():
    prices = closes(A=[100, 100, 120, 132, 99], B=[10, 10, 10, 10.2, 10.2], C=[50, 50, 50, 52, 52])
    made = with_news(prices, "A,2021-03-02T21:00Z", effects={"horizons": [1, 2, 3]})  # at Tuesday's close
    assert days(made.sequences["session"]) == ["2021-03-03"]
    found = whole(made)
    np.testing.assert_allclose(found[["mean_bp", "raw_bp"]], [[700, 1000], [-1800, -1500], [np.nan, np.nan]])
    assert (found["events"].tolist(), found["left_out"].tolist()) == ([1, 1, 0], [0, 0, 1])
    assert found["p_value"].isna().all()
    assert "in about 1 separate spell of time, and a test needs 10" in found["reason"][1]
    path = made.effect_paths.set_index("session")["mean_bp"]
    assert path.index.tolist() == list(range(-20, 4))
    np.testing.assert_allclose(path.loc[-3:], [np.nan, -2000, -2000, 0, 700, -1800, np.nan], atol=1e-9)
    np.testing.assert_allclose(found.loc[2, ["raw_held_bp", "bhar_bp"]].astype(float), [-1750, -2050])
    assert found["reason"][3] == "every event is left out: 1 because the window runs past the end of the data"
    windows = made.window_effects.query("cut == 'all'")
    assert windows[["day_from", "day_to", "kind"]].to_numpy().tolist() == [[-1, 1, "reaction"], [0, 0, "reaction"]]
    np.testing.assert_allclose(windows["car_bp"], [2700, 2000])


@pytest.mark.parametrize(("recorded", "expected"), [("-0.5", [-2000, -7000, -7000]), ("", [-2000, -2000, -2000])])
def test_an_asset_that_ends_is_held_to_its_last_price_or_its_delisting_return(recorded, expected):
    universe = f"asset,start,end,delisting_return\nA,,2021-03-02,{recorded}\nB,,,\n"
    prices = closes(A=[10, 8], B=[5, 5, 5, 6, 6])
    made = with_news(prices, "A,2021-03-01T15:00Z", universe=universe, effects={"horizons": [1, 2, 4]})
    np.testing.assert_allclose(whole(made)["mean_bp"], expected)


def test_a_window_may_span_a_halt_but_not_end_in_one_nor_cross_a_long_gap():
    prices = closes(A=[100, None, 110, *[None] * 21, 200], B=[5] * 25)
    made = with_news(prices, "A,2021-03-01T15:00Z", effects={"horizons": [1, 2, 24]})
    np.testing.assert_allclose(whole(made)["mean_bp"], [np.nan, 1000, np.nan])


@pytest.mark.parametrize(
    ("against", "benchmark"), [("panel", None), ("panel", "A4"), ("benchmark", "A4"), ("beta", None), ("beta", "A4")]
)
def test_means_and_paths_equal_a_slow_version(against, benchmark):
    prices = walks(5, 320)
    is_halted = (np.random.default_rng(0).random(len(prices)) < 0.02) & prices["asset"].isin(["A0", "A1"])
    universe = "asset,start,end\nA0,,\nA1,2010-04-01,\nA2,,2010-12-01\nA3,,\nA4,,\n"
    settings = {"horizons": [1, 7], "against": against, "benchmark": benchmark, "eras": ["2010-11-01"]}
    made = study(prices[~is_halted], universe=universe, events=RULES, effects=settings)
    effects, paths = made.effects().set_index("event"), made.effect_paths.set_index("event")
    for horizon in (1, 7):
        events = summed_returns(made, horizon, against, benchmark)
        for found, expected in (
            (effects.query("horizon == @horizon and cut == 'all'"), events),
            (paths.query("session == @horizon"), events),
            (effects.query("horizon == @horizon and level == 'from 2010-11-01'"), events.query("session >= '2010-11'")),
        ):
            means = expected.groupby("event")["bp"].agg(["size", "mean"])
            assert len(means) == 3
            np.testing.assert_allclose(found.loc[means.index, ["events", "mean_bp"]], means, atol=1e-7)


def test_a_macro_effect_is_the_panels_return_less_its_average():
    made = study(walks(3, 300), macro={"calendar": "us"}, effects={"horizons": [5]})
    panel = wide_returns(made.prices)[0].mean(axis=1)
    seen = made.sequences.query("event == 'fomc_meeting' and asset == 'A0'")["session"].dropna()
    sums = 1e4 * panel.rolling(5).sum().shift(-5).reindex(seen).dropna()
    row = made.effects().query("event == 'fomc_meeting' and cut == 'all'").iloc[0]
    assert (row["scope"], row["events"]) == ("macro", len(sums))
    assert (row["raw_bp"], row["mean_bp"]) == pytest.approx((sums.mean(), sums.mean() - 5e4 * panel.mean()))


def test_a_study_without_events_has_empty_tables():
    made = study(walks(2, 30))
    assert made.effects().empty
    pd.testing.assert_index_equal(made.effect_paths.columns[:2], pd.Index(["event", "session"]))


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"against": "benchmark"}, "effects.against: needs a ticker"),
        ({"benchmark": "A11"}, "Did you mean 'A1'?"),
        ({"regimes": ["qe_strt"]}, "Did you mean 'qe_start'?"),
        ({"by": ["sector"]}, "'sector' is neither era, macro nor an attribute"),
        ({"by": ["macro"], "eras": ["2010-02-01"]}, "`by` does not list"),
        ({"horizons": [0]}, "effects.horizons.0"),
        ({"windows": [[1, 0]]}, "ends before it starts"),
        ({"windows": [[-30, 0]]}, "must end before day -30"),
        ({"against": ["panel", "factors"]}, "Add factors: {path: FILE}"),
        ({"contrasts": {"gap": ["drop", "fomc_meting"]}}, "Did you mean 'fomc_meeting'?"),
        ({"contrasts": {"gap": ["drop", "fomc_meeting"]}}, "an asset event against a macro event"),
        ({"primary": {"event": "drop", "horizon": 7}}, "is not among the horizons"),
        ({"primary": {"event": "drop", "window": [0, 0]}}, "includes the bars on which a price rule fires"),
    ],
)
def test_settings_that_name_nothing_are_refused_before_the_lock(effects, message):
    made = study(walks(2, 30), events=RULES, macro={"calendar": "us"}, effects=effects)
    assert message in refusal(made.effects)
    assert not made.path.with_suffix(".lock").exists()
