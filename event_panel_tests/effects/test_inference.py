import numpy as np
import pytest
from scipy import stats

from event_panel.inference.effects import calendar_time
from event_panel.inference.effects.calendar_time import asset_estimate, count_spells, market_estimate, open_events
from event_panel_tests.effects.worlds import DATES, after, marks, told, world


def opening(*days, each=1):
    return np.bincount(np.array(days, int), minlength=2000) * each


def test_lone_events_on_ten_days_give_students_t_test():
    days, values = np.arange(10) * 50, np.random.default_rng(0).normal(0.5, 1, 10)
    found = calendar_time.tested(asset_estimate(np.bincount(days, values, 2000), opening(*days), 1), 0.05)
    student = stats.ttest_1samp(values, 0)
    assert found[1:4] == pytest.approx((*student.confidence_interval(), student.pvalue), rel=0.02)


def test_spells_count_overlap_and_weight():
    apart = range(0, 1200, 100)
    assert [count_spells(opening(*apart), length) for length in (1, 60, 200)] == [12, 12, 6]
    assert count_spells(opening(*range(10), each=300), 1) == 1
    assert count_spells(opening(*apart) + opening(1500, each=100), 1) == 1


@pytest.mark.parametrize("length", [1, 20])
def test_a_shock_that_events_share_or_a_rising_market_is_seldom_taken_for_an_effect(length):
    found = []
    for seed in range(400):
        random = np.random.default_rng(seed)
        starts = opening(*random.integers(1900, size=30), each=random.integers(1, 20, 2000))
        shared, market = open_events(starts, length) * random.standard_t(5, 2000), random.normal(0.2, 1, 2000)
        estimates = asset_estimate(shared, starts, length), market_estimate(market, np.ones(2000), starts, length)
        found.append([calendar_time.tested(each, 0.05).p_value < 0.05 for each in estimates])
    assert np.mean(found, axis=0) == pytest.approx([0.05, 0.05], abs=0.033)  # three standard errors


def test_q_values_are_benjamini_and_hochbergs():
    p_values = np.array([0.04, np.nan, 0.001, 0.5, 0.03])
    np.testing.assert_allclose(calendar_time.q_values(p_values), [0.16 / 3, np.nan, 0.004, 0.5, 0.16 / 3])


def test_a_drift_after_a_rate_cut_is_found_in_that_cut():
    news, is_easing = marks(0), np.datetime64("2007-09-18") <= DATES
    made = world(0.004 * after(news & is_easing, 1, 5), news=news, noise=marks(1), macro={"calendar": "us"})
    effects = made.effects()
    hike, cut = (effects.query("event == 'news' and level == @each").iloc[0] for each in ("rate_hike", "rate_cut"))
    assert (hike["low_bp"] < 0 < hike["high_bp"], cut["low_bp"] < 200 < cut["high_bp"]) == (True, True)
    assert cut["difference_bp"] == pytest.approx(cut["mean_bp"] - hike["mean_bp"])
    assert cut["difference_q"] == hike["difference_q"] < 0.001
    assert cut["events"] + cut["left_out"] == (news & is_easing).sum()
    assert effects.query("event == 'noise'")[["q_value", "difference_q"]].min().min() > 0.05
    assert effects.query("event == 'rate_cut' and level == 'rate_hike'")["events"].tolist() == [1]
    assert "bp when the macro state is rate_cut, against" in told(made)
    assert "attribute or earlier event for 1 of" in told(made)
    paths = made.cumulative_paths.query("cut == 'macro' and day == 5").set_index(["event", "level"])["mean_bp"]
    assert paths.index.tolist() == [("news", "rate_cut"), ("news", "rate_hike")]
    assert paths["news", "rate_cut"] > paths["news", "rate_hike"] + 100


@pytest.mark.parametrize("lasts", [True, False])
def test_a_pair_is_chosen_before_the_split_and_must_hold_after_it(lasts):
    first, second, is_later = marks(2), marks(3, 0.03), np.datetime64("2008-01-01") <= DATES
    paired = second & (after(first, 1, 20) > 0)
    drift = 0.005 * after(paired if lasts else paired & ~is_later, 1, 5) + 0.002 * after(second, 1, 5)
    made = world(drift, first=first, second=second, folds={"first_test": "2008-01-01", "validation": "1y"})
    row = made.effects().query("cut == 'after' and event == 'second' and level == 'first'").iloc[0]
    assert row["events"] + row["left_out"] == (paired & is_later).sum()
    assert (row["chosen_bp"] > 150, row["difference_q"] < 0.05) == (True, lasts)
    assert ("soon after first" in told(made)) == lasts


@pytest.mark.parametrize(
    ("lags", "found"), [([0], ""), ([-1], ""), ([0, 1], ""), ([1], "1 session"), ([25], "21 to 30")]
)
def test_a_stream_whose_jumps_come_only_after_its_stamps_is_a_finding(lags, found):
    news, signs = marks(4), np.random.default_rng(5).choice([-0.06, 0.06], marks(4).shape)
    made = world(signs * sum(np.roll(news, lag, axis=1) for lag in lags), news=news, noise=marks(6))
    details = made.findings.query("audit == 'early_stamps'")["detail"].tolist()
    assert [each.startswith("the stream news may be dated too early") and found in each for each in details] == (
        [True] if found else []
    )
