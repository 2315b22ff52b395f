import numpy as np
import pytest
import torch

from event_panel.arms.log_odds import to_log_odds
from event_panel.arms.networks import fitting
from event_panel.arms.registry import get_arm
from event_panel.recipe import Training
from event_panel_tests.arms.worlds import fit_chain, log_loss, planted_order, world
from event_panel_tests.support import refusal

pytestmark = pytest.mark.xdist_group("networks")  # one process remembers each world's screen
PARAMS = {"d": 16, "layers": 1, "lambda_g": 1e-3}
TRAINING = Training(epochs=12)


def gains(data, *names):
    def loss(name):
        return log_loss(fit_chain(name, data, TRAINING, **PARAMS, penalty=0.01).test, data.test)

    return [loss("majority") - loss(name) for name in names]


@pytest.mark.parametrize(("name", "layers"), [("transformer", 1), ("transformer", 2), ("gru", 1), ("lstm", 1)])
def test_a_network_learns_an_order_with_other_events_between_and_names_its_types(name, layers):
    data = planted_order()
    fit, control = (fit_chain(each, data, TRAINING, **PARAMS | {"layers": layers}) for each in (name, "control"))
    assert log_loss(control.test, data.test) - log_loss(fit.test, data.test) > 0.04
    assert fit.kept_epoch > 0
    assert {event for event, change in fit.hide_each().items() if change.std() > 0.1} == {f"asset:{x}" for x in "abc"}


def test_the_gain_is_the_networks_own_as_nothing_is_left_without_its_readout():
    data, arm = planted_order(), get_arm("transformer")
    control, fit = (fit_chain(each, data, TRAINING, **PARAMS) for each in ("control", "transformer"))
    saved = fitting.load(fit.weights)
    for network in saved["model"]["learned"]:
        network["weights"]["readout.weight"].zero_()
        network["weights"]["readout.bias"].zero_()
    silent = arm.predict(fitting.save(saved), data, "test")
    np.testing.assert_allclose(to_log_odds(silent)[:, 1], to_log_odds(control.test)[:, 1], atol=1e-6)


def test_the_counts_arm_learns_what_adds_up_and_little_of_an_order():
    additive, ordered = (gains(planted_order(is_ordered=each), "counts", "transformer") for each in (False, True))
    assert additive[0] > 0.9 * additive[1] > 0.04
    assert ordered[0] < 0.4 * ordered[1]


def test_the_transformer_learns_from_the_last_two_events_of_any_type_what_the_logistic_arm_cannot():
    logistic, transformer = gains(world("order", assets=40), "logistic", "transformer")
    assert transformer > 0.04
    assert logistic < 0.01


def test_only_the_macro_arm_learns_a_macro_effect():
    *others, macro = gains(world("macro", assets=30), "logistic", "gru", "transformer", "transformer_macro")
    assert macro > 0.04
    assert max(others) < 0.015


def test_the_macro_arm_learns_what_moves_all_assets_alike():
    plain, macro = gains(world("market", assets=8), "transformer", "transformer_macro")
    assert plain < 0.01
    assert macro > 0.04


def test_where_there_is_nothing_to_learn_the_networks_keep_no_epoch_and_no_gate():
    data = world("none", assets=8)
    control, plain, macro = (
        fit_chain(name, data, TRAINING) for name in ("control", "transformer", "transformer_macro")
    )
    assert (plain.kept_epoch, macro.kept_epoch, max(macro.gates.values())) == (0, 0, 0)
    assert log_loss(macro.test, data.test) == pytest.approx(log_loss(control.test, data.test), abs=5e-4)


def test_a_gpu_that_is_counted_and_cannot_be_used_is_left_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # as under an old driver
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with fitting.isolated(0):
        assert fitting.device().type == "cpu"


def test_a_full_gpu_gets_a_refusal_with_a_remedy():
    def fit():
        with fitting.isolated(0):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    assert "fewer --workers" in refusal(fit)


def test_a_large_group_penalty_closes_the_gates():
    fits = [fit_chain("transformer", planted_order(), TRAINING, **PARAMS | {"lambda_g": each}) for each in (0, 1e-2)]
    assert 0 < np.mean([*fits[1].gates.values()]) < 0.8 * np.mean([*fits[0].gates.values()])


def test_the_macro_arm_learns_an_order_that_holds_in_one_state_and_saved_weights_predict_the_same():
    data = planted_order(needs_easing=True)
    plain = fit_chain("transformer", data, TRAINING, **PARAMS)
    macro = get_arm("transformer_macro").fit(data.blind(), {}, 0, TRAINING, plain.weights)
    assert log_loss(plain.test, data.test) - log_loss(macro.test, data.test) > 0.02
    for name, fit in (("transformer", plain), ("transformer_macro", macro)):
        assert fit.kept_epoch > 0
        np.testing.assert_allclose(get_arm(name).predict(fit.weights, data, "test"), fit.test, atol=1e-6)
