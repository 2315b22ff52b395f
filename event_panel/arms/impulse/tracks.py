"""A fold's events by type, on a clock that counts sessions, and what came before a trigger."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from event_panel.arms.histories import DAY, ValueScale, numbers_by_type
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData, Rows, Tokens

# An effect without a trigger is looked for at a tick of the clock, which comes every TICK sessions.
CLOCK, TICK = -1, 5
NEVER = np.float32(1e4)  # the age, in sessions, of an event that has not happened


class Triggers(NamedTuple):
    """The events of one type, or ticks of the clock, by asset and then time."""

    asset: Array
    session: Array  # the first whose close sees it
    time: Array  # in sessions. The close of session k is at time k
    value: Array  # scaled, and 0 for none
    place: Array  # among all the events of its type
    number: Array  # among the events of all types
    code: int

    def take(self, rows: Any) -> "Triggers":
        return Triggers(*(column[rows] for column in self[:-1]), self.code)  # type: ignore[call-arg]


@dataclass(frozen=True)
class Tracks:
    """The asset events or the macro events. A source of an effect is the code of one of their types."""

    names: tuple[str, ...]
    by_type: list[Triggers]
    waits: list[float]  # for each type, the mean number of sessions between two events of one history in training
    sessions: int
    keys: Array  # of the events of all types, rising: the asset times `sessions`, plus the session
    is_macro: bool = False

    @classmethod
    def of(cls, data: FoldData, scale: ValueScale, waits: list[float], is_macro: bool = False) -> Self:
        tokens = data.macro if is_macro else data.events
        asset = np.repeat(np.arange(len(data.assets)), np.diff(data.starts))
        asset = np.zeros(len(tokens), int) if is_macro else asset
        columns = asset, *_on_the_clock(tokens, data.daily.closes), np.nan_to_num(scale.values(tokens))
        by_type = [
            Triggers(*(column[numbers - 1] for column in columns), np.arange(len(numbers)), numbers, code)  # type: ignore[call-arg]
            for code, numbers in enumerate(numbers_by_type(scale.codes(tokens), len(scale.names)))
        ]
        sessions = len(data.daily.closes) + 1
        return cls(tuple(scale.names), by_type, waits, sessions, asset * sessions + columns[1], is_macro)

    def label(self, code: int) -> str:
        return f"{'macro' if self.is_macro else 'asset'}:{self.names[code]}"

    def without(self, label: str) -> Self:
        """Return these tracks as if one type of event had never happened."""
        by_type = [each.take(slice(0 if self.label(each.code) == label else None)) for each in self.by_type]
        return replace(self, by_type=by_type)

    def seen(self, source: int, at: Triggers, back: int = 0) -> tuple[Array, Array]:
        """Return where each trigger's asset begins in a source's track, and where that stops `back` sessions earlier.

        A trigger sees all that the same close sees, but of its own type only the earlier events.
        """
        track, asset = self.by_type[source], 0 * at.asset if self.is_macro else at.asset
        keys = track.asset * self.sessions + track.session
        first = np.searchsorted(keys, asset * self.sessions)
        if source == at.code and not self.is_macro and not back:
            return first, at.place
        return first, np.maximum(np.searchsorted(keys, asset * self.sessions + at.session - back, "right"), first)

    def last(self, source: int, at: Triggers, count: int) -> tuple[Array, Array]:
        """Return the (triggers, count) ages and values of a source's last events, the latest first."""
        track, (first, stop) = self.by_type[source], self.seen(source, at)
        number = stop[:, None] - np.arange(count)
        number[number <= first[:, None]] = 0
        time, value = np.append(np.float32(0), track.time), np.append(np.float32(0), track.value)
        return np.where(number > 0, (at.time[:, None] - time[number]).clip(0, NEVER), NEVER), value[number]

    def events_since(self, source: int, at: Triggers, count: int) -> Array:
        """Return, for each of a source's last events, how many of any type have come since, the trigger apart."""
        first, stop = self.seen(source, at)
        place = stop[:, None] - np.arange(count)
        seen = np.searchsorted(self.keys, at.asset * self.sessions * (not self.is_macro) + at.session, "right")
        since = seen[:, None] - np.append(0, self.by_type[source].number)[place.clip(0)]
        since -= at.code != CLOCK and not self.is_macro
        return np.where(place > first[:, None], since.clip(0), NEVER).astype(np.float32)

    def within(self, source: int, at: Triggers, lookback: int) -> tuple[Array, Array]:
        """Return how many of a source's events lie in the last sessions, and the sum of their values."""
        start, stop = self.seen(source, at, lookback)[1], self.seen(source, at)[1]
        running = np.append(0, np.cumsum(self.by_type[source].value, dtype=float))
        return (stop - start).astype(np.float32), (running[stop] - running[start]).astype(np.float32)


def ticks(asset: Array, session: Array) -> Triggers:
    return Triggers(
        asset, session, session.astype(np.float32), np.zeros(len(asset), np.float32), 0 * asset, 0 * asset, CLOCK
    )


def at_samples(data: FoldData, rows: Rows) -> Triggers:
    """Return a tick at each sample's close."""
    return ticks(rows.asset.astype(int), np.searchsorted(data.daily.closes, rows.taken_at))


def _on_the_clock(tokens: Tokens, closes: Array) -> tuple[Array, Array]:
    """Return the first session that sees each event, and its time."""
    known_at, marks = tokens.known_at.view(np.int64), closes.view(np.int64)
    before_the_first = np.minimum((tokens.known_at - closes[0]) / DAY, 0) * 5 / 7
    time = np.interp(known_at, marks, np.arange(len(marks))) + before_the_first
    return np.searchsorted(marks, known_at, "right"), time.astype(np.float32)
