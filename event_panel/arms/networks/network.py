"""The whole network: tokens in, class scores out. It knows nothing of training."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.arms.histories import ValueScale
from event_panel.arms.networks.chunks import Batch
from event_panel.arms.networks.encoders import HEADS, FeedForward, Kind, make_encoder
from event_panel.arms.networks.tensors import CLOCK, FoldTensors, MacroTensors

MACRO_NOISE = 1.5


@dataclass(frozen=True)
class Architecture:
    """What it takes, beside the encoder's kind and the weights, to build a network again."""

    d: int
    layers: int
    context: int
    macro_context: int
    own: ValueScale
    macro: ValueScale | None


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
        return torch.addcmul(_rows(kind, code), _rows(slope, code), value[..., None], value=0.5)


class Readout(nn.Module):
    """Class scores from a state: a lasting part, and parts that fade with the time since. Starts at 0."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.scores = _silent(nn.Linear(d, 3 * (1 + CLOCK)))

    def forward(self, state: Tensor, since: Tensor) -> Tensor:
        weights = F.pad(since, (1, 0), value=1.0)[:, None]
        return (self.scores(state).unflatten(1, (3, -1)) * weights).sum(-1) * (8 / state.shape[1])


class MacroAttention(nn.Module):
    """Attends to the macro tokens in view. The result is the same for all assets, so it is computed once."""

    def __init__(self, types: int, d: int) -> None:
        super().__init__()
        self.embedding = Embedding(types, d)
        self.relevance = nn.Linear(d, HEADS, bias=False)
        self.slopes = nn.Parameter(torch.tensor([[2.0, 0.7, 0.3, 0.0], [0.0, 0.0, 0.5, 1.0]]))
        self.feed_forward = FeedForward(d)
        self.to_token, self.to_gain = _silent(nn.Linear(d, d)), _silent(nn.Linear(d, d))
        self.readout = Readout(d)
        self.centre = nn.Buffer(torch.zeros(d))

    def centred(self, states: Tensor) -> Tensor:
        """Less the mean state of training. Scaling that part too would move all assets alike."""
        if not self.training:
            return states - self.centre
        mean = states.mean(0)
        self.centre.lerp_(mean.detach(), 0.2)
        return states - mean

    def forward(self, macro: MacroTensors, seen: Tensor) -> Tensor:
        """The (n, d) macro state once each number of events is known."""
        view = macro.view[seen]
        tokens = self.embedding(macro.code[view], macro.value[view])  # (n, slots, d)
        scores = self.relevance(tokens) - macro.distance[seen] @ self.slopes  # (n, slots, heads)
        weights = scores.masked_fill(macro.empty[seen][..., None], -torch.inf).softmax(1)
        mixed = (tokens.unflatten(-1, (HEADS, -1)) * weights[..., None]).sum(1).flatten(1)
        state = F.layer_norm(self.feed_forward(mixed), mixed.shape[1:])
        # A calendar is also a clock. Noise leaves room for a regime, and too little to learn each date by heart.
        return state + MACRO_NOISE * torch.randn_like(state) if self.training else state


class Network(nn.Module):
    def __init__(self, kind: Kind, design: Architecture) -> None:
        super().__init__()
        d, self.design = design.d, design
        self.embedding = Embedding(len(design.own.names), d)
        self.traits = nn.Linear(CLOCK + 1, d)
        self.encoder = make_encoder(kind, d, design.layers, design.context)
        self.norm = nn.LayerNorm(d)
        self.readout = Readout(d)
        self.prior = nn.Buffer(torch.zeros(3))
        # Built last, so that one seed gives both Transformers the same start in all that they share.
        self.macro = None if design.macro is None else MacroAttention(len(design.macro.names), d)

    def forward(self, inputs: FoldTensors, batch: Batch) -> Tensor:
        """(samples, 3) log-odds."""
        events, samples = batch.events, batch.samples
        tokens = self.embedding(inputs.code[events], inputs.value[events])
        tokens = tokens + self.traits(_rows(inputs.traits, events))
        if self.macro is None or inputs.macro is None:
            return self.prior + self.readout(self._states(tokens, batch), samples.since)
        wanted = torch.cat([inputs.macro_seen[events].flatten(), samples.macro_seen])
        seen, where = wanted.unique(return_inverse=True)
        at_event, at_sample = where.split([events.numel(), len(samples.macro_seen)])
        macro = self.macro(inputs.macro, seen)
        tokens = tokens + _rows(self.macro.to_token(macro), at_event.view_as(events))
        states = self._states(tokens, batch)
        states = states + self.macro.centred(states) * _rows(self.macro.to_gain(macro), at_sample)
        market = self.macro.readout(_rows(macro, at_sample), samples.macro_since)
        return self.prior + self.readout(states, samples.since) + market

    def _states(self, tokens: Tensor, batch: Batch) -> Tensor:
        return _rows(self.norm(self.encoder(tokens)).flatten(0, 1), batch.read_at)

    def gates(self) -> Tensor:
        """The size of every gate: the asset's event types, then the macro types."""
        macro = [] if self.macro is None else [self.macro.embedding.gates]
        return torch.cat([self.embedding.gates, *macro]).abs()


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a faster backward pass."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


def _silent(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
