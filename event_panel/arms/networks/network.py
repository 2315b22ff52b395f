"""The whole network, from event tokens to class scores, and the layer that the macro arm adds to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.arms.histories import ValueScale
from event_panel.arms.networks.gru import GRU
from event_panel.arms.networks.tensors import CLOCK, Batch, MacroTensors, rows_of
from event_panel.core.errors import Refusal

HEADS = 4
LANES = 16  # floats in the widest vector registers. Rows of a multiple of this are several times as fast
MACRO_NOISE = 1.5

Kind = str | Callable[[int, int], nn.Module]  # of encoder: a built-in name, or a factory that takes (d, layers)


class FeedForward(nn.Module):
    """A gated unit. Its product finds "this after that" in far fewer steps than a plain hidden layer."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(d)
        self.gate, self.up, self.down = nn.Linear(d, 2 * d), nn.Linear(d, 2 * d), nn.Linear(2 * d, d)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x).flatten(0, -2)
        return x + self.down(self.gate(normed).relu_() * self.up(normed)).view_as(x)


class Block(nn.Module):
    """Each event attends to the last `context` events, itself included, by how far back they lie.

    The events are cut into spans, so that each finds its whole context in its own span and the one before.
    """

    def __init__(self, d: int, context: int, span: int) -> None:
        super().__init__()
        self.span = span
        self.norm = nn.LayerNorm(d)
        self.query, self.key, self.value, self.out = (nn.Linear(d, d, bias=False) for _ in range(4))
        self.feed_forward = FeedForward(d)
        # The heads start at the previous event, the one before it, the recent past and the whole context.
        back = torch.arange(context)
        self.bias = nn.Parameter(
            -torch.stack(
                [3.0 * (back - 1).abs().clamp(max=2), 2.0 * (back - 2).abs().clamp(max=3), 0.4 * back, 0.1 * back]
            )
        )

    def forward(self, x: Tensor, read: Tensor | None = None) -> Tensor:
        """(chunks, n, d) to (chunks, n - span, d), or to those of its rows that are read."""
        normed = self.norm(x)
        scaled = self.query.weight * (x.shape[2] / HEADS) ** -0.5
        query = self._by_head(F.linear(normed[:, self.span :].contiguous(), scaled))
        key, value = (_with_span_before(self._by_head(each(normed))) for each in (self.key, self.value))
        scores = (query @ key.mT).add_(self._band())
        mixed, x = (scores.softmax(-1) @ value).permute(1, 2, 3, 0, 4).flatten(3).flatten(1, 2), x[:, self.span :]
        if read is not None:
            mixed, x = (rows_of(each.flatten(0, 1), read) for each in (mixed, x))
        return self.feed_forward(x + self.out(mixed))

    def _by_head(self, x: Tensor) -> Tensor:
        """(chunks, n, d) to (heads, chunks, spans, span, d / heads)."""
        return x.view(len(x), -1, self.span, HEADS, x.shape[2] // HEADS).permute(3, 0, 1, 2, 4)

    def _band(self) -> Tensor:
        """(heads, 1, 1, span, 2 * span). Rows read back one place shorter than written each shift by one."""
        span = self.span
        row = F.pad(self.bias.flip(1), (span + 1 - self.bias.shape[1], span), value=-torch.inf)
        return row.repeat(1, span)[:, : 2 * span * span].view(HEADS, 1, 1, span, 2 * span)


def _with_span_before(x: Tensor) -> Tensor:
    return torch.cat([x[:, :, :-1], x[:, :, 1:]], dim=3)


class Encoder(nn.Module):
    """Turns (chunks, reach + length, d) tokens into the (len(read), d) states after some of the events.

    `read` holds places among the chunks * length events that have their whole reach in the chunk.
    """

    reach: int  # how many earlier events a chunk must begin with
    length: int  # how many states a chunk gives; any multiple of it gives the same states


class Transformer(Encoder):
    def __init__(self, d: int, layers: int, context: int) -> None:
        super().__init__()
        span = LANES * math.ceil(context / LANES)
        self.reach = layers * span
        self.length = max(4 * LANES, 2 * self.reach)
        self.blocks = nn.ModuleList(Block(d, context, span) for _ in range(layers))

    def forward(self, tokens: Tensor, read: Tensor) -> Tensor:
        *earlier, last = self.blocks
        for block in earlier:
            tokens = block(tokens)
        return last(tokens, read)


class Recurrent(Encoder):
    """Reads a history in overlapping runs of 2 x `context` events. The first quarter of a run is its warm-up.

    The runs are counted from the history's start, so the history alone decides every state.
    """

    def __init__(self, cell: nn.Module, context: int) -> None:
        super().__init__()
        self.cell = cell
        self.reach, self.length = context // 2, 2 * context - context // 2

    def forward(self, tokens: Tensor, read: Tensor) -> Tensor:
        places = torch.arange(tokens.shape[0] * tokens.shape[1], device=read.device).view(tokens.shape[:2])
        runs = places.unfold(1, self.reach + self.length, self.length).flatten(0, 1)  # (runs, steps)
        states = self.cell(rows_of(tokens.flatten(0, 1), runs.T))[0]
        return rows_of(states.flatten(0, 1), (self.reach + read % self.length) * len(runs) + read // self.length)


class RegisteredEncoder(Encoder):
    """Gives a researcher's module each event's own context of past events, so that it cannot look ahead."""

    def __init__(self, module: nn.Module, context: int) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise Refusal(f"the encoder's factory returned {module!r}. It must return a torch.nn.Module")
        self.module = module
        self.reach, self.length = context - 1, 8

    def forward(self, tokens: Tensor, read: Tensor) -> Tensor:
        first = read + read // (tokens.shape[1] - self.reach) * self.reach
        context = torch.arange(self.reach + 1, device=read.device)
        return self.last_states(rows_of(tokens.flatten(0, 1), first[:, None] + context))

    def last_states(self, contexts: Tensor) -> Tensor:
        """(n, context, d) tokens to the (n, d) states after the last of each."""
        result = self.module(contexts)
        states = result[0] if isinstance(result, tuple) else result
        if states.shape == contexts.shape:
            return states[:, -1]
        if states.shape != contexts[:, -1].shape:
            raise Refusal(
                f"the encoder turned windows of shape {tuple(contexts.shape)} into {tuple(states.shape)}. "
                "It must return (windows, d) or (windows, context, d)"
            )
        return states


def make_encoder(kind: Kind, d: int, layers: int, context: int) -> Encoder:
    if not isinstance(kind, str):
        return RegisteredEncoder(kind(d, layers), context)
    if kind == "transformer":
        return Transformer(d, layers, context)
    return Recurrent({"gru": GRU, "lstm": nn.LSTM}[kind](d, d, layers), context)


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

    def gate_sizes(self) -> Tensor:
        return self.gates.abs()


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

    def forward(self, batch: Batch) -> Tensor:
        """(samples, 3) scores to add."""
        return self.readout(self.states(batch), batch.samples.since, batch.read_at)

    def states(self, batch: Batch) -> Tensor:
        """(len(batch.read), d): the state after each event that is some sample's last."""
        tokens = self.embedding(batch.inputs.code[batch.events], batch.inputs.value[batch.events])
        tokens = tokens + self.traits(rows_of(batch.inputs.traits, batch.events))
        return self.norm(self.encoder(tokens, batch.read))


class MacroLayer(nn.Module):
    """Attends to the macro tokens in view, and scales the asset's state by the result."""

    def __init__(self, macro: MacroTensors, d: int) -> None:
        super().__init__()
        self.macro = macro
        self.embedding = Embedding(macro.types, d)
        self.relevance = nn.Linear(d, HEADS, bias=False)
        self.slopes = nn.Parameter(torch.tensor([[2.0, 0.7, 0.3, 0.0], [0.0, 0.0, 0.5, 1.0]]))
        self.feed_forward = FeedForward(d)
        self.to_gain = nn.Linear(d, d, bias=False)
        self.readout = Readout(d)
        self.centre = nn.Buffer(torch.zeros(2, d))

    def forward(self, batch: Batch) -> Tensor:
        """(samples, 3) scores to add. The macro state is the same for all assets, so it is computed once."""
        samples = batch.samples
        seen, where, count = samples.macro_seen.unique(return_inverse=True, return_counts=True)
        own, macro = samples.state, self.attend(seen)
        # Both states lose their means in training, so that their product holds the effect of neither alone.
        centre: Tensor = self.centre
        if self.training:
            centre = torch.stack([own.mean(0), (count / len(own)) @ macro])
            self.centre.lerp_(centre.detach(), 0.2)
        gain = self.to_gain(macro - centre[1])
        product = (own - centre[0].detach()) * rows_of(gain, where)
        return self.readout(product, samples.since)

    def attend(self, seen: Tensor) -> Tensor:
        """The (n, d) macro state once each number of events is known."""
        macro = self.macro
        view, known = macro.view[seen], int(seen.max()) + 1  # (n, slots)
        tokens = self.embedding(macro.code[:known], macro.value[:known])
        scores = rows_of(self.relevance(tokens), view) - macro.distance[seen] @ self.slopes  # (n, slots, heads)
        weights = scores.masked_fill(macro.empty[seen][..., None], -torch.inf).softmax(1)
        mixed = (rows_of(tokens, view).unflatten(-1, (HEADS, -1)) * weights[..., None]).sum(1).flatten(1)
        state = F.layer_norm(self.feed_forward(mixed), mixed.shape[1:])
        # A calendar is also a clock. Noise leaves room for a regime, and too little to learn each date by heart.
        return state + MACRO_NOISE * torch.randn_like(state) if self.training else state
