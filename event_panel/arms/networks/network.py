"""A network: embeds a trigger's tokens, encodes them, and gives the trigger's impulse."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.core.errors import Refusal

HEADS = 2
INPUT_NOISE = 0.2  # in training, in standard deviations of each feature
Kind = str | Callable[[int, int], Any]  # a built-in encoder's name, or a registered factory


def device() -> torch.device:
    """The CPU, unless CUDA works. Workers have consecutive process ids, which spreads them over the GPUs."""
    if not torch.cuda.is_available():  # an old driver counts GPUs that it cannot use
        return torch.device("cpu")
    return torch.device("cuda", os.getpid() % torch.cuda.device_count())


class Network(nn.Module):
    """Each slot, such as the second last event of one type, has an embedding of its own. Untrained, it gives 0."""

    centre: Tensor
    scale: Tensor

    def __init__(self, kind: Kind, slots: int, features: int, d: int, layers: int, context: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(slots, features))
        self.register_buffer("scale", torch.ones(slots, features))
        self.embedding = nn.Parameter(torch.randn(slots, features, d) * 0.5 / features**0.5)
        self.slot = nn.Parameter(torch.randn(slots, d) * 0.25)
        if not isinstance(kind, str):
            self.encoder: nn.Module = RegisteredEncoder(kind(d, layers), context)
        else:
            self.encoder = Transformer(d, layers) if kind == "transformer" else Recurrent(kind, d, layers)
        self.readout = nn.Linear(d, 1)
        self.amplitude = nn.Parameter(torch.tensor(0.5))
        for weight in self.readout.parameters():
            nn.init.zeros_(weight)

    def standardise(self, features: Tensor, ranks: Tensor) -> None:
        """Take each feature's centre and scale from training. An older event starts with less weight."""
        self.centre.copy_(features.mean(0))
        self.scale.copy_(ranks[:, None] ** -0.5 / (features.std(0) + 0.05))

    def forward(self, features: Tensor, order: Tensor) -> Tensor:
        """(triggers, slots, features) and each trigger's slots from the oldest on, to one impulse a trigger."""
        inputs = ((features - self.centre) * self.scale).clamp(-3, 3)
        if self.training:
            inputs = inputs + INPUT_NOISE * torch.randn_like(inputs)
        tokens = torch.einsum("bsf,sfd->bsd", inputs, self.embedding) + self.slot
        return self.amplitude * torch.tanh(self.readout(self.encoder(tokens, order))[:, 0])

    def input_norms(self) -> Tensor:
        """(slots, features): how much each input is used. Their sum is what `lambda_g` weighs."""
        return self.embedding.norm(dim=2)


class Transformer(nn.Module):
    """The last layer has one query, the trigger's. Its residual stream starts from the sum of the tokens."""

    def __init__(self, d: int, layers: int) -> None:
        super().__init__()
        self.attend = nn.ModuleList(nn.Linear(d, 3 * d) for _ in range(layers))
        self.mix = nn.ModuleList(nn.Linear(d, d) for _ in range(layers))
        self.feed = nn.ModuleList(
            nn.Sequential(nn.Linear(d, 2 * d), nn.GELU(), nn.Linear(2 * d, d)) for _ in range(layers)
        )
        for branch in (*self.mix[:-1], *self.feed[:-1]):  # so that a deep network starts as a shallow one
            for weight in list(branch.parameters())[-2:]:
                nn.init.zeros_(weight)

    def forward(self, tokens: Tensor, order: Tensor) -> Tensor:
        count, slots, d = tokens.shape
        for attend, mix, feed in zip(self.attend, self.mix, self.feed, strict=True):
            query, key, value = attend(tokens).view(count, slots, 3, HEADS, d // HEADS).permute(2, 0, 3, 1, 4)
            gain = 1.0
            if feed is self.feed[-1]:
                query, tokens, gain = query[:, :, :1], tokens.sum(1, keepdim=True) / 2, slots**0.5
            attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
            tokens = tokens + gain * mix(attended)
            tokens = tokens + feed(tokens)
        return tokens[:, 0]


class Recurrent(nn.Module):
    """Reads the tokens in the order of time, and sums its states."""

    def __init__(self, kind: str, d: int, layers: int) -> None:
        super().__init__()
        self.cells = {"gru": nn.GRU, "lstm": nn.LSTM}[kind](d, d, layers, batch_first=True)

    def forward(self, tokens: Tensor, order: Tensor) -> Tensor:
        return self.cells(tokens.take_along_dim(order[..., None], 1))[0].sum(1) / tokens.shape[1] ** 0.5


class RegisteredEncoder(nn.Module):
    """Gives a researcher's module `context` tokens in the order of time, padded with zeros in front."""

    def __init__(self, module: nn.Module, context: int) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise Refusal(f"the encoder's factory returned {module!r}. It must return a torch.nn.Module")
        self.module, self.context = module, context

    def forward(self, tokens: Tensor, order: Tensor) -> Tensor:
        contexts = F.pad(tokens.take_along_dim(order[..., None], 1), (0, 0, self.context - tokens.shape[1], 0))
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


@torch.no_grad()
def require_no_leak(network: Network) -> None:
    """Refuse a registered encoder through which one trigger's events could reach another trigger."""
    if not isinstance(encoder := network.eval().encoder, RegisteredEncoder):
        return
    shape = 4, encoder.context, network.slot.shape[1]
    tokens = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device())
    order = torch.arange(encoder.context, device=device()).expand(4, -1)
    alone = torch.cat([encoder(each[None], order[:1]) for each in tokens])
    if not torch.allclose(encoder(tokens, order), alone, rtol=1e-3, atol=1e-4, equal_nan=True):
        raise Refusal(
            "the encoder's output for one window depends on the other windows of the batch, or on "
            "chance, so later events could leak into earlier samples. Pass batch_first=True to torch's "
            "layers, and use neither batch statistics nor dropout in eval mode"
        )
