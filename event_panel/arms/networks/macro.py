"""The layer of macro tokens that the macro arm adds to a fitted network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from event_panel.arms.networks.chunks import Batch
from event_panel.arms.networks.encoders import HEADS, FeedForward
from event_panel.arms.networks.network import Embedding, Readout
from event_panel.arms.networks.tensors import FoldTensors, MacroTensors, rows_of

NOISE = 1.5


class MacroLayer(nn.Module):
    """Attends to the macro tokens in view, and scales the asset's state by the result."""

    def __init__(self, types: int, d: int) -> None:
        super().__init__()
        self.embedding = Embedding(types, d)
        self.relevance = nn.Linear(d, HEADS, bias=False)
        self.slopes = nn.Parameter(torch.tensor([[2.0, 0.7, 0.3, 0.0], [0.0, 0.0, 0.5, 1.0]]))
        self.feed_forward = FeedForward(d)
        self.to_gain = nn.Linear(d, d, bias=False)
        self.readout = Readout(d)
        self.centre = nn.Buffer(torch.zeros(2, d))

    def forward(self, inputs: FoldTensors, batch: Batch) -> Tensor:
        """(samples, 3) scores to add. The macro state is the same for all assets, so it is computed once."""
        assert inputs.macro is not None
        samples = batch.samples
        seen, where, count = samples.macro_seen.unique(return_inverse=True, return_counts=True)
        own, macro = samples.state, self.attend(inputs.macro, seen)
        # Both states lose their means in training, so that their product holds the effect of neither alone.
        centre: Tensor = self.centre
        if self.training:
            centre = torch.stack([own.mean(0), (count / len(own)) @ macro])
            self.centre.lerp_(centre.detach(), 0.2)
        gain = self.to_gain(macro - centre[1])
        product = (own - centre[0].detach()) * rows_of(gain, where)
        return self.readout(product, samples.since)

    def attend(self, macro: MacroTensors, seen: Tensor) -> Tensor:
        """The (n, d) macro state once each number of events is known."""
        view, known = macro.view[seen], int(seen.max()) + 1  # (n, slots)
        tokens = self.embedding(macro.code[:known], macro.value[:known])
        scores = rows_of(self.relevance(tokens), view) - macro.distance[seen] @ self.slopes  # (n, slots, heads)
        weights = scores.masked_fill(macro.empty[seen][..., None], -torch.inf).softmax(1)
        mixed = (rows_of(tokens, view).unflatten(-1, (HEADS, -1)) * weights[..., None]).sum(1).flatten(1)
        state = F.layer_norm(self.feed_forward(mixed), mixed.shape[1:])
        # A calendar is also a clock. Noise leaves room for a regime, and too little to learn each date by heart.
        return state + NOISE * torch.randn_like(state) if self.training else state

    def gates(self) -> Tensor:
        return self.embedding.gates.abs()
