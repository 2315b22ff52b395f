"""Effects drawn as random programs over an asset's history of invented events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from event_panel.core.series import Array

SESSIONS_A_YEAR, QUARTER = 252, 63
NEVER = 1e4  # the age of an event that has not happened
CURVES = (
    *(np.ones(length) for length in (5, 10, 20, 20, 40)),
    np.exp(-np.arange(30) / 6),
    np.sin(np.linspace(0, np.pi, 32)[1:-1]),
)
STEADY_SESSIONS = 30  # an effect without a trigger adds its size over this many
A, B, C, D, E = range(5)  # the types that a program may read. A and E are its triggers


class Track(NamedTuple):
    """One asset's events of one type."""

    day: Array  # rising
    value: Array  # NaN for none


@dataclass(frozen=True)
class Past:
    """What came before each of some days."""

    tracks: Sequence[Track]
    day: Array

    def age(self, code: int, back: int = 1) -> Array:
        return self.day - self._last(code, self.tracks[code].day, back, -NEVER * back)

    def value(self, code: int, back: int = 1) -> Array:
        return self._last(code, self.tracks[code].value, back, 0)

    def count(self, code: int, sessions: int) -> Array:
        return np.diff(np.searchsorted(self.tracks[code].day, [self.day - sessions, self.day]), axis=0)[0]

    def total(self, code: int, sessions: int) -> Array:
        running = np.append(0, np.cumsum(self.tracks[code].value))
        return np.diff(running[np.searchsorted(self.tracks[code].day, [self.day - sessions, self.day])], axis=0)[0]

    def own_value(self, code: int) -> Array:
        """Return the value of that day's own event."""
        return Past(self.tracks, self.day + 1).value(code)

    def _last(self, code: int, column: Array, back: int, default: float) -> Array:
        return np.append(default, column)[(np.searchsorted(self.tracks[code].day, self.day) + 1 - back).clip(min=0)]


# A score of the past and a lookback in sessions. The drift is up where it lies above its median, and down elsewhere.
Score = Callable[[Past, int], Array]
ORDERED: dict[str, Score] = {
    "order": lambda past, _: past.age(B) < past.age(C),
    "absence": lambda past, _: past.age(B),
    "motif": lambda past, _: (past.age(B) < past.age(C)) & (past.age(C) < past.age(D)),
    "count": lambda past, lookback: past.count(B, 2 * lookback) - past.count(C, 2 * lookback),
    "gap": lambda past, _: np.abs(past.age(B) - past.age(C)),
    "rhythm": lambda past, _: past.age(B, 3) - 2 * past.age(B, 2) + past.age(B),
    "rise": lambda past, _: past.value(B) - past.value(B, 2),
    "streak": lambda past, _: np.min([past.value(B, back) for back in (1, 2, 3)], axis=0),
    "order_and_value": lambda past, _: (past.age(B) < past.age(C)) ^ (past.value(D) > 0),
}
UNORDERED: dict[str, Score] = {
    "presence": lambda past, lookback: past.count(B, lookback),
    "balance": lambda past, lookback: past.count(B, lookback) - past.count(C, lookback),
    "both": lambda past, lookback: (past.count(B, lookback) > 0) & (past.count(C, lookback) > 0),
    "one_of_two": lambda past, lookback: (past.count(B, lookback) > 0) ^ (past.count(C, lookback) > 0),
    "total": lambda past, lookback: past.total(B, lookback),
}
WITHOUT_TRIGGER = ("order", "motif", "rise")  # of ORDERED. The others' counts or ages alone would tell them


@dataclass(frozen=True)
class Step:
    """After each trigger comes a drift along the curve, whose sign the score sets. With no trigger it comes daily."""

    trigger: int | None
    score: Score
    lookback: int
    curve: Array


@dataclass(frozen=True)
class Program:
    name: str
    steps: Sequence[Step]
    rates: Sequence[float]  # of each type, in events an asset a year
    quarterly: Sequence[int] = ()  # the types that come once a quarter
    clustered: Sequence[int] = ()  # and those that come in bursts

    def tracks(self, random: Generator, days: int, fires: Array | None = None) -> list[Track]:
        """Draw one asset's events. `fires` marks the days of the first type, in the place of random ones."""
        tracks = []
        for code, rate in enumerate(self.rates):
            chance = np.full(days, rate / SESSIONS_A_YEAR)
            if code in self.clustered:
                chance *= 5 * np.repeat(random.random(days // 30 + 1) < 0.2, 30)[:days]
            day = np.flatnonzero(fires if code == A and fires is not None else random.random(days) < chance)
            if code in self.quarterly:
                day = np.arange(random.integers(QUARTER), days, QUARTER)
            tracks.append(Track(day, random.standard_normal(len(day)).round(3)))
        return tracks

    def impulses(self, tracks: Sequence[Track], days: int) -> list[tuple[Array, Array]]:
        """Return each step's impulse on each day, with a mean of 0 and a mean square of 1, and its curve."""
        found = []
        for step, (median, share) in zip(self.steps, self._splits, strict=True):
            impulse, past = np.zeros(days), _past(step, tracks, days)
            impulse[past.day] = ((step.score(past, step.lookback) > median) - share) / np.sqrt(share * (1 - share))
            found.append(
                (impulse, np.ones(1) / STEADY_SESSIONS if step.trigger is None else step.curve / step.curve.sum())
            )
        return found

    @cached_property
    def _splits(self) -> list[tuple[float, float]]:
        """For each step, the value that splits its scores most evenly, and the share above it, in a long history."""
        days, splits = 1000 * SESSIONS_A_YEAR, []
        tracks = self.tracks(np.random.default_rng(0), days)
        for step in self.steps:
            scores, counts = np.unique(step.score(_past(step, tracks, days), step.lookback), return_counts=True)
            above = 1 - np.cumsum(counts) / counts.sum()
            best = np.abs(above - 0.5).argmin()
            splits.append((float(scores[best]), float(above[best].clip(0.01, 0.99))))
        return splits


def draw_program(
    random: Generator, rate: float, types: int, is_ordered: bool = True, has_trigger: bool = False
) -> Program:
    """Draw a program with none, one or two triggers. The types after the first five are distractors."""
    triggers = int(random.choice([0, 1, 2], p=[0.15, 0.65, 0.2])) if is_ordered else 0
    triggers, scores = 1 if has_trigger else triggers, ORDERED if is_ordered else UNORDERED
    names = random.choice(WITHOUT_TRIGGER if is_ordered and not triggers else list(scores), max(triggers, 1))
    steps = [
        Step(
            trigger,
            scores[name],
            round(random.uniform(0.4, 1.4) * SESSIONS_A_YEAR / rate),
            CURVES[random.integers(len(CURVES))],
        )
        for trigger, name in zip((A, E) if triggers else (None,), names, strict=False)
    ]
    rates = rate * np.concatenate([[1], random.uniform(0.7, 1.6, 3), [1], random.uniform(0.3, 2.4, types - 5)])
    name = " and ".join(names) + " without a trigger" * (not triggers)
    return Program(name, steps, rates.tolist(), [B] * ("streak" in names), range(5, types, 2))


def _past(step: Step, tracks: Sequence[Track], days: int) -> Past:
    return Past(tracks, np.arange(days) if step.trigger is None else tracks[step.trigger].day)
