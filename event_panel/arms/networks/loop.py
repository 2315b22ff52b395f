"""The one training loop: AdamW on the squared error of daily returns, with a running average of the weights."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from event_panel.arms.impulse.screen import CLEAR
from event_panel.arms.impulse.views import Tokens
from event_panel.arms.networks.network import Network, device
from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array
from event_panel.recipe import Training

STEPS_PER_EPOCH = 24
FEWEST, MOST = 128, 256  # triggers in a batch
PENALTY_SCALE = 2000  # lambda_g times this is the price, in nats over all of training, of an input's unit norm
WEIGHT_DECAY, AVERAGING, FULL_RATE_WIDTH = 0.1, 0.97, 32
# Validation is too noisy to pick the best epoch. The last one is kept that has this share of the best one's gain.
GOOD_ENOUGH = 0.7
PROGRESS = 1.05  # by which the gain must grow for the patience to start anew


class Examples(NamedTuple):
    """Some triggers' tokens, and the terms of their squared error (see `impulse/responses.py`)."""

    tokens: Tokens
    overlap: Any
    products: Array


class Trained(NamedTuple):
    curves: dict[str, list[float]]  # the change in half the squared error, per trigger, from epoch 0 on
    kept_epoch: int


def train(
    network: Network, examples: Examples, validation: Examples, promise: float, lambda_g: float, training: Training
) -> Trained:
    """Leave the network at the kept epoch's averaged weights. `promise` is the gain of the screen's fit."""
    network.standardise(_tensor(examples.tokens.features), _tensor(np.array(examples.tokens.ranks, np.float32)))
    curves: dict[str, list[float]] = {"train_loss": [0.0], "validation_loss": [0.0]}
    best, progress, kept_epoch, kept = 0.0, (0, 0.0), 0, _copied(network)
    for epoch, (average, loss) in enumerate(_epochs(network, examples, lambda_g, training), start=1):
        predicted = impulses(average, validation.tokens)
        explained, squares = float(predicted @ validation.products), float(predicted @ (validation.overlap @ predicted))
        if not math.isfinite(loss + squares):
            message = f"training diverged in epoch {epoch} at {training.learning_rate}. Lower it"
            raise Refusal(Fault(message, key=("training", "learning_rate")))
        curves["train_loss"].append(loss)
        curves["validation_loss"].append((squares / 2 - explained) / max(len(predicted), 1))
        gain = max(explained, 0) ** 2 / (squares + 1e-9)  # at the best slope
        best = max(best, gain)
        if gain >= GOOD_ENOUGH * best:
            kept_epoch, kept = epoch, _copied(average)
        if gain > PROGRESS * progress[1]:
            progress = epoch, gain
        # A clear promise keeps a network going through a flat start, as an effect of two events together has.
        if epoch - progress[0] >= training.patience and (promise < CLEAR or best > promise / 2):
            break
    network.load_state_dict(kept)
    return Trained(curves, kept_epoch)


@torch.no_grad()
def impulses(network: Network, tokens: Tokens) -> Array:
    network.eval()
    features, order = _tensor(tokens.features), _order(tokens)
    pieces = [network(features[at : at + 4096], order[at : at + 4096]) for at in range(0, len(features), 4096)]
    return torch.cat([features.new_zeros(0), *pieces]).cpu().numpy()


def _epochs(
    network: Network, examples: Examples, lambda_g: float, training: Training
) -> Iterator[tuple[Network, float]]:
    """Yield, after each epoch, the running average of the weights and the epoch's mean loss.

    A batch is a run of neighbouring triggers, so that it holds the responses that overlap.
    """
    features, order, products = _tensor(examples.tokens.features), _order(examples.tokens), _tensor(examples.products)
    count = len(products)
    size = min(max(count // STEPS_PER_EPOCH, FEWEST), MOST)
    batches = [slice(start, start + size) for start in range(0, max(count - size // 4, 1), size)]
    overlaps = [examples.overlap[batch, batch] for batch in batches]
    # Adam moves every weight by about the rate, so a wider or deeper network would move its output further.
    rate = training.learning_rate * min(1, FULL_RATE_WIDTH / network.slot.shape[1])
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=WEIGHT_DECAY, fused=True)
    average, follow = deepcopy(network), get_ema_multi_avg_fn(AVERAGING)
    averaged, weights = list(average.parameters()), list(network.parameters())
    queue: list[int] = []
    for _ in range(training.epochs):
        network.train()
        total = torch.zeros((), device=device())
        for _ in range(STEPS_PER_EPOCH):
            queue = queue or torch.randperm(len(batches)).tolist()
            batch, overlap = batches[queue[-1]], _tensor(overlaps[queue.pop()].toarray())
            predicted = network(features[batch], order[batch])
            loss = predicted @ (overlap @ predicted / 2 - products[batch]) / min(size, count)
            optimizer.zero_grad()
            (loss + lambda_g * PENALTY_SCALE / count * network.input_norms().sum()).backward()
            optimizer.step()
            follow(averaged, weights, None)
            total += loss.detach()
        yield average, total.item() / STEPS_PER_EPOCH


def _copied(network: Network) -> dict[str, Tensor]:
    return {name: weight.clone() for name, weight in network.state_dict().items()}


def _order(tokens: Tokens) -> Tensor:
    return _tensor(np.argsort(-tokens.ages, axis=1, kind="stable"))


def _tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).to(device())
