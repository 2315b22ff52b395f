"""A fold's events and samples as tensors on the device, and the batches in which a network reads them.

Events are numbered from 1. Number 0 is the blank token that stands before every history. Time enters as differences
only. For the shared pass, histories are cut into overlapping chunks, each read by all the samples that fall in it.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from event_panel.arms.histories import ValueScale, days_since, event_numbers, fading, last_by, numbers_by_type
from event_panel.arms.log_odds import LogOdds, to_probabilities
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData, Tokens

FADE_DAYS = np.array([2, 8, 32, 128], np.float32)
CLOCK = len(FADE_DAYS)

States = dict[Part, Tensor]  # (rows, d) for each part


def clock(days: Array) -> Array:
    """A lapse of time as (n, CLOCK) smooth features."""
    return fading(days.astype(np.float32)[:, None], FADE_DAYS)


def device() -> torch.device:
    """The CPU, unless CUDA works. Workers have consecutive process ids, which spreads them over the GPUs."""
    if not torch.cuda.is_available():  # an old driver counts GPUs that it cannot use
        return torch.device("cpu")
    return torch.device("cuda", os.getpid() % torch.cuda.device_count())


def tensor(array: Array) -> Tensor:
    return torch.tensor(array, device=device())


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a faster backward pass."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


def token_tensors(tokens: Tokens, scale: ValueScale) -> tuple[Tensor, Tensor]:
    """Each token's code and scaled value. The blank token shares the code of the types that training never saw."""
    code = np.insert(scale.codes(tokens), 0, len(scale.names))
    return tensor(code), tensor(np.insert(np.nan_to_num(scale.values(tokens)), 0, 0))


class MacroTensors:
    """The macro tokens. Row n of `view`, `distance` and `empty` holds what is in view once n of them are known.

    Each type has `per_type` slots of its own, so that frequent announcements never push a rare one out of view.
    """

    def __init__(self, tokens: Tokens, scale: ValueScale, per_type: int) -> None:
        now, slots = np.arange(len(tokens) + 1), []
        for numbers in numbers_by_type(scale.codes(tokens), len(scale.names)):
            last = last_by(numbers, now)
            slots.append(last)
            for _ in range(per_type - 1):
                slots.append(last[np.maximum(slots[-1] - 1, 0)])
        # The first slot holds the blank token, always in view: attention can rest there when all else is old.
        view = np.column_stack([np.zeros_like(now), *slots])
        known_at = np.concatenate([np.zeros(1, tokens.known_at.dtype), tokens.known_at])
        age = np.log1p(days_since(tokens, view, known_at[:, None]) / 30)
        later = np.argsort(np.argsort(-view, axis=1, kind="stable"), axis=1)
        distance = np.where((view > 0)[..., None], np.stack([later, age], axis=-1), 0).astype(np.float32)
        self.types = len(scale.names)
        self.code, self.value = token_tensors(tokens, scale)
        self.view = tensor(view)  # (events + 1, slots): the numbers of the latest few events of each type; 0 for none
        self.distance = tensor(distance)  # (events + 1, slots, 2): how many in view are later, and the log of the age
        self.empty = self.view == 0
        self.empty[:, 0] = False


@dataclass(frozen=True)
class SampleTensors:
    since: Tensor  # (n, CLOCK) since the asset's last event
    macro_seen: Tensor
    target: Tensor
    start: Tensor  # (n, 3) the log probabilities that a model adds to
    state: Tensor  # (n, d) of the network under the macro layer

    def take(self, rows: Tensor) -> "SampleTensors":
        return SampleTensors(*(column.index_select(0, rows) for column in vars(self).values()))


class FoldTensors:
    """A fold, and the log-odds that a model adds to. The macro layer also needs the `states` of a fitted network."""

    def __init__(self, data: FoldData, own: ValueScale, start: LogOdds, states: States | None = None) -> None:
        self.data, self.start, self.states = data, start, states
        events = data.events
        first = np.repeat(data.starts[:-1], np.diff(data.starts))
        previous = event_numbers(first, np.arange(len(events)) - first)
        gap = clock(days_since(events, previous, events.known_at))
        self.code, self.value = token_tensors(events, own)
        traits = np.column_stack([gap, np.isfinite(own.values(events))])
        self.traits = tensor(np.insert(traits, 0, 0, axis=0))  # (events + 1, CLOCK + 1)

    def samples(self, part: Part) -> SampleTensors:
        rows = self.data.part(part)
        last = event_numbers(self.data.starts[rows.asset], rows.own_seen)
        since = tensor(clock(days_since(self.data.events, last, rows.taken_at)))
        start = tensor(np.log(to_probabilities(self.start[part])).astype(np.float32))
        state = self.states[part] if self.states else torch.zeros(len(rows), 0, device=device())
        return SampleTensors(since, tensor(rows.macro_seen), tensor(rows.target.astype(np.int64)), start, state)


@dataclass(frozen=True)
class Batch:
    inputs: FoldTensors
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
        self.inputs, self.part, self.length, self.rows = inputs, part, length, len(rows)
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
        """The batch of some chunks. Its indices are worked out in numpy, whose small steps cost less than torch's."""
        count = self.count[chunks]
        chunk = np.repeat(np.arange(len(chunks)), count)
        shift = self.first[chunks] - (count.cumsum() - count)
        rows = shift[chunk] + np.arange(len(chunk))
        place = chunk * self.length + self.offset[rows]
        is_new = np.concatenate([[True], place[1:] != place[:-1]])
        events, read, read_at, taken = (
            torch.as_tensor(each, device=self.inputs.code.device)
            for each in (self.events[chunks], place[is_new], is_new.cumsum() - 1, rows)
        )
        return Batch(self.inputs, events, read, read_at, self.samples.take(taken))

    def in_order(self) -> Iterator[Batch]:
        """Batches that hold every row once, in the order of the rows."""
        size = max(2048 // self.length, 1)
        for first in range(0, len(self), size):
            yield self.batch(np.arange(first, min(first + size, len(self))))
