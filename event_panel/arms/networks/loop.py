"""The one training loop: AdamW, a running average of the weights, and early stopping on validation."""

import math
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import get_ema_multi_avg_fn

from event_panel.arms.histories import blocks, within_date
from event_panel.arms.networks.network import MacroLayer, Network
from event_panel.arms.networks.tensors import Chunks, device, tensor
from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array
from event_panel.recipe import Training

STEPS_PER_EPOCH = 40
FEWEST_EVENTS, MOST_EVENTS = 256, 4096  # in a batch
PLATEAU_STEPS = 240
# The best of many epochs beats the start by luck alone. It is kept only if it does so by this many standard errors.
MARGIN = 1.5

WEIGHT_DECAY = 0.1
FULL_RATE_WIDTH = 64
AVERAGED_STEPS = 30

Model = Network | MacroLayer


def train(
    network: Model, chunks: Chunks, validation: Chunks, lambda_g: float, seed: int, training: Training
) -> tuple[dict[str, list[float]], int]:
    """Leave the network at the averaged weights of the epoch that is kept. Returns the loss curves, and that epoch.

    Epoch 0, which adds nothing, is a candidate: where nothing can be learned, nothing is.
    """
    untrained = best = deepcopy(network.state_dict())
    best_added = torch.zeros_like(validation.samples.start)
    losses = [float(_losses(0, validation).mean())]
    curves = {"train_loss": [float(_losses(0, chunks).mean())], "validation_loss": losses}
    for epoch, (average, train_loss) in enumerate(epochs(network, chunks, lambda_g, seed, training), start=1):
        curves["train_loss"].append(train_loss)
        added = scores(average, validation)
        losses.append(float(_losses(added, validation).mean()))
        if not math.isfinite(train_loss + losses[-1]):
            message = f"training diverged in epoch {epoch} at {training.learning_rate}. Lower it"
            raise Refusal(Fault(message, key=("training", "learning_rate")))
        best_epoch = int(np.argmin(losses))
        if best_epoch == epoch:
            best, best_added = deepcopy(average.state_dict()), added
        # An effect that needs two events together shows only after a flat start.
        if epoch - best_epoch >= training.patience and epoch * steps_per_epoch(chunks) >= PLATEAU_STEPS:
            break
    if not _beats_chance(best_added, validation):
        network.load_state_dict(untrained)
        return curves, 0
    network.load_state_dict(best)
    shift = _intercepts(scores(network, chunks), chunks)
    network.readout.shift(shift)
    losses[best_epoch] = float(_losses(best_added + shift, validation).mean())
    return curves, best_epoch


def _intercepts(added: Tensor, chunks: Chunks) -> Tensor:
    """The three scores that make the expected counts of the classes equal the observed ones.

    Gradient descent leaves some noise in a network's level. As that moves every asset alike, a little of it would hide
    a small real gain.
    """
    observed = torch.bincount(chunks.samples.target, minlength=3) + 1
    shift = torch.zeros(3, device=added.device)
    for _ in range(5):
        shift += (observed / ((chunks.samples.start + added + shift).softmax(1).sum(0) + 1)).log()
    return shift


def _beats_chance(added: Tensor, validation: Chunks) -> bool:
    """Whether the within-date part of the scores gains more than MARGIN standard errors, clustered by blocks of time.

    The part that moves all assets alike wins or loses with the drift of a few years, even if nothing was learned.
    """
    data = validation.inputs.data
    apart = tensor(within_date(added.cpu().numpy(), data.validation))
    gains = _losses(0, validation) - _losses(apart, validation)
    spread = np.bincount(blocks(data, data.validation), gains - gains.mean())
    return bool(gains.sum() > MARGIN * np.sqrt(spread @ spread))


def steps_per_epoch(chunks: Chunks) -> int:
    """Batches grow with the panel, so that an epoch is a like amount of learning at any size."""
    events = len(chunks) * chunks.length
    batch = min(max(events / STEPS_PER_EPOCH, FEWEST_EVENTS), MOST_EVENTS)
    return min(max(round(events / batch), 1), len(chunks))


def epochs(
    network: Model, chunks: Chunks, lambda_g: float, seed: int, training: Training
) -> Iterator[tuple[Model, float]]:
    """After each pass over the chunks: a running average of the weights, and the pass's mean loss."""
    optimizer, steps = Optimizer(network, training.learning_rate), steps_per_epoch(chunks)
    shuffle = np.random.default_rng(seed)
    network.train()
    for _ in range(training.epochs):
        total = torch.zeros((), device=device())
        for chosen in np.array_split(shuffle.permutation(len(chunks)), steps):
            batch = chunks.batch(chosen)
            loss = F.cross_entropy(batch.samples.start + network(batch), batch.samples.target, reduction="sum")
            # Dividing by the mean batch gives every sample the same weight, whatever its batch holds.
            optimizer.step(loss * (steps / chunks.rows) + lambda_g * network.embedding.gate_sizes().sum())
            total += loss.detach()
        yield optimizer.average(), total.item() / chunks.rows


@torch.no_grad()
def scores(network: Model, chunks: Chunks) -> Tensor:
    """What the network adds to every row, in order."""
    network.eval()
    return torch.cat([chunks.samples.start[:0], *map(network, chunks.in_order())])


def _losses(added: Tensor | float, chunks: Chunks) -> Array:
    """Each row's log loss."""
    samples = chunks.samples
    return F.cross_entropy((samples.start + added).double(), samples.target, reduction="none").cpu().numpy()


class Optimizer:
    """torch's AdamW, with a running average of the weights."""

    def __init__(self, network: Model, learning_rate: float) -> None:
        self._network, self._average, self._steps = network, deepcopy(network), 0
        self._weights: list[Tensor] = list(network.parameters())
        self._averaged: list[Tensor] = list(self._average.parameters())
        alike = defaultdict(list)
        for name, weight in network.named_parameters():
            alike[_share_and_decay(name, weight, network.readout.scores.in_features)].append(weight)
        groups = [
            {"params": own, "lr": learning_rate * share, "weight_decay": decay} for (share, decay), own in alike.items()
        ]
        self._adamw = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def step(self, loss: Tensor) -> None:
        loss.backward()
        self._adamw.step()
        self._adamw.zero_grad()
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
