"""The shared pass: histories cut into overlapping chunks, each read by all the samples that fall in it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from event_panel.arms.histories import event_numbers
from event_panel.arms.networks.tensors import FoldTensors, SampleTensors
from event_panel.core.series import Array
from event_panel.dataset.folds import Part


@dataclass(frozen=True)
class Batch:
    events: Tensor  # (chunks, reach + length) event numbers
    read: Tensor  # the places, among the chunks * length events, of those that are some sample's last
    read_at: Tensor  # (samples) where each sample's last event is in `read`
    samples: SampleTensors


class Chunks:
    """The chunks that a part's samples read, in the order of its rows.

    A chunk gives the states of `length` events, and begins with the `reach` events that those depend on.
    """

    def __init__(self, inputs: FoldTensors, part: Part, length: int, reach: int) -> None:
        rows = inputs.data.part(part)
        self.length, self.rows, self.device = length, len(rows), inputs.device
        number, offset = np.divmod(rows.own_seen, length)
        first = np.flatnonzero((np.diff(rows.asset, prepend=-1) != 0) | (np.diff(number, prepend=-1) != 0))
        count = np.diff(first, append=len(rows))
        position = number[first, None] * length + np.arange(-reach, length)
        # Events after a chunk's last sample are blanked: they cannot touch even the rounding of a fit.
        position[position > rows.own_seen[first + count - 1, None]] = 0
        self.events = event_numbers(inputs.data.starts[rows.asset[first], None], position)
        self.first, self.count, self.offset = first, count, offset
        self.samples = inputs.samples(part)

    def __len__(self) -> int:
        return len(self.events)

    def batch(self, chunks: Array) -> Batch:
        """Its places are worked out in numpy, whose small steps cost less than torch's."""
        count = self.count[chunks]
        chunk = np.repeat(np.arange(len(chunks)), count)
        shift = self.first[chunks] - (count.cumsum() - count)
        rows = shift[chunk] + np.arange(len(chunk))
        place = chunk * self.length + self.offset[rows]
        is_new = np.concatenate([[True], place[1:] != place[:-1]])
        events, read, read_at, taken = (
            torch.as_tensor(each, device=self.device)
            for each in (self.events[chunks], place[is_new], is_new.cumsum() - 1, rows)
        )
        return Batch(events, read, read_at, self.samples.take(taken))
