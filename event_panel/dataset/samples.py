"""Samples (6.4): the one place that decides what a sample sees, which is what was known strictly before."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.series import Array, Calendar, Columnar
from event_panel.dataset.daily import DailyReturns
from event_panel.dataset.folds import PARTS, Fold, Part
from event_panel.dataset.labels import CLASSES
from event_panel.dataset.past import RECORDED_INPUTS
from event_panel.dataset.sequences import Events, make_events

TRAILING_DAYS = 730


def seen(known_at: Array, instant: Any) -> Any:
    """How many of the events, whose times rise, a sample taken at each instant sees."""
    return np.searchsorted(known_at.view(np.int64), np.asarray(instant, known_at.dtype).view(np.int64), side="left")


@dataclass(frozen=True)
class AssetSamples(Columnar):
    """One asset's labelled samples, by rising date."""

    date: Array
    end_date: Array
    label: Array  # int8: -1, 0 or 1
    past: Array | None = None  # (samples, inputs) for the control, if the study has one

    def part(self, fold: Fold, part: Part) -> Self:
        return self.take(fold.holds(part, self.date, self.end_date))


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
    volatility: Array  # of the asset's abnormal daily return, as known at the close before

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
    daily: DailyReturns

    @cached_property
    def digest(self) -> str:
        return digest(self)

    @property
    def recorded_digest(self) -> str:
        """The digest that ledgers and manifests hold. It covers what format 2 did, so that theirs still compare."""
        content = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "daily"}
        for part in PARTS:
            rows = vars(self.part(part)) | {"past": self.part(part).past[:, :RECORDED_INPUTS]}
            content[part] = {name: each for name, each in rows.items() if name != "volatility"}
        return digest(content)

    def part(self, part: Part) -> Rows:
        return getattr(self, part)

    def blind(self) -> Self:
        """The fold with its test labels hidden, as every arm receives it."""
        return replace(self, test=replace(self.test, target=np.full_like(self.test.target, -1)))

    def with_macro(self, macro: Events) -> Self:
        """The same samples and asset events under another macro calendar."""
        parts = [replace(rows, macro_seen=seen(macro.known_at, rows.taken_at)) for rows in map(self.part, PARTS)]
        most_seen = [rows.macro_seen.max(initial=0) for rows in parts]
        tokens = _tokens([macro.take(slice(max(most_seen)))], most_seen[:1])
        return replace(self, macro=tokens, train=parts[0], validation=parts[1], test=parts[2])

    def without_macro(self) -> Self:
        return self.with_macro(make_events([], []))


def fold_data(
    fold: Fold,
    sequences: Mapping[str, Events],
    samples: Mapping[str, AssetSamples],
    daily: DailyReturns,
    calendar: Calendar,
) -> FoldData:
    """Gather a fold from each asset's merged sequence and samples. `daily` has a row for each asset of `samples`."""
    held = {asset: {part: own.part(fold, part) for part in PARTS} for asset, own in samples.items()}
    assets = [asset for asset in sorted(held) if any(len(each.date) for each in held[asset].values())]
    histories = [sequences[asset].take(~sequences[asset].is_macro) for asset in assets]
    ends = _label_ends(samples.values())
    row_of = {asset: row for row, asset in enumerate(samples)}
    own = [row_of[asset] for asset in assets]
    train, validation, test = parts = [
        _rows([held[asset][part] for asset in assets], histories, ends, calendar) for part in PARTS
    ]
    for rows in parts:
        rows.volatility[:] = daily.volatility[
            np.array(own, int)[rows.asset], np.searchsorted(daily.closes, rows.taken_at)
        ]
    daily = daily.of_fold(fold, own, test.taken_at.max(initial=daily.closes[0]), calendar)
    # An asset that is here only for its test samples teaches nothing, or its future would decide what is learned.
    daily.abnormal[np.setdiff1d(test.asset, np.union1d(train.asset, validation.asset))] = np.nan
    most_seen = np.zeros((len(parts), len(assets)), np.int64)  # of each asset's events, by any sample of each part
    for most, rows in zip(most_seen, parts, strict=True):
        np.maximum.at(most, rows.asset, rows.own_seen)
    histories = [own.take(slice(count)) for own, count in zip(histories, most_seen.max(axis=0), strict=True)]
    macro, horizon = make_events([], []), 0
    if assets:  # any of them tells these
        sequence, first = sequences[assets[0]], samples[assets[0]]
        macro = sequence.take(sequence.is_macro)
        horizon = int(calendar.index(first.end_date[0]) - calendar.index(first.date[0]))
    starts, events = np.cumsum([0, *map(len, histories)]), _tokens(histories, list(most_seen[0]))
    return FoldData(
        fold.name, horizon, tuple(assets), starts, events, _tokens([], []), train, validation, test, daily
    ).with_macro(macro)


def _label_ends(samples: Collection[AssetSamples]) -> list[Array]:
    """Return, for each class, the sorted days on which the panel's labels of that class end, as integers."""
    ends = _join([each.end_date for each in samples], "datetime64[D]").view(np.int64)
    labels = _join([each.label for each in samples], np.int8)
    return [np.sort(ends[labels == label]) for label in CLASSES]


def _rows(samples: list[AssetSamples], histories: list[Events], label_ends: list[Array], calendar: Calendar) -> Rows:
    """Join the assets' samples of one part. `histories` has each asset's own events."""
    date = _join([each.date for each in samples], "datetime64[D]")
    closes = [calendar.close[calendar.index(each.date)] for each in samples]
    days, day_of_row = np.unique(date.view(np.int64), return_inverse=True)
    trailing = [seen(ends, days) - seen(ends, days - TRAILING_DAYS) for ends in label_ends]
    past = [np.empty((len(each.date), 0)) if each.past is None else each.past for each in samples]
    return Rows(
        asset=_join([np.full(len(each.date), at) for at, each in enumerate(samples)], np.int32),
        date=date,
        taken_at=_join(closes, "datetime64[us]"),
        own_seen=_join([seen(own.known_at, at) for own, at in zip(histories, closes, strict=True)], np.int64),
        macro_seen=np.zeros(len(date), np.int64),
        trailing=np.stack(trailing, axis=1).astype(np.int32)[day_of_row],
        target=_join([each.label for each in samples], np.int8) + 1,
        past=np.concatenate(past or [np.empty((0, 0))], dtype=np.float32),
        volatility=np.empty(len(date), np.float32),
    )


def _tokens(histories: list[Events], seen_in_training: list[int]) -> Tokens:
    pairs = list(zip(histories, seen_in_training, strict=True))
    names = sorted({str(events.names[code]) for events, n in pairs for code in np.unique(events.code[:n])})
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
