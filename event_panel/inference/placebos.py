"""Placebo calendars: as busy and as persistent as the real one, but unrelated to the returns."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from event_panel.core.text import matching
from event_panel.dataset.sequences import Events, combine, ordered_events

BATCH = 2  # calendars that are fitted at a time
MEMORY, DEPTH, MIN_SHARED = 12, 3, 5


def placebo_calendars(real: Events, patterns: Sequence[str], last_day: np.datetime64, numbers: range) -> list[Events]:
    """For each number, the real calendar with a placebo in the place of the events that fit the patterns."""
    fits = np.isin(real.event, list(matching(patterns, real.names)))
    return [combine(real.take(~fits), placebo_calendar(real.take(fits), last_day, number)) for number in numbers]


def placebo_calendar(real: Events, last_day: np.datetime64, number: int) -> Events:
    """Generate a calendar from a Markov chain fitted to the real one, through `last_day`.

    Events at one instant are one announcement. At each step the chain picks a real announcement that was
    made in the present state, and copies what came next, with its wait and values. Every announcement is
    equally likely in the long run, which keeps each event's rate. Later announcements are not used.
    """
    real = real.through(last_day.astype("M8[D]") + np.timedelta64(1, "D"))
    if not len(real):
        return real
    instants, starts = np.unique(real.known_at, return_index=True)
    members = [np.arange(*span) for span in pairwise([*starts, len(real)])]
    alike = _alike([tuple(real.code[rows]) for rows in members])
    days = instants.astype("datetime64[D]").astype(int)
    end = int(last_day.astype("M8[D]").astype(int))
    # The quiet time after the last announcement is the wait before the first.
    waits = np.diff(days, prepend=days[0] - max(1, end - days[-1]))

    random = np.random.default_rng(number)
    at = int(random.choice(len(days), p=waits / waits.sum()))
    day = days[0] + int(random.integers(waits[at]))
    rows, moved_by = [], []
    while day <= end:
        rows += members[at].tolist()
        moved_by += [day - days[at]] * len(members[at])
        at = (alike[at][random.integers(len(alike[at]))] + 1) % len(days)
        day += waits[at]
    copied = real.take(np.array(rows, np.intp))
    known_at = copied.known_at + np.array(moved_by, "timedelta64[D]")
    return ordered_events(copied.names, copied.code, known_at, copied.value, copied.is_macro)


def _alike(kinds: list[tuple[int, ...]]) -> list[list[int]]:
    """For each announcement, those made in the same state.

    The state is the latest few distinct kinds, so a cycle of hikes outlasts the meetings between them.
    A state too rare to offer a choice is shortened.
    """
    recent = [
        tuple(dict.fromkeys(reversed(kinds[max(0, stop - MEMORY) : stop])))[:DEPTH] for stop in range(1, len(kinds) + 1)
    ]
    shortenings = [[state[:depth] for depth in range(len(state), 0, -1)] for state in recent]
    shared = Counter(state for each in shortenings for state in each)
    states = [next((state for state in each if shared[state] >= MIN_SHARED), ()) for each in shortenings]
    groups = defaultdict(list)
    for at, state in enumerate(states):
        groups[state].append(at)
    return [groups[state] for state in states]


def placebos_needed(alpha: float) -> int:
    """The fewest placebos with which the real calendar's p-value can reach alpha."""
    return math.ceil(1 / alpha - 1e-9) - 1


@dataclass(frozen=True)
class Ranking:
    """The real calendar's gain among those of the placebos that were run."""

    real: float
    gains: tuple[float, ...] = ()

    @property
    def beaten_by(self) -> int:
        return sum(gain >= self.real for gain in self.gains)

    @property
    def p_value(self) -> float:
        return (1 + self.beaten_by) / (1 + len(self.gains)) if self.gains else math.nan

    def next_batch(self, count: int, alpha: float) -> range:
        """The numbers of the next placebos to run, of `count` in all. Empty once the real calendar cannot win."""
        run = len(self.gains)
        is_lost = run > 0 and (1 + self.beaten_by) / (1 + count) > alpha
        return range(run, run if is_lost else min(run + BATCH, count))
