import numpy as np
import pytest
import torch

from event_panel.arms import get_arm
from event_panel.arms.networks import fitting, loop
from event_panel.arms.networks.chunks import Chunks
from event_panel.recipe import Training
from event_panel_tests.arms.reference import PerSample
from event_panel_tests.arms.worlds import log_loss, world

PARAMS = {"d": 16, "layers": 2, "lambda_g": 1e-3}
KINDS = [("transformer", False), ("transformer", True), ("gru", False), ("lstm", False)]


def stirred(kind, macro, data):
    """A network whose every weight matters. A new one has silent read-outs."""
    network = fitting.new_network(kind, macro, data, PARAMS, Training(context=6))
    for weight in (*network.parameters(), *network.buffers()):
        weight.data += 0.2 * torch.randn_like(weight)
    return network.eval(), fitting.inputs_for(network, data)


@pytest.mark.parametrize(("kind", "macro"), KINDS)
def test_the_shared_pass_equals_one_window_per_sample(kind, macro):
    data = world("macro", assets=3, days=900, every=1)
    with fitting.isolated(0):
        network, inputs = stirred(kind, macro, data)
        chunks = fitting.chunks_for(network, inputs, "train")
        shared = network(inputs, chunks.batch(torch.arange(len(chunks))))
        plain = PerSample(network, inputs, data.train).log_odds(torch.arange(len(data.train)))
        assert shared.std(0).min() > 0.1
        torch.testing.assert_close(shared, plain, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(each.square().mean(), list(network.parameters())) for each in (shared, plain)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("kind", "macro"), KINDS)
def test_a_prediction_does_not_depend_on_where_the_cuts_fall(kind, macro):
    data = world("macro", assets=2, days=1500)
    with fitting.isolated(0):
        network, inputs = stirred(kind, macro, data)
        length, reach = network.encoder.length, network.encoder.reach
        cuts = [loop.scores(network, inputs, Chunks(inputs, data.train, times * length, reach)) for times in (1, 3)]
        torch.testing.assert_close(*cuts, atol=1e-4, rtol=1e-4)


def gains(data, *names):
    def loss(name):
        arm = get_arm(name)
        given = data.blind() if arm.uses_macro else data.blind().without_macro()
        return log_loss(arm.fit(given, PARAMS | {"penalty": 0.01}, 0, Training(epochs=12)).test, data.test)

    return [loss("majority") - loss(name) for name in names]


def test_the_transformer_learns_an_order_effect_that_the_logistic_arm_cannot():
    logistic, transformer = gains(world("order", assets=40), "logistic", "transformer")
    assert transformer > 0.04
    assert logistic < 0.01


def test_only_the_macro_arm_learns_a_macro_effect():
    *others, macro = gains(world("macro", assets=30), "logistic", "gru", "transformer", "transformer_macro")
    assert macro > 0.04
    assert max(others) < 0.015


def test_a_large_gate_penalty_closes_the_gates_and_saved_weights_predict_the_same():
    data, arm = world("last", assets=8), get_arm("transformer_macro")
    fits = [
        arm.fit(data.blind(), PARAMS | {"lambda_g": each}, 0, Training(epochs=4, learning_rate=0.03)) for each in (0, 1)
    ]
    assert np.mean([*fits[1].gates.values()]) < 0.8 * np.mean([*fits[0].gates.values()])
    np.testing.assert_array_equal(arm.predict(fits[0].weights, data, "test"), fits[0].test)
