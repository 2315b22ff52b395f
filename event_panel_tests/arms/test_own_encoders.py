"""A researcher's own encoder in the built-in training loop."""

from dataclasses import dataclass

import pytest
import torch

from event_panel import register_encoder
from event_panel.arms import registry
from event_panel.recipe import Training
from event_panel_tests.arms.worlds import fit_chain, log_loss, world
from event_panel_tests.support import refusal, trainable


class PartlyFrozen(torch.nn.Module):
    def __init__(self, d):
        super().__init__()
        self.frozen, self.learned, self.unused = (torch.nn.Linear(d, d) for _ in range(3))
        self.frozen.requires_grad_(False)

    def forward(self, windows):
        return self.learned(self.frozen(windows[:, -1]))


@dataclass
class Factory:  # a dataclass that is not frozen has no hash
    name: str

    def __call__(self, d, layers):
        return PartlyFrozen(d)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_arms", dict(registry._arms))


def test_an_encoder_with_frozen_and_unused_weights_learns():
    register_encoder("mine", Factory("a"))
    data, training = world("last", assets=12), Training(epochs=6, learning_rate=0.01)
    control, mine = (fit_chain(name, data, training) for name in ("control", "mine"))
    assert mine.kept_epoch > 0
    assert log_loss(control.test, data.test) - log_loss(mine.test, data.test) > 0.04


def test_check_estimates_the_time_of_a_factory_that_has_no_hash():
    register_encoder("mine", Factory("a"))
    assert "for the 2 fits that the store lacks" in str(trainable(arms=["mine"]).check())


def test_an_encoder_that_reads_across_the_batch_is_refused():
    register_encoder("mine", lambda d, layers: torch.nn.RNN(d, d, layers))
    assert "batch_first=True" in refusal(lambda: fit_chain("mine", world("none", assets=2), Training(epochs=1)))
