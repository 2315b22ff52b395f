"""Encoders: from (chunks, reach + length, d) tokens to the (chunks, length, d) states after each event."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.core.errors import Refusal

HEADS = 4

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
    return Recurrent({"gru": nn.GRU, "lstm": nn.LSTM}[kind](d, d, layers), context)


class FeedForward(nn.Module):
    """A gated unit. Its product finds "this after that" in far fewer steps than a plain hidden layer."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(d)
        self.gate, self.up, self.down = nn.Linear(d, 2 * d), nn.Linear(d, 2 * d), nn.Linear(2 * d, d)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        return x + self.down(F.relu(self.gate(normed)) * self.up(normed))


class Block(nn.Module):
    """Each event attends to the last `context` events, itself included, by how far back they lie."""

    def __init__(self, d: int, context: int) -> None:
        super().__init__()
        self.context = context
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

    def forward(self, x: Tensor) -> Tensor:
        """(chunks, n, d) to (chunks, n - context + 1, d): only the events whose whole window is there."""
        skip = self.context - 1
        normed = self.norm(x)
        query = _split_heads(self.query(normed[:, skip:]))  # (chunks, heads, n - skip, d / heads)
        key, value = _split_heads(self.key(normed)), _split_heads(self.value(normed))
        scores = (query * query.shape[-1] ** -0.5) @ key.mT + self._band(query.shape[2])
        mixed = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        return self.feed_forward(x[:, skip:] + self.out(mixed))

    def _band(self, queries: int) -> Tensor:
        """(heads, queries, keys). Rows read back one place shorter than written each shift by one."""
        keys = queries + self.context - 1
        row = F.pad(self.bias.flip(1), (0, queries), value=-torch.inf)
        return row.repeat(1, queries)[:, : queries * keys].view(HEADS, queries, keys)


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


class Transformer(Encoder):
    def __init__(self, d: int, layers: int, context: int) -> None:
        super().__init__()
        self.reach = layers * (context - 1)
        self.length = max(32, self.reach)
        self.blocks = nn.Sequential(*(Block(d, context) for _ in range(layers)))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.blocks(tokens)


class Recurrent(Encoder):
    """Reads a history in overlapping runs of 2 x `context` events. The first quarter of a run is its warm-up.

    The runs are counted from the history's start, so the history alone decides every state.
    """

    def __init__(self, cell: nn.Module, context: int) -> None:
        super().__init__()
        self.cell = cell
        self.reach, self.length = context // 2, 2 * context - context // 2

    def forward(self, tokens: Tensor) -> Tensor:
        runs = tokens.unfold(1, self.reach + self.length, self.length).flatten(0, 1)  # (runs, d, steps)
        states = self.cell(runs.permute(2, 0, 1).contiguous())[0][self.reach :]
        return states.transpose(0, 1).reshape(len(tokens), -1, tokens.shape[2])


class Windowed(Encoder):
    """Gives a researcher's module a separate window for each event, so that it cannot look ahead."""

    def __init__(self, module: nn.Module, context: int) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise Refusal(f"the encoder's factory returned {module!r}. It must return a torch.nn.Module")
        self.module = module
        self.reach, self.length = context - 1, 8

    def forward(self, tokens: Tensor) -> Tensor:
        windows = tokens.unfold(1, self.reach + 1, 1).flatten(0, 1).mT.contiguous()
        return self._read(windows).unflatten(0, (len(tokens), -1))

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
