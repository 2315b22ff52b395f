import numpy as np
import pytest
import torch
from event_panel.arms.networks.tensors import Chunks, FoldTensors

from event_panel.arms.baselines import ControlModel
from event_panel.arms.networks import fitting, loop
from event_panel.arms.registry import get_arm
from event_panel.recipe import Training
from event_panel_tests.arms.reference import PerSample
from event_panel_tests.arms.worlds import fit_chain, log_loss, world
from event_panel_tests.support import refusal

PARAMS = {"d": 16, "layers": 2, "lambda_g": 1e-3}
every_kind = pytest.mark.parametrize("kind", ["transformer", "gru", "lstm"])


def stirred(kind, data, context=6):
    """A network whose every weight matters. A new one has silent read-outs."""
    network = fitting.new_network(kind, data, PARAMS, Training(context=context))
    for weight in network.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    start = ControlModel.of(b"", data).log_odds(data)
    return network.eval(), FoldTensors(data, network.design.own, start)


@every_kind
@pytest.mark.parametrize("context", [6, 16, 20])
def test_the_shared_pass_equals_one_window_per_sample(kind, context):
    data = world("macro", assets=3, days=900, every=1)
    with fitting.isolated(0):
        network, inputs = stirred(kind, data, context)
        chunks = fitting.chunks_by_part(network, inputs)["train"]
        shared = network(chunks.batch(np.arange(len(chunks))))
        plain = PerSample(network, inputs, "train").scores(torch.arange(len(data.train)))
        assert shared.std(0).min() > 0.1
        torch.testing.assert_close(shared, plain, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(each.square().mean(), list(network.parameters())) for each in (shared, plain)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@every_kind
def test_a_prediction_does_not_depend_on_where_the_cuts_fall(kind):
    data = world("macro", assets=2, days=1500)
    with fitting.isolated(0):
        network, inputs = stirred(kind, data)
        length, reach = network.encoder.length, network.encoder.reach
        cuts = [loop.scores(network, Chunks(inputs, "train", times * length, reach)) for times in (1, 3)]
        torch.testing.assert_close(*cuts, atol=1e-4, rtol=1e-4)


def gains(data, *names):
    def loss(name):
        return log_loss(fit_chain(name, data, Training(epochs=12), **PARAMS, penalty=0.01).test, data.test)

    return [loss("majority") - loss(name) for name in names]


def test_the_transformer_learns_an_order_effect_that_the_logistic_arm_cannot():
    """The effect is the same whichever way round the two events came, so the terms of order cannot hold it."""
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


def test_where_there_is_nothing_to_learn_the_networks_keep_no_epoch():
    data, training = world("none", assets=8), Training(epochs=4)
    control, plain, macro = (
        fit_chain(name, data, training) for name in ("control", "transformer", "transformer_macro")
    )
    assert (plain.kept_epoch, macro.kept_epoch) == (0, 0)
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


def test_a_large_gate_penalty_closes_the_gates():
    data, training = world("last", assets=8), Training(epochs=4, learning_rate=0.03)
    fits = [fit_chain("transformer", data, training, **PARAMS | {"lambda_g": each}) for each in (0, 1)]
    assert np.mean([*fits[1].gates.values()]) < 0.8 * np.mean([*fits[0].gates.values()])


def test_the_macro_layer_scales_what_the_plain_network_learned_and_saved_weights_predict_the_same():
    data, training = world("macro_order", assets=40, strength=1.2), Training(epochs=8, learning_rate=0.01)
    plain = fit_chain("transformer", data, training, **PARAMS)
    macro = get_arm("transformer_macro").fit(data.blind(), {}, 0, training, plain.weights)
    assert log_loss(plain.test, data.test) - log_loss(macro.test, data.test) > 0.02
    for name, fit in (("transformer", plain), ("transformer_macro", macro)):
        assert fit.kept_epoch > 0
        assert fit.curves["validation_loss"][fit.kept_epoch] == pytest.approx(log_loss(fit.validation, data.validation))
        np.testing.assert_allclose(get_arm(name).predict(fit.weights, data, "test"), fit.test, atol=1e-6)
