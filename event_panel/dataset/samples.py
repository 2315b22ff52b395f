"""Samples (6.4): the one place that decides what a sample sees, which is what was known strictly before."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.series import Array, Calendar, Columnar
from event_panel.dataset.folds import PARTS, Fold, Part
from event_panel.dataset.sequences import Events, make_events

TRAILING_DAYS = 730


def seen(known_at: Array, instant: Any) -> Any:
    """How many of the events, whose times rise, a sample taken at each instant sees."""
    return np.searchsorted(known_at.view(np.int64), np.asarray(instant, known_at.dtype).view(np.int64), side="left")


@dataclass(frozen=True)
class AssetSamples:
    """One asset's labelled samples, by rising date."""

    date: Array
    end_date: Array
    label: Array  # int8: -1, 0 or 1
    past: Array | None = None  # (samples, inputs) for the control, if the study has one


def on_sample_days(dates: Array, every: int, calendar: Calendar, first_day: np.datetime64) -> Array:
    """Which days are sampled: every n-th session, counted from the panel's first day."""
    return (calendar.index(dates) - calendar.index(first_day)) % every == 0


@dataclass(frozen=True)
class Tokens(Columnar):
    """Events of one scope as an arm sees them, in canonical order within each history.

    `names` holds only the types that some training sample saw, so nothing later shapes a model.
    Any other type has the code `len(names)`.
    """

    names: tuple[str, ...]
    code: Array  # int32
    known_at: Array
    value: Array  # float32, NaN for none
    in_training: Array  # whether a training sample saw it: fit scalers on these alone

    def __len__(self) -> int:
        return len(self.code)


@dataclass(frozen=True)
class Rows:
    """The samples of one part of a fold, by asset and then date."""

    asset: Array  # int32 index into FoldData.assets
    date: Array
    taken_at: Array  # the close of that day
    own_seen: Array  # it sees events[starts[asset] : starts[asset] + own_seen]
    macro_seen: Array  # and macro[:macro_seen]
    trailing: Array  # (n, 3) the panel's counts of each class among labels that ended in the last two years
    target: Array  # int8: 0 down, 1 flat, 2 up; -1 where hidden
    past: Array  # (n, inputs) for the control. No columns in a study without one

    def __len__(self) -> int:
        return len(self.asset)


@dataclass(frozen=True)
class FoldData:
    """All that an arm may know of one fold. It holds nothing known after the last test sample."""

    name: str
    horizon: int  # of a label, in sessions
    assets: tuple[str, ...]
    starts: Array  # int64, one more than assets: where each asset's events begin
    events: Tokens
    macro: Tokens
    train: Rows
    validation: Rows
    test: Rows

    @cached_property
    def digest(self) -> str:
        return digest(self)

    def part(self, part: Part) -> Rows:
        rows: Rows = getattr(self, part)
        return rows

    def blind(self) -> Self:
        """The fold with its test labels hidden, as every arm receives it."""
        return replace(self, test=replace(self.test, target=np.full_like(self.test.target, -1)))

    def with_macro(self, macro: Events) -> Self:
        """The same samples and asset events under another macro calendar."""
        parts = {
            part: replace(self.part(part), macro_seen=seen(macro.known_at, self.part(part).taken_at)) for part in PARTS
        }
        visible = max(rows.macro_seen.max(initial=0) for rows in parts.values())
        tokens = _tokens([macro.take(slice(visible))], [parts["train"].macro_seen.max(initial=0)])
        return replace(self, macro=tokens, **parts)  # type: ignore[arg-type]

    def without_macro(self) -> Self:
        return self.with_macro(make_events([], []))


def fold_data(
    fold: Fold, sequences: Mapping[str, Events], samples: Mapping[str, AssetSamples], calendar: Calendar
) -> FoldData:
    """Gather a fold from each asset's merged sequence and samples."""
    resolved = _ResolvedLabels(samples)
    assets: list[str] = []
    histories, seen_in_training = [], []
    pieces: dict[Part, list[tuple[Array, ...]]] = {part: [] for part in PARTS}
    macro, horizon = make_events([], []), 0
    for asset in sorted(samples):
        own_samples, sequence = samples[asset], sequences[asset]
        held = {part: fold.holds(part, own_samples.date, own_samples.end_date) for part in PARTS}
        if not any(rows.any() for rows in held.values()):
            continue
        own = sequence.take(~sequence.is_macro)
        taken_at = calendar.close[calendar.index(own_samples.date)]
        own_seen = seen(own.known_at, taken_at)
        past = np.empty((len(taken_at), 0)) if own_samples.past is None else own_samples.past
        columns = (np.full(len(taken_at), len(assets)), own_samples.date, taken_at, own_seen, own_samples.label, past)
        for part, rows in held.items():
            pieces[part].append(tuple(column[rows] for column in columns))
        histories.append(own.take(slice(max(own_seen[rows].max(initial=0) for rows in held.values()))))
        seen_in_training.append(own_seen[held["train"]].max(initial=0))
        if not assets:
            macro = sequence.take(sequence.is_macro)
            horizon = int(calendar.index(own_samples.end_date[0]) - calendar.index(own_samples.date[0]))
        assets.append(asset)
    data = FoldData(
        fold.name,
        horizon,
        tuple(assets),
        np.cumsum([0, *map(len, histories)]),
        _tokens(histories, seen_in_training),
        _tokens([], []),
        *(_rows(pieces[part], resolved) for part in PARTS),
    )
    return data.with_macro(macro)


class _ResolvedLabels:
    """Running class counts over the panel, by the day on which each label ended."""

    def __init__(self, samples: Mapping[str, AssetSamples]) -> None:
        ends = _join([each.end_date for each in samples.values()], "datetime64[D]")
        labels = _join([each.label for each in samples.values()], np.int8)
        self.ends = [np.sort(ends[labels == label].view(np.int64)) for label in (-1, 0, 1)]

    def trailing(self, dates: Array) -> Array:
        days, back = np.unique(dates.view(np.int64), return_inverse=True)
        counts = [seen(ends, days) - seen(ends, days - TRAILING_DAYS) for ends in self.ends]
        return np.stack(counts, axis=1).astype(np.int32)[back]


def _rows(pieces: list[tuple[Array, ...]], resolved: _ResolvedLabels) -> Rows:
    types = (np.int32, "datetime64[D]", "datetime64[us]", np.int64, np.int8)
    asset, date, taken_at, own_seen, label = (
        _join([piece[at] for piece in pieces], dtype) for at, dtype in enumerate(types)
    )
    past = np.concatenate([piece[-1] for piece in pieces] or [np.empty((0, 0))], dtype=np.float32)
    return Rows(asset, date, taken_at, own_seen, np.zeros_like(own_seen), resolved.trailing(date), label + 1, past)


def _tokens(histories: list[Events], seen_in_training: list[int]) -> Tokens:
    pairs = list(zip(histories, seen_in_training, strict=True))
    names = sorted({events.names[code] for events, n in pairs for code in np.unique(events.code[:n])})
    rank = {name: at for at, name in enumerate(names)}
    codes = [np.array([rank.get(name, len(names)) for name in each.names])[each.code] for each in histories]
    return Tokens(
        tuple(names),
        _join(codes, np.int32),
        _join([events.known_at for events in histories], "datetime64[us]"),
        _join([events.value for events in histories], np.float32),
        _join([np.arange(len(events)) < n for events, n in pairs], bool),
    )


def _join(arrays: list[Array], dtype: Any) -> Array:
    return np.concatenate([np.empty(0, dtype), *arrays]).astype(dtype, copy=False)
