"""The plain way to run the networks: a fresh window for every sample, with nothing shared."""

import numpy as np
import torch
from torch.nn import functional as F

from event_panel.arms.networks.network import HEADS, Transformer


class PerSample:
    def __init__(self, network, inputs, part):
        self.network, self.inputs, self.samples = network, inputs, inputs.samples(part)
        encoder, rows = network.encoder, inputs.data.part(part)
        self.is_transformer = isinstance(encoder, Transformer)
        if self.is_transformer:
            reach = sum(block.bias.shape[1] - 1 for block in encoder.blocks)
            first, width = rows.own_seen - reach, reach + 1
        else:  # a recurrent arm starts a little before the stretch of the last event
            first, width = (
                rows.own_seen // encoder.length * encoder.length - encoder.reach,
                encoder.reach + encoder.length,
            )
        position = first[:, None] + np.arange(width)
        is_real = (position > 0) & (position <= rows.own_seen[:, None])
        self.windows = torch.tensor(np.where(is_real, inputs.data.starts[rows.asset][:, None] + position, 0))
        self.last = torch.tensor(rows.own_seen - first)

    def scores(self, rows):
        network, inputs, events, samples = (self.network, self.inputs, self.windows[rows], self.samples.take(rows))
        x = network.embedding(inputs.code[events], inputs.value[events]) + network.traits(inputs.traits[events])
        if self.is_transformer:
            for block in network.encoder.blocks:
                x = _block(block, x)
        else:
            cell = network.encoder.cell
            by_torch = torch.nn.GRU if isinstance(cell, torch.nn.GRU) else torch.nn.LSTM
            x = by_torch.forward(cell, x.transpose(0, 1))[0].transpose(0, 1)
        state = network.norm(x[torch.arange(len(rows)), self.last[rows]])
        return network.readout(state, samples.since)


def _block(block, x):
    normed = block.norm(x)
    query, key, value = (
        layer(normed).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in (block.query, block.key, block.value)
    )
    back = torch.arange(x.shape[1])[:, None] - torch.arange(x.shape[1])
    context = block.bias.shape[1]
    bias = block.bias[:, back.clamp(0, context - 1)].masked_fill((back < 0) | (back >= context), -torch.inf)
    mixed = F.scaled_dot_product_attention(query, key, value, bias)
    return block.feed_forward(x + block.out(mixed.transpose(1, 2).flatten(2)))
