"""A fold's events and samples as tensors on the device, and the batches in which a network reads them.

Events are numbered from 1. Number 0 is the blank token that stands before every history. Time enters as differences
only. For the shared pass, histories are cut into overlapping chunks, each read by all the samples that fall in it.
"""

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


def clock(days: Array) -> Array:
    """A lapse of time as (n, CLOCK) smooth features."""
    return fading(days.astype(np.float32)[:, None], FADE_DAYS)


def tensor(array: Array, device: torch.device) -> Tensor:
    return torch.tensor(array, device=device)


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a faster backward pass."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


@dataclass(frozen=True)
class MacroTensors:
    """Row n of the last three holds what is in view once n macro events are known."""

    code: Tensor  # (events + 1)
    value: Tensor
    view: Tensor  # (events + 1, slots): the numbers of the latest few events of each type; 0 for none
    distance: Tensor  # (events + 1, slots, 2): how many in view are later, and the log of the age
    empty: Tensor  # (events + 1, slots)


class FoldTensors:
    """A fold, and the log-odds that a model adds to. The macro layer also needs `macro` and a network's `states`."""

    def __init__(
        self,
        data: FoldData,
        own: ValueScale,
        start: LogOdds,
        device: torch.device,
        macro: MacroTensors | None = None,
        states: dict[Part, Tensor] | None = None,
    ) -> None:
        self.data, self.start, self.device, self.macro, self.states = data, start, device, macro, states
        events = data.events
        first = np.repeat(data.starts[:-1], np.diff(data.starts))
        previous = event_numbers(first, np.arange(len(events)) - first)
        gap = clock(days_since(events, previous, events.known_at))
        self.code, self.value = _codes_and_values(events, own, device)
        traits = np.column_stack([gap, np.isfinite(own.values(events))])
        self.traits = tensor(np.insert(traits, 0, 0, axis=0), device)  # (events + 1, CLOCK + 1)

    def samples(self, part: Part) -> "SampleTensors":
        rows = self.data.part(part)
        last = event_numbers(self.data.starts[rows.asset], rows.own_seen)
        columns = (
            clock(days_since(self.data.events, last, rows.taken_at)),
            rows.macro_seen,
            rows.target.astype(np.int64),
            np.log(to_probabilities(self.start[part])).astype(np.float32),
        )
        state = self.states[part] if self.states else torch.zeros(len(rows), 0, device=self.device)
        since, macro_seen, target, start = (tensor(column, self.device) for column in columns)
        return SampleTensors(since, macro_seen, target, start, state)


@dataclass(frozen=True)
class SampleTensors:
    since: Tensor  # (n, CLOCK) since the asset's last event
    macro_seen: Tensor
    target: Tensor
    start: Tensor  # (n, 3) the log probabilities that a model adds to
    state: Tensor  # (n, d) of the network under the macro layer

    def take(self, rows: Tensor) -> "SampleTensors":
        return SampleTensors(*(column.index_select(0, rows) for column in vars(self).values()))


def _codes_and_values(tokens: Tokens, scale: ValueScale, device: torch.device) -> tuple[Tensor, Tensor]:
    """The blank token shares the code of the types that training never saw."""
    code = np.insert(scale.codes(tokens), 0, len(scale.names))
    return tensor(code, device), tensor(np.insert(np.nan_to_num(scale.values(tokens)), 0, 0), device)


def macro_tensors(tokens: Tokens, scale: ValueScale, per_type: int, device: torch.device) -> MacroTensors:
    """Each type has its own slots, so that frequent announcements never push a rare one out of view."""
    code, now = scale.codes(tokens), np.arange(len(tokens) + 1)
    slots = []
    for numbers in numbers_by_type(code, len(scale.names)):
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
    empty = view == 0
    empty[:, 0] = False
    return MacroTensors(
        *_codes_and_values(tokens, scale, device), *(tensor(each, device) for each in (view, distance, empty))
    )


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
