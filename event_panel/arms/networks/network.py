"""The whole network: tokens in, class scores out. It knows nothing of training."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.arms.histories import ValueScale
from event_panel.arms.networks.chunks import Batch
from event_panel.arms.networks.encoders import Kind, make_encoder
from event_panel.arms.networks.tensors import CLOCK, FoldTensors, rows_of


@dataclass(frozen=True)
class Architecture:
    """What it takes, beside the encoder's kind and the weights, to build a network again."""

    d: int
    layers: int
    context: int
    own: ValueScale


class Embedding(nn.Module):
    """A direction for each event type and one for its value, both scaled by the type's gate.

    The directions have a fixed length, so that a network cannot shrink a gate and make up for it elsewhere.
    """

    def __init__(self, types: int, d: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(2, types, d) * 0.3)
        self.gates = nn.Parameter(torch.ones(types))

    def forward(self, code: Tensor, value: Tensor) -> Tensor:
        gated = F.normalize(self.directions, dim=-1) * self.gates[:, None] * self.directions.shape[-1] ** 0.5
        kind, slope = F.pad(gated, (0, 0, 0, 1))  # zeros for the blank token and for unseen types
        return torch.addcmul(rows_of(kind, code), rows_of(slope, code), value[..., None], value=0.5)


class Readout(nn.Module):
    """Class scores from a state: a lasting part, and parts that fade with the time since. Starts at 0."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.scores = nn.Linear(d, 3 * (1 + CLOCK))
        self.scale = 8 / d
        nn.init.zeros_(self.scores.weight)
        nn.init.zeros_(self.scores.bias)

    def forward(self, states: Tensor, since: Tensor, read_at: Tensor | None = None) -> Tensor:
        """(samples, 3). Each sample has a state of its own, or the one at its place in `read_at`."""
        parts = self.scores(states) if read_at is None else rows_of(self.scores(states), read_at)
        weights = F.pad(since, (1, 0), value=1.0)[:, None]
        return (parts.unflatten(1, (3, -1)) * weights).sum(-1) * self.scale

    @torch.no_grad()
    def shift(self, by: Tensor) -> None:
        """Add three numbers to every sample's scores."""
        self.scores.bias.view(3, -1)[:, 0] += by / self.scale


class Network(nn.Module):
    def __init__(self, kind: Kind, design: Architecture) -> None:
        super().__init__()
        d, self.design = design.d, design
        self.embedding = Embedding(len(design.own.names), d)
        self.traits = nn.Linear(CLOCK + 1, d)
        self.encoder = make_encoder(kind, d, design.layers, design.context)
        self.norm = nn.LayerNorm(d)
        self.readout = Readout(d)

    def forward(self, inputs: FoldTensors, batch: Batch) -> Tensor:
        """(samples, 3) scores to add."""
        return self.readout(self.states(inputs, batch), batch.samples.since, batch.read_at)

    def states(self, inputs: FoldTensors, batch: Batch) -> Tensor:
        """(len(batch.read), d): the state after each event that is some sample's last."""
        tokens = self.embedding(inputs.code[batch.events], inputs.value[batch.events])
        tokens = tokens + self.traits(rows_of(inputs.traits, batch.events))
        return self.norm(self.encoder(tokens, batch.read))

    def gates(self) -> Tensor:
        """The size of each event type's gate."""
        return self.embedding.gates.abs()
