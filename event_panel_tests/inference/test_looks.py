import numpy as np
import pytest

from event_panel.inference import wording
from event_panel.inference.looks import LookPlan, look_levels, looks_due, plan_looks
from event_panel_tests.inference.invented import Panel, judge, looks_after, row
from event_panel_tests.support import TRAINABLE, days, trainable, walks

PARTIAL = TRAINABLE["folds"] | {"last": "partial"}


def test_one_look_has_all_of_alpha_and_an_early_one_the_square_of_its_share():
    assert look_levels((1.0,), 0.05) == (0.05,)
    assert look_levels((0.5, 1.0), 0.05)[0] == 0.0125


@pytest.mark.parametrize("shares", [np.arange(1, 11) / 10, np.array([0.7, 0.72, 1])])
def test_the_chance_of_passing_by_each_look_is_what_has_been_spent(shares):
    from scipy.stats import norm

    steps = np.random.default_rng(0).normal(size=(200_000, len(shares))) * np.sqrt(np.diff(shares, prepend=0))
    passes = steps.cumsum(axis=1) / np.sqrt(shares) > norm.isf(look_levels(tuple(shares), 0.05))
    np.testing.assert_allclose(np.logical_or.accumulate(passes, axis=1).mean(axis=0), 0.05 * shares**2, atol=0.0012)


def only_in(panel, fold):
    return panel.truth * (panel.fold == fold)[:, None]


def test_folds_after_the_final_look_are_replication_and_move_nothing():
    panel = Panel(own=0.5)
    result = judge(panel.forecasts(logistic=only_in(panel, "second")), looks=looks_after(100))
    found = row(result, "events")
    assert found[["verdict", "dates", "gain"]].tolist() == ["not_detected", 100, 0]
    assert found["replication_gain"] > 0.03
    assert result.fold_gains.query("claim == 'events'")["role"].tolist() == ["verdict", "replication"]


def test_a_claim_stops_at_the_look_that_supports_it():
    panel = Panel(own=0.5)
    forecasts = panel.forecasts(transformer_macro=only_in(panel, "first") - only_in(panel, "second"))
    found = row(judge(forecasts, looks=looks_after(100, 200)), "macro")
    assert found[["verdict", "look", "alpha", "level"]].tolist() == ["supported", 1, 0.0125, 0.975]
    assert "look 1 of 2" in wording.reason(found)
    assert "Replication in later windows, which do not move the verdict: -" in wording.figures(found)


def test_a_window_that_is_still_filling_is_provisional():
    panel = Panel(own=0.5)
    forecasts = panel.forecasts(logistic=only_in(panel, "second"))
    result = judge(forecasts, looks=looks_after(100, final=400, whole=100))
    assert row(result, "events")["verdict"] == "not_detected"
    assert result.fold_gains.query("claim == 'events'")["role"].tolist() == ["verdict", "provisional"]
    assert set(judge(forecasts, looks=looks_after(final=400, whole=0)).verdicts["verdict"]) == {"insufficient_data"}


@pytest.mark.parametrize(
    ("changes", "due", "planned", "final"),
    [
        ({}, ["2014-01-01"], 1, "2014-01-01"),
        ({"folds": PARTIAL}, ["2014-05-13"], 1, "2014-05-13"),
        ({"schedule": {}}, ["2014-01-01"], 6, "2019-01-01"),
        ({"schedule": {}, "folds": PARTIAL}, ["2014-01-01"], 7, "2019-04-11"),
        ({"inference": {"final_look": "2013-06-01"}}, ["2013-01-01"], 1, "2013-01-01"),
        ({"inference": {"final_look": "2016-01-01"}}, ["2014-01-01"], 3, "2016-01-01"),
    ],
)
def test_the_plan_of_a_new_lock(changes, due, planned, final):
    runner = trainable(walks(1, 1101), **changes).runner  # through 2014-05-19
    looks = looks_due(plan_looks(runner.recipe, runner.dataset), runner.dataset)
    assert (days(looks.ends), looks.planned, str(looks.final)) == (due, planned, final)


def test_each_window_since_the_lock_is_a_look_whether_or_not_it_was_run():
    looks = looks_due(LookPlan("2013-02-01", "2016-01-01"), trainable(walks(1)).runner.dataset)
    assert days(looks.ends) == ["2013-01-01", "2014-01-01"]
    assert looks.shares == pytest.approx([0.25, 0.5], abs=0.001)
