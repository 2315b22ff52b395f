from copy import deepcopy

import pytest
import torch

from event_panel.arms.networks import fitting
from event_panel.arms.networks.loop import Optimizer
from event_panel.recipe import Training
from event_panel_tests.arms.worlds import world


def network_of(d):
    data = world("none", assets=1, days=300)
    with fitting.isolated(0):
        return fitting.new_network("transformer", data, {"d": d, "layers": 1}, Training())


@pytest.mark.parametrize(("d", "hidden"), [(32, 0.004), (64, 0.004), (256, 0.001)])
def test_only_the_hidden_matrices_of_a_wide_network_learn_more_slowly(d, hidden):
    """From 0, Adam's first step is the rate itself."""
    network = network_of(d)
    weights = network.encoder.blocks[0].key.weight, network.readout.scores.weight, network.embedding.gates
    for weight in weights:
        weight.data.zero_()
    Optimizer(network, 0.004).step(-sum(weight.sum() for weight in weights))
    for weight, rate in zip(weights, (hidden, 0.004, 0.004), strict=True):
        torch.testing.assert_close(weight.data, torch.full_like(weight, rate), atol=0, rtol=1e-5)


def test_the_steps_are_those_of_torchs_class_also_with_frozen_and_unused_weights():
    def loss(network):
        used = [weight for name, weight in network.named_parameters() if "query" not in name]
        return sum((weight - 0.3).pow(4).sum() for weight in used)

    ours = network_of(16)
    ours.traits.weight.requires_grad_(False)
    theirs, average = deepcopy(ours), deepcopy(ours)
    groups = [
        {"params": [weight], "weight_decay": 0.1 if "weight" in name and weight.ndim > 1 else 0}
        for name, weight in theirs.named_parameters()
    ]
    optimizer, reference = Optimizer(ours, 0.01), torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.99))
    for newest_share in (1, 4 / 5, 4 / 6, 4 / 7):
        optimizer.step(loss(ours))
        reference.zero_grad()
        loss(theirs).backward()
        reference.step()
        for kept, weight in zip(average.parameters(), theirs.parameters(), strict=True):
            kept.data = (1 - newest_share) * kept.data + newest_share * weight.data
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(optimizer.average().state_dict(), average.state_dict())
