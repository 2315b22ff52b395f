"""The control, and the arms that add to it."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from event_panel.arms.features import feature_matrix
from event_panel.arms.histories import DAY
from event_panel.arms.lineup import recipe_arms, takes_asset_events
from event_panel.arms.log_odds import Question, ridge, to_log_odds, to_probabilities
from event_panel.arms.withholding import with_delayed_events
from event_panel.dataset.sequences import make_events
from event_panel.recipe import Training
from event_panel_tests.arms.worlds import fit_chain, gather, log_loss, weekdays, world
from event_panel_tests.inference.invented import recipe
from event_panel_tests.support import refusal

TRAINING = Training(epochs=1, penalties=(0.01,))


def loss(name, data, **options):
    return log_loss(fit_chain(name, data, TRAINING, **options).test, data.test)


def test_log_odds_by_hand():
    probabilities = np.array([[0.2, 0.2, 0.6]])
    np.testing.assert_allclose(to_log_odds(probabilities), np.log([[4, 3]]))
    np.testing.assert_allclose(to_probabilities(np.log([[4, 3]])), probabilities)


@pytest.mark.parametrize("strength", [0.1, 3])
def test_the_ridge_equals_that_of_scikit_learn(strength):
    random = np.random.default_rng(0)
    features = random.normal(size=(500, 4))
    answer = strength * features[:, 0] + random.logistic(size=500) > 0
    found = ridge(features, Question(np.zeros(500), answer, np.ones(500, bool)), 0.01)
    expected = LogisticRegression(C=1 / (0.01 * 500), fit_intercept=False, tol=1e-10).fit(features, answer)
    np.testing.assert_allclose(found, expected.coef_[0], atol=1e-3)


def test_events_that_only_stand_in_for_the_control_gain_only_without_it():
    data = world("risk")
    assert loss("majority", data) - loss("logistic", data, bare=True) > 0.02
    assert loss("majority", data) - loss("control", data) > 0.05
    assert abs(loss("control", data) - loss("logistic", data)) < 0.002


@pytest.mark.parametrize("name", ["logistic", "trees"])
def test_a_real_effect_is_added_to_the_control(name):
    data = world("last")
    assert loss("control", data) - loss(name, data) > 0.02


def three_kinds(lean, days=2500, assets=10):
    """Labels lean by a function of the kinds of the last two events, and of the days since each kind."""
    random, calendar, sequences, labels = np.random.default_rng(0), weekdays(days), {}, {}
    for asset in map(str, range(assets)):
        when = np.flatnonzero(random.random(days) < 0.1)
        kind, count = random.integers(3, size=len(when)), np.searchsorted(when, np.arange(days))
        sequences[asset] = make_events(np.array(list("abc"))[kind], calendar.close[when])
        last_days = [np.append(-99, when[kind == each]) for each in range(3)]
        since = [np.arange(days) - each[np.searchsorted(each, np.arange(days)) - 1] for each in last_days]
        log_odds = np.multiply.outer(0.5 * lean(kind[count - 2], kind[count - 1], since), [-1, 0, 1])
        labels[asset] = (log_odds + random.gumbel(size=(days, 3))).argmax(axis=1) - 1
    return gather(calendar, sequences, labels, every=2)


def test_the_trees_learn_that_exactly_one_of_two_events_occurred():
    data = three_kinds(lambda before, last, since: np.where((since[0] < 20) != (since[1] < 20), 1, -1))
    assert loss("logistic", data) - loss("trees", data) > 0.04


def test_a_network_learns_which_way_the_last_two_events_go_round():
    data = three_kinds(lambda before, last, since: np.array([0, 1, -1])[(last - before) % 3])
    assert loss("logistic", data) - log_loss(fit_chain("transformer", data, Training()).test, data.test) > 0.03


def test_a_pattern_that_fits_only_a_rules_state_takes_asset_events():
    given = recipe(
        events={"surprise": {"release": "news", "value": "size", "quantiles": 5}},
        streams={"news": {"path": "news.csv", "known_at": "date"}},
    )
    assert [takes_asset_events(given, (each,)) for each in ("*q5", "surprise.*", "*_hike")] == [True, True, False]


def test_a_fold_without_some_events_equals_one_that_never_had_them():
    calendar, label = weekdays(300), np.arange(300) % 3 - 1
    names = np.resize(["a", "b.up", "c", "b.down", "c"], 60)
    both = [make_events(names[kept], calendar.close[::5][kept]) for kept in (names != "", np.isin(names, ["a", "c"]))]
    whole, never = (gather(calendar, {"A": each, "B": each}, {"A": label, "B": label}) for each in both)
    claims = {"mine": {"arm": "logistic", "without": ["b"]}}
    arms = recipe_arms(recipe(events={"b": {"when": "close > 0"}}, claims=claims))
    left = arms["logistic_without_mine"].view(whole)
    assert left.events.names == ("a", "c")
    for part in ("train", "test"):
        np.testing.assert_array_equal(left.part(part).own_seen, never.part(part).own_seen)
        np.testing.assert_array_equal(feature_matrix(left, part)[1], feature_matrix(never, part)[1])


@pytest.mark.parametrize("name", ["logistic", "trees"])
def test_delaying_events_keeps_the_fit_and_loses_their_timing(name):
    data = world("last", assets=10)
    delayed = with_delayed_events(data, ["*"])
    real, late = (fit_chain(name, each, TRAINING) for each in (data, delayed))
    np.testing.assert_array_equal(late.validation, real.validation)
    assert log_loss(late.test, data.test) > log_loss(real.test, data.test) + 0.04
    last = data.test.taken_at[-1]
    own, moved = (each.events.known_at[each.starts[-2] :] for each in (data, delayed))
    assert moved[delayed.test.own_seen[-1] - 1] == max(own[own + 230 * DAY < last]) + 230 * DAY


@pytest.mark.parametrize(
    ("settings", "starts"),
    [
        ({"arms": ["majority"]}, {"majority": None}),
        ({"arms": ["logistic"]}, {"logistic": "control", "trees": "control", "control": None}),
        ({"arms": ["logistic"], "control": "none"}, {"logistic": None, "majority": None}),
        (
            {"arms": ["transformer"]},
            dict.fromkeys(["transformer", "logistic", "trees", "counts"], "control") | {"control": None},
        ),
        (
            {"arms": ["majority"], "claims": {"x": {"arm": "transformer_macro", "without": ["beat"]}}},
            dict.fromkeys(["majority", "control"])
            | dict.fromkeys(["transformer", "transformer_without_x"], "control")
            | {"transformer_macro": "transformer", "transformer_macro_without_x": "transformer_without_x"}
            | {"transformer_macro_delayed_x": "transformer"},
        ),
        (
            {"arms": ["majority"], "claims": {"x": {"arm": "transformer_macro", "without": ["rate_*"]}}},
            {"majority": None, "control": None, "transformer": "control"}
            | dict.fromkeys(["transformer_macro", "transformer_macro_without_x"], "transformer"),
        ),
    ],
)
def test_a_study_gets_the_arms_that_its_claims_need(settings, starts):
    assert {name: arm.starts_from for name, arm in recipe_arms(recipe(**settings)).items()} == starts


def test_a_claim_with_an_unknown_arm_is_refused_at_its_key():
    message = refusal(lambda: recipe_arms(recipe(claims={"x": {"arm": "logistic", "against": "tree"}})))
    assert "claims.x.against" in message
    assert "Did you mean 'trees'" in message
