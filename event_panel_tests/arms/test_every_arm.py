"""What holds for every arm. A new built-in arm gets these tests by being listed."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from event_panel.arms.features import feature_matrix
from event_panel.arms.histories import count_by, last_by, numbers_by_type
from event_panel.arms.registry import get_arm
from event_panel.arms.search import select
from event_panel.arms.trials import Trial
from event_panel.dataset.sequences import make_events
from event_panel.recipe import Training
from event_panel.recipe.schema import DEFAULT_ARMS
from event_panel_tests.arms.worlds import fit_chain, gather, log_loss, weekdays, world

TRAINING = Training(epochs=2, context=4)
every_arm = pytest.mark.parametrize("name", [*DEFAULT_ARMS, "control", "trees", "counts"])


def fit(name, data, seed=0):
    return fit_chain(name, data, TRAINING, seed)


def assert_probabilities(values, rows):
    assert values.shape == (len(rows), 3)
    np.testing.assert_allclose(values.sum(axis=1), 1)
    assert np.isfinite(log_loss(values, rows))


@every_arm
@pytest.mark.parametrize("others", [0, 1])
def test_an_empty_history_gives_probabilities(name, others):
    calendar, label = weekdays(200), np.arange(200) % 3 - 1
    sequences = (
        {"empty": make_events([], [])} | {"full": make_events(["a"] * 20, calendar.close[::10])}
        if others
        else {"empty": make_events([], [])}
    )
    data = gather(calendar, sequences, dict.fromkeys(sequences, label))
    assert_probabilities(fit(name, data).test, data.test)


@every_arm
def test_a_class_missing_from_training_keeps_its_column(name):
    data = world("last", assets=3, days=600)
    data = replace(data, train=replace(data.train, target=data.train.target.clip(1)))
    assert 0 in data.test.target
    assert_probabilities(fit(name, data).test, data.test)


@every_arm
def test_threads_and_earlier_fits_change_nothing(name):
    data = world("last", assets=4, days=900, strength=2)
    torch.set_num_threads(1)
    alone = fit(name, data).test
    fit("gru", data, seed=5)
    torch.set_num_threads(2)
    np.testing.assert_array_equal(fit(name, data).test, alone)
    torch.set_num_threads(1)


def test_penalties_that_share_their_features_get_the_bits_that_each_gets_alone():
    data, training, penalties = world("last", assets=6), Training(), (0.001, 0.1, 10)
    arm, start = get_arm("logistic"), fit_chain("control", data, training).weights
    together = arm.fit_each(arm.view(data), [({"penalty": each}, 0) for each in penalties], training, start)
    alone = [fit_chain("logistic", data, training, penalty=each) for each in penalties]
    assert len({fit.weights for fit in alone}) == 3
    for first, second in zip(together, alone, strict=True):
        assert first.weights == second.weights
        np.testing.assert_array_equal(first.test, second.test)


def test_the_baselines_by_hand():
    calendar, label = weekdays(20), np.array([1] * 10 + [0] * 10)
    data = gather(calendar, {"A": make_events([], [])}, {"A": label})
    assert (len(data.train), data.test.date[0]) == (13, calendar.date[17])
    np.testing.assert_allclose(fit("majority", data).test[0], np.array([1, 4, 11]) / 16)
    # The labels of days 0 to 15 ended before day 17.
    np.testing.assert_allclose(fit("trailing", data).test[0], np.array([1, 7, 11]) / 19)


def test_the_logistic_features_equal_a_slow_count():
    data = world("none", assets=3, days=700)
    names, features = feature_matrix(data, "test")
    code = data.events.names.index("b")
    for row in range(0, len(data.test), 7):
        own = slice(*data.starts[data.test.asset[row] :][:2])
        ages = (data.test.taken_at[row] - data.events.known_at[own][data.events.code[own] == code]) / np.timedelta64(
            1, "D"
        )
        ages = ages[ages > 0]
        assert features[row, names.index("asset:b:count_91d")] == (ages <= 91).sum()
        assert features[row, names.index("asset:b:recency_90d")] == pytest.approx(np.exp(-ages.min() / 90), rel=1e-5)


def test_counts_and_last_events_by_type_equal_a_scan():
    random = np.random.default_rng(0)
    for events in (0, 1, 40):
        code, stops = random.integers(5, size=events), np.sort(random.integers(events + 1, size=25))
        for at, numbers in enumerate(numbers_by_type(code, 4)):
            seen = [np.flatnonzero(code[:stop] == at) + 1 for stop in stops]
            assert count_by(numbers, stops).tolist() == list(map(len, seen))
            assert last_by(numbers, stops).tolist() == [max(each, default=0) for each in seen]


def test_both_transformers_get_the_same_asset_events_and_no_test_labels():
    data = world("macro", assets=2, days=600).blind()
    plain = data.without_macro()
    assert (len(plain.macro), plain.events, set(plain.test.target)) == (0, data.events, {-1})


def test_selection_takes_the_least_mean_validation_loss_over_seeds():
    losses = {("a", 0): 0.90, ("a", 1): 1.10, ("b", 0): 0.95, ("b", 1): 0.97}
    chosen = select({Trial("f", "arm", params, seed, ""): loss for (params, seed), loss in losses.items()})
    assert [(each.params, each.seed) for each in chosen] == [("b", 0), ("b", 1)]
