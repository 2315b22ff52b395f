"""The one training loop."""

import math
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from event_panel.arms.networks.chunks import Chunks
from event_panel.arms.networks.network import Network
from event_panel.arms.networks.tensors import FoldTensors
from event_panel.core.errors import Fault, Refusal
from event_panel.recipe import Training

STEPS_PER_EPOCH = 40
FEWEST_EVENTS, MOST_EVENTS = 256, 4096  # in a batch
WEIGHT_DECAY = 0.1
AVERAGED_STEPS = 30
PLATEAU_STEPS = 240
# These move all assets alike, so their evidence is one number a date. They learn at a tenth of the rate.
MARKET_WIDE = ("macro.readout", "macro.to_token")


def train(
    network: Network,
    inputs: FoldTensors,
    chunks: Chunks,
    validation: Chunks,
    lambda_g: float,
    seed: int,
    training: Training,
) -> dict[str, list[float]]:
    """Leave the network at the averaged weights of its best epoch, and return the loss curves.

    Epoch 0, the class frequencies, is a candidate: where nothing can be learned, nothing is.
    """
    best = deepcopy(network.state_dict())
    curves = {"train_loss": [_loss(network.prior.expand(chunks.rows, 3), chunks)], "validation_loss": []}
    losses = curves["validation_loss"]
    losses.append(_loss(network.prior.expand(validation.rows, 3), validation))
    steps = steps_per_epoch(chunks)
    for epoch, (average, train_loss) in enumerate(
        epochs(network, inputs, chunks, steps, lambda_g, seed, training), start=1
    ):
        curves["train_loss"].append(train_loss)
        losses.append(_loss(scores(average, inputs, validation), validation))
        if not math.isfinite(train_loss + losses[-1]):
            raise Refusal(
                Fault(
                    f"training diverged in epoch {epoch} at {training.learning_rate}. Lower it",
                    key=("training", "learning_rate"),
                )
            )
        best_epoch = int(np.argmin(losses))
        if best_epoch == epoch:
            best = deepcopy(average.state_dict())
        # An effect that needs two events together shows only after a flat start.
        if epoch - best_epoch >= training.patience and epoch * steps >= PLATEAU_STEPS:
            break
    network.load_state_dict(best)
    return curves


def steps_per_epoch(chunks: Chunks) -> int:
    """Batches grow with the panel, so that an epoch is a like amount of learning at any size."""
    events = len(chunks) * chunks.length
    batch = min(max(events / STEPS_PER_EPOCH, FEWEST_EVENTS), MOST_EVENTS)
    return min(max(round(events / batch), 1), len(chunks))


def epochs(
    network: Network, inputs: FoldTensors, chunks: Chunks, steps: int, lambda_g: float, seed: int, training: Training
) -> Iterator[tuple[Network, float]]:
    """After each pass over the chunks: a running average of the weights, and the pass's mean loss."""
    average = deepcopy(network)
    weights, averaged = list(network.parameters()), list(average.parameters())
    optimizer = optimizer_for(network, training.learning_rate)
    shuffle = np.random.default_rng(seed)
    network.train()
    for epoch in range(training.epochs):
        total = torch.zeros((), device=chunks.device)
        order = torch.from_numpy(shuffle.permutation(len(chunks))).to(chunks.device)
        for step, chosen in enumerate(order.tensor_split(steps), start=epoch * steps):
            batch = chunks.batch(chosen)
            loss = F.cross_entropy(network(inputs, batch), batch.samples.target, reduction="sum")
            optimizer.zero_grad()
            # Dividing by the mean batch gives every sample the same weight, whatever its batch holds.
            (loss * (steps / chunks.rows) + lambda_g * network.gates().sum()).backward()
            optimizer.step()
            move_average(averaged, weights, step)
            total += loss.detach()
        for kept, buffer in zip(average.buffers(), network.buffers(), strict=True):
            kept.copy_(buffer)
        yield average, total.item() / chunks.rows


@torch.no_grad()
def move_average(averaged: list[Any], weights: list[Any], step: int) -> None:
    for kept, weight in zip(averaged, weights, strict=True):
        kept.lerp_(weight, 1 / min(1 + step / 4, AVERAGED_STEPS))


def optimizer_for(network: Network, learning_rate: float) -> torch.optim.Optimizer:
    by_kind = defaultdict(list)
    for name, weight in network.named_parameters():
        by_kind[name.startswith(MARKET_WIDE), "weight" in name and weight.ndim > 1].append(weight)
    groups = [
        {"params": weights, "lr": learning_rate * (0.1 if is_slow else 1), "weight_decay": WEIGHT_DECAY * is_matrix}
        for (is_slow, is_matrix), weights in by_kind.items()
    ]
    return torch.optim.AdamW(groups, lr=learning_rate, betas=(0.9, 0.99), fused=True)


@torch.no_grad()
def scores(network: Network, inputs: FoldTensors, chunks: Chunks) -> Tensor:
    """The log-odds of every row, in order."""
    if not chunks.rows:
        return network.prior.expand(0, 3)
    network.eval()
    batches = torch.arange(len(chunks), device=chunks.device).split(max(2048 // chunks.length, 1))
    return torch.cat([network(inputs, chunks.batch(chosen)) for chosen in batches])


def _loss(log_odds: Tensor, chunks: Chunks) -> float:
    return F.cross_entropy(log_odds.double(), chunks.samples.target, reduction="sum").item() / max(chunks.rows, 1)
