"""The conditions that the patterns arm can state: each as a test of what came before a trigger, and in words."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from event_panel.arms.impulse.tracks import CLOCK, Tracks, Triggers
from event_panel.core.series import Array

ROUND_SESSIONS = np.array([2, 3, 5, 10, 15, 20, 30, 40, 60, 90, 120, 180, 250, 500])
COUNTED = 3  # an event's age is known this many events back


class Before:
    """What some triggers saw. An event that has not happened is older than any other, and has the median value."""

    def __init__(self, tracks: Tracks, at: Triggers) -> None:
        self.at = at
        self._last = cache(lambda code: [each.T.copy() for each in tracks.last(code, at, COUNTED)])
        self.count = cache(lambda code, sessions: tracks.within(code, at, sessions)[0])

    def age(self, code: int, back: int = 1) -> Array:
        return self._last(code)[0][back - 1]

    def value(self, code: int, back: int = 1) -> Array:
        return self._last(code)[1][back - 1]


class Operator(NamedTuple):
    words: str  # {a} and {b} stand for event types, {n} for a number, and the other fields for words that negate it
    holds: Callable[[Before, int, int, int], Array]


OPERATORS = {
    "own_high": Operator("its value was {not_}above the median", lambda past, a, b, n: past.at.value > 0),
    "own_above": Operator(
        "its value stood {no}higher among its kind than that of the last {a}",
        lambda past, a, b, n: past.at.value > past.value(a),
    ),
    "recent": Operator("{a} {came} in the last {n} sessions", lambda past, a, b, n: past.age(a) < n),
    "twice": Operator("{a} {came} at least twice in the last {n} sessions", lambda past, a, b, n: past.age(a, 2) < n),
    "thrice": Operator(
        "{a} {came} at least three times in the last {n} sessions", lambda past, a, b, n: past.age(a, 3) < n
    ),
    "quicker": Operator(
        "the wait for the last {a} was {no}shorter than the wait before",
        lambda past, a, b, n: 2 * past.age(a, 2) - past.age(a) < past.age(a, 3),
    ),
    "high": Operator("the last value of {a} was {not_}above the median", lambda past, a, b, n: past.value(a) > 0),
    "rose": Operator(
        "the last value of {a} was {not_}above the one before", lambda past, a, b, n: past.value(a) > past.value(a, 2)
    ),
    "high_streak": Operator(
        "the last {n} values of {a} were {not_}all above the median",
        lambda past, a, b, n: np.all([past.value(a, back + 1) > 0 for back in range(n)], axis=0),
    ),
    "low_streak": Operator(
        "the last {n} values of {a} were {not_}all below the median",
        lambda past, a, b, n: np.all([past.value(a, back + 1) < 0 for back in range(n)], axis=0),
    ),
    "after": Operator("{a} {came} after {b}", lambda past, a, b, n: past.age(a) < past.age(b)),
    "close": Operator(
        "the last {a} and the last {b} were {not_}within {n} sessions of each other",
        lambda past, a, b, n: np.abs(past.age(a) - past.age(b)) < n,
    ),
    "oftener": Operator(
        "{a} {came} more often than {b} in the last {n} sessions",
        lambda past, a, b, n: past.count(a, n) > past.count(b, n),
    ),
}


class Condition(NamedTuple):
    operator: str
    a: int = CLOCK  # where the operator names no type
    b: int = CLOCK
    n: int = 0
    is_negated: bool = False

    @property
    def types(self) -> set[int]:
        return {self.a, self.b} - {CLOCK}

    def holds(self, past: Before) -> Array:
        return OPERATORS[self.operator].holds(past, self.a, self.b, self.n) ^ self.is_negated

    def negated(self) -> "Condition":
        return self._replace(is_negated=not self.is_negated)

    def words(self, names: Sequence[str]) -> str:
        came, no, not_ = ("did not come", "no ", "not ") if self.is_negated else ("came", "", "")
        return OPERATORS[self.operator].words.format(
            a=names[self.a], b=names[self.b], n=self.n, came=came, no=no, not_=not_
        )


def of_one_type(tracks: Tracks) -> Iterator[Condition]:
    """Lookbacks are round numbers near a type's usual wait."""
    yield Condition("own_high")
    for a, wait in enumerate(tracks.waits):
        yield from (Condition(operator, a) for operator in ("own_above", "quicker", "high", "rose"))
        yield from (Condition(operator, a, n=n) for operator in ("high_streak", "low_streak") for n in (2, 3))
        for operator, waits in {"recent": (0.15, 0.35, 0.7, 1.4), "twice": (0.8, 1.7), "thrice": (2.7,)}.items():
            yield from (Condition(operator, a, n=n) for n in _round_sessions(wait, waits))


def of_two_types(tracks: Tracks, codes: Sequence[int]) -> Iterator[Condition]:
    for a, b in combinations(sorted(codes), 2):
        wait = (tracks.waits[a] + tracks.waits[b]) / 2
        yield Condition("after", a, b)
        yield from (Condition("close", a, b, n) for n in _round_sessions(wait, (0.25, 0.7)))
        yield from (Condition("oftener", a, b, n) for n in _round_sessions(wait, (1, 3)))


def _round_sessions(wait: float, multiples: Sequence[float]) -> list[int]:
    nearest = np.abs(np.log(ROUND_SESSIONS / (wait * np.array(multiples)[:, None]))).argmin(axis=1)
    return list(np.unique(ROUND_SESSIONS[nearest]).tolist())
