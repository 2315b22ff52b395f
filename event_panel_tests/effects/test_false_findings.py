"""One draw of each world that used to give a false finding. benchmarks/effects_worlds.py measures their rates."""

import numpy as np
import pandas as pd
import pytest

from event_panel.inference.effects import calendar_time
from event_panel.inference.effects.calendar_time import q_values
from event_panel.inference.effects.event_study import EventStudy
from event_panel.inference.effects.pairs import Period
from event_panel_tests.effects.worlds import ASSETS, DATES, DAYS, after, marks, told, world
from event_panel_tests.support import cli

LONG = {"effects": {"horizons": [20], "windows": []}}


def only(rows, share):
    return marks(0, share) & np.isin(np.arange(ASSETS), rows)[:, None]


def whole(made):
    return made.effects().query("cut == 'all'").iloc[0]


@pytest.mark.parametrize("together", [0, 300])
def test_a_pair_adds_only_what_the_two_events_do_not_give_apart(together):
    first = marks(0)
    second = marks(1) | (marks(2, 0.1) & (after(first, 1, 4) > 0))
    paired = second & (after(first, 1, 20) > 0)
    drift = 0.01 * after(first, 1, 8) + 0.004 * after(second, 1, 5) + together / 5e4 * after(paired, 1, 5)
    runner = world(drift, first=first, second=second).runner
    study = EventStudy(runner.recipe, runner.dataset, DATES[-1])
    period = Period(study.model("panel"), study.spec, 0, study.returns.last_day + 1)
    (added,) = period.added(*study.types, [5])
    assert 1e4 * added.mean == pytest.approx(together, abs=75)  # three standard errors; after less alone is +200 more


def test_an_event_soon_after_itself_adds_nothing_at_a_horizon_longer_than_its_drift():
    runner = world(0.02 * after(marks(0), 1, 7), first=marks(0)).runner
    study = EventStudy(runner.recipe, runner.dataset, DATES[-1])
    period = Period(study.model("panel"), study.spec, 0, study.returns.last_day + 1)
    for added in period.added(*study.types * 2, [1, 20, 60]):
        assert abs(calendar_time.tested(added, 0.05).t_value) < 3


def test_bounce_in_the_events_assets_or_in_the_panel_is_no_effect():
    noise = np.ones((ASSETS, DAYS))
    noise[:3] = np.random.default_rng(1).choice([0.95, 1.05], (3, DAYS))
    made = world(noise_in_prices=noise, bouncing=only(range(3), 0.1), calm=only(range(3, ASSETS), 0.1), **LONG)
    rows = made.effects().query("cut == 'all'")
    inflated = 20 * 1e4 * 0.05**2  # each bouncing asset's summed return, of which the others see an eleventh
    assert rows["car_bp"].tolist() == pytest.approx([inflated * 9 / 11, -inflated * 3 / 11], rel=0.25)
    assert (rows["q_value"] > 0.05).all()


def test_one_close_times_100_wrecks_the_car_but_not_the_tested_mean_and_effects_names_it():
    noise = np.ones((ASSETS, DAYS))
    is_an_end = marks(0).any(axis=0) | after(marks(0), 20, 20).any(axis=0)  # there, the wrong close is not undone
    noise[0, np.flatnonzero((after(marks(0), 1, 19)[0] > 0) & ~is_an_end)[0]] = 100
    made = world(0.001 * after(marks(0), 1, 20), noise_in_prices=noise, news=marks(0), **LONG)
    assert f"A0 on {DATES[noise[0].argmax()]}: " in cli("effects", made.path)
    row = whole(made)
    assert abs(row["car_bp"] - 200) > 500
    assert 0 < row["low_bp"] < 200 < row["high_bp"] < row["car_bp"]


def test_a_macro_event_is_compared_with_the_days_of_its_own_state():
    days = pd.DataFrame({"known_at": [f"{each}T15:00Z" for each in DATES[7::11]]})
    macro = {"calendar": "us", "events": {"noise": {"release": "noise"}}}
    drift = np.where(np.datetime64("2007-09-18") <= DATES, 0.003, -0.003)
    made = world(drift, {"noise.csv": days}, streams={"noise": {"path": "noise.csv"}}, macro=macro, **LONG)
    rows = made.effects().query("event == 'noise' and cut == 'macro'")
    assert rows["raw_bp"].iloc[0] - rows["raw_bp"].iloc[1] > 1000
    assert rows["difference_bp"].abs().max() < 30
    assert rows["difference_q"].min() > 0.05


def test_reactions_drifts_differences_and_the_primary_effect_are_corrected_apart():
    effects = {"horizons": [1, 5], "windows": [[0, 0], [1, 3]], "primary": {"event": "b", "horizon": 5}, "pairs": False}
    made = world(0.01 * marks(0), a=marks(0), b=marks(1), effects=effects)
    rows = pd.concat([made.effects().assign(kind="drift"), made.window_effects], ignore_index=True)
    assert rows.query("is_primary")[["event", "horizon", "cut"]].to_numpy().tolist() == [["b", 5, "all"]]
    assert set(rows.query("kind == 'reaction'")["day_from"]) == {0}
    for _, family in rows.groupby(["is_primary", "kind"]):
        np.testing.assert_allclose(family["q_value"], q_values(family["p_value"].to_numpy()))
    once = rows[rows["level"].str.startswith("before")]
    np.testing.assert_allclose(once["difference_q"], q_values(once["difference_p"].to_numpy()))
    assert "Primary effect, not found. b, over 5 sessions:" in told(made)
    assert "q < 0.001. This is a reaction: its window starts before" in told(made)


def test_the_same_assets_on_other_days_expose_a_choice_of_winners():
    winners = np.isin(np.arange(ASSETS), range(3))[:, None]
    made = world(0.002 * winners, news=only(range(3), 0.02), **LONG)
    close = made.prices.pivot(index="date", columns="asset", values="close")
    returns, counts = close.pct_change(), only(range(3), 0.02)[:, :-20].sum(axis=1)[:3]
    outside = after(np.pad(only(range(3), 0.02)[:, :-20], ((0, 0), (0, 20))), 1, 20) == 0
    abnormal = [returns[f"A{at}"] - returns.drop(columns=f"A{at}").mean(axis=1) for at in range(3)]
    expected = np.average([each[outside[at]].mean() for at, each in enumerate(abnormal)], weights=counts)
    assert whole(made)["other_days_bp"] == pytest.approx(20e4 * expected)
    assert "so the choice of assets may explain it" in told(made)


@pytest.mark.parametrize("cause", ["day", "asset", "nothing"])
def test_a_mean_that_one_day_or_one_asset_decides_says_so(cause):
    news, drift = marks(0), np.zeros((ASSETS, DAYS))
    day = np.flatnonzero(news[4])[5] + 2
    if cause == "day":
        drift[4, day] = 3
    else:
        drift += after(only([4], 0.02), 1, 5) * 0.03 if cause == "asset" else after(news, 1, 5) * 0.003
    printed = told(world(drift, news=news))
    named = {"day": f"the day {DATES[day]}", "asset": "the asset A4"}
    assert [name for name, text in named.items() if f"bp come from {text} alone" in printed] == [cause] * (
        cause in named
    )
