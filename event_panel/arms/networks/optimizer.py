"""How a loss moves a network's weights: AdamW, and a running average of where they have been."""

from collections import defaultdict
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.swa_utils import get_ema_multi_avg_fn

from event_panel.arms.networks.macro import MacroLayer
from event_panel.arms.networks.network import Network

WEIGHT_DECAY = 0.1
FULL_RATE_WIDTH = 64
AVERAGED_STEPS = 30
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}

Model = Network | MacroLayer


class Optimizer:
    """Calls torch's AdamW as a function. Its class imports torch's compiler, which takes as long as a small fit."""

    def __init__(self, network: Model, learning_rate: float) -> None:
        self._network, self._average, self._steps = network, deepcopy(network), 0
        self._weights: list[Tensor] = list(network.parameters())
        self._averaged: list[Tensor] = list(self._average.parameters())
        # By rate and decay: each weight, the means of its gradient and of that squared, and its count of steps.
        self._groups: dict[tuple[float, float], list[tuple[Tensor, ...]]] = defaultdict(list)
        for name, weight in network.named_parameters():
            share, decay = _share_and_decay(name, weight, network.readout.scores.in_features)
            moments = torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device)
            self._groups[learning_rate * share, decay].append((weight, *moments))

    def step(self, loss: Tensor) -> None:
        loss.backward()
        with torch.no_grad():
            for (rate, decay), group in self._groups.items():
                # A registered encoder may have weights that are frozen or unused.
                if moved := [(weight, weight.grad, *rest) for weight, *rest in group if weight.grad is not None]:
                    weights, gradients, means, squares, counts = map(list, zip(*moved, strict=True))
                    adamw(weights, gradients, means, squares, [], counts, lr=rate, weight_decay=decay, **ADAM)
        for weight in self._weights:
            weight.grad = None
        move_average = get_ema_multi_avg_fn(1 - 1 / min(1 + self._steps / 4, AVERAGED_STEPS))
        move_average(self._averaged, self._weights, self._steps)
        self._steps += 1

    def average(self) -> Model:
        """The network at the average of its recent weights. Later steps change it."""
        for kept, buffer in zip(self._average.buffers(), self._network.buffers(), strict=True):
            kept.copy_(buffer)
        return self._average


def _share_and_decay(name: str, weight: Tensor, width: int) -> tuple[float, float]:
    """A weight's share of the learning rate, and its decay.

    Adam moves every weight by about the rate, so a matrix of wider rows would move its output further.
    """
    if "weight" not in name or weight.ndim < 2:
        return 1, 0
    is_hidden = not name.startswith(("traits", "readout"))
    return min(1, FULL_RATE_WIDTH / width) if is_hidden else 1, WEIGHT_DECAY
