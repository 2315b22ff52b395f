"""Encoders: from (chunks, reach + length, d) tokens to the (len(read), d) states after some events.

`read` holds places among the chunks * length events that have their whole reach in the chunk.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.arms.networks.gru import GRU
from event_panel.arms.networks.tensors import rows_of
from event_panel.core.errors import Refusal

HEADS = 4
LANES = 16  # floats in the widest vector registers. Rows of a multiple of this are several times as fast

Kind = str | Callable[[int, int], nn.Module]  # a built-in name, or a factory that takes (d, layers)


class Encoder(nn.Module):
    reach: int  # how many earlier events a chunk must begin with
    length: int  # how many states a chunk gives; any multiple of it gives the same states

    def check(self, tokens: Tensor) -> None:
        """Refuse to go on if one sample's events could reach another sample."""


def make_encoder(kind: Kind, d: int, layers: int, context: int) -> Encoder:
    if not isinstance(kind, str):
        return Windowed(kind(d, layers), context)
    if kind == "transformer":
        return Transformer(d, layers, context)
    return Recurrent({"gru": GRU, "lstm": nn.LSTM}[kind](d, d, layers), context)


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

    The events are cut into spans, so that each finds its whole window in its own span and the one before.
    """

    def __init__(self, d: int, context: int, span: int) -> None:
        super().__init__()
        self.span = span
        self.norm = nn.LayerNorm(d)
        self.query, self.key, self.value, self.out = (nn.Linear(d, d, bias=False) for _ in range(4))
        self.feed_forward = FeedForward(d)
        # The heads start at the previous event, the one before it, the recent past and the whole window.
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


class Windowed(Encoder):
    """Gives a researcher's module a separate window for each event, so that it cannot look ahead."""

    def __init__(self, module: nn.Module, context: int) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise Refusal(f"the encoder's factory returned {module!r}. It must return a torch.nn.Module")
        self.module = module
        self.reach, self.length = context - 1, 8

    def forward(self, tokens: Tensor, read: Tensor) -> Tensor:
        first = read + read // (tokens.shape[1] - self.reach) * self.reach
        window = torch.arange(self.reach + 1, device=read.device)
        return self._read(rows_of(tokens.flatten(0, 1), first[:, None] + window))

    def _read(self, windows: Tensor) -> Tensor:
        result = self.module(windows)
        states = result[0] if isinstance(result, tuple) else result
        if states.shape == windows.shape:
            return states[:, -1]
        if states.shape != windows[:, -1].shape:
            raise Refusal(
                f"the encoder turned windows of shape {tuple(windows.shape)} into {tuple(states.shape)}. "
                "It must return (windows, d) or (windows, context, d)"
            )
        return states

    def check(self, tokens: Tensor) -> None:
        windows = tokens[:, : self.reach + 1].contiguous()
        alone = torch.cat([self._read(window[None]) for window in windows])
        if not torch.allclose(self._read(windows), alone, rtol=1e-3, atol=1e-4, equal_nan=True):
            raise Refusal(
                "the encoder's output for one window depends on the other windows of the batch, or on "
                "chance, so later events could leak into earlier samples. Pass batch_first=True to torch's "
                "layers, and use neither batch statistics nor dropout in eval mode"
            )
