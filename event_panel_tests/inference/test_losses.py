import numpy as np
import pytest
from scipy.optimize import minimize

from event_panel.arms.log_odds import to_log_odds, to_probabilities
from event_panel.inference.losses import DailyLoss, Forecasts
from event_panel_tests.inference.invented import Panel, softmax


def test_a_date_counts_once_however_many_assets_it_has_and_the_split_is_by_hand():
    date = np.array(["2020-01-02", "2020-01-09", "2020-01-02"], "datetime64[D]")
    names = np.array(["x", "x", "y"], object)
    loss = DailyLoss(Forecasts(names, names, date, np.array([0, 2, 1]), {}))
    p = np.array([[0.2, 0.5, 0.3], [0.1, 0.3, 0.6], [0.3, 0.4, 0.3]])
    assert loss.of(p) == pytest.approx([-np.log(0.2 * 0.4) / 2, -np.log(0.6)])
    assert loss.of(p, "move") == pytest.approx([-np.log(0.5 * 0.4) / 2, -np.log(0.7)])
    assert loss.of(p, "direction") == pytest.approx([-np.log(0.2 / 0.5) / 2, -np.log(0.6 / 0.7)])


@pytest.mark.parametrize("spread", [0.3, 2.0])
def test_within_date_losses_equal_a_direct_fit_of_each_dates_intercepts(spread):
    panel = Panel(dates=12, assets=6, own=spread, common=1)
    loss, expected, classes = DailyLoss(panel.forecasts()), [], set()
    for date in loss.date:
        logits, target = panel.truth[panel.date == date], panel.target[panel.date == date]
        classes.add(len(set(target)))

        def refitted(intercepts, logits=logits, target=target):
            return -np.log(softmax(logits + intercepts)[np.arange(len(target)), target]).mean()

        expected.append(minimize(refitted, np.zeros(3), tol=1e-8).fun)
    assert {2, 3} <= classes
    assert loss.within(softmax(panel.truth)) == pytest.approx(expected, abs=1e-5)


def test_what_is_common_to_a_date_gains_nothing_within_it():
    panel = Panel(common=1)
    loss = DailyLoss(panel.forecasts())
    assert loss.of(softmax(panel.truth)).mean() < np.log(3) - 0.1
    assert loss.within(softmax(panel.truth)) == pytest.approx(loss.within(softmax(panel.flat)), abs=1e-12)


def test_dates_with_few_assets_are_left_out_of_the_within_date_loss():
    panel = Panel(dates=3, assets=5)
    loss = DailyLoss(Forecasts(panel.fold[1:], panel.asset[1:], panel.date[1:], panel.target[1:], {}))
    assert len(loss.within(softmax(panel.flat[1:]))) == 2


@pytest.mark.parametrize(("part", "other"), [("move", "direction"), ("direction", "move")])
def test_one_parts_within_date_loss_ignores_the_other_part(part, other):
    panel = Panel(own=1)
    loss, log_odds = DailyLoss(panel.forecasts()), to_log_odds(softmax(panel.truth))
    changed = to_probabilities(log_odds * (np.array(["move", "direction"]) == part))
    assert loss.within(changed, part) == pytest.approx(loss.within(softmax(panel.truth), part))
    assert loss.within(changed, other).mean() > loss.within(softmax(panel.truth), other).mean() + 0.01
