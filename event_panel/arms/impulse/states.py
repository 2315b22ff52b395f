"""Macro states, which may turn an effect round, and the clocks that a state must beat."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from event_panel.arms.impulse.tracks import Tracks, ticks
from event_panel.core.series import Array
from event_panel.dataset.daily import DailyReturns

MOST_PAIRED = 24  # macro types, the commonest first
MOST_STATES = 64
FADES = (15, 120)  # in sessions
FEWEST_TURNS = 2  # in training. A state that turned once tells an era, and nothing more
ALIKE = 0.95  # the correlation at which a state adds nothing to an earlier one
CLOCK_STEPS = 24


class State(NamedTuple):
    """Which of two macro types came last, how recent one is, or its last value. It is standardised on training."""

    kind: str  # `later`, `recent` or `value`
    types: tuple[int, ...]
    fade: float = 0
    centre: float = 0
    spread: float = 1

    def raised(self, offset: float) -> "State":
        """Return it with `offset` added, and scaled again to a mean square of 1."""
        return self._replace(centre=self.centre - offset * self.spread, spread=self.spread * math.hypot(1, offset))

    def series(self, macro: Tracks) -> Array:
        """Return its value at each session's close."""
        sessions = np.arange(macro.sessions)
        (age, value), *other = (macro.last(code, ticks(0 * sessions, sessions), 1) for code in self.types)
        if self.kind == "later":
            raw = np.sign(other[0][0] - age)
        else:
            raw = value if self.kind == "value" else np.exp(-(age / self.fade).clip(max=20))
        return np.asarray((raw[:, 0] - self.centre) / self.spread).clip(-3, 3).astype(np.float32)


class MacroStates(NamedTuple):
    states: list[State]
    series: Array  # (states and then clocks, sessions)


def macro_states(macro: Tracks, daily: DailyReturns) -> MacroStates | None:
    """Return the states that an effect may depend on, if any turns in training."""
    training = np.flatnonzero(~np.isnan(daily.market[: daily.validation_start]))
    if not len(training) or not (found := _candidates(macro, training)):
        return None
    return MacroStates(list(found), np.vstack([*found.values(), _clocks(macro.sessions, training)]))


def _candidates(macro: Tracks, training: Array) -> dict[State, Array]:
    """Return the distinct states that turn in the sessions `training`, each with its series."""
    counts = [np.count_nonzero(each.session <= training.max()) for each in macro.by_type]
    codes = np.argsort(counts, kind="stable")[::-1][:MOST_PAIRED].tolist()
    states = [State("later", pair) for pair in combinations(sorted(codes), 2)]
    states += [State("value", (code,)) for code in codes] + [
        State("recent", (code,), fade) for code in codes for fade in FADES
    ]
    found: dict[State, Array] = {}
    for state in states:
        raw = state.series(macro)[training]
        if (spread := float(raw.std())) < 0.05 or np.count_nonzero(np.diff(raw > raw.mean())) < FEWEST_TURNS:
            continue
        state = state._replace(centre=float(raw.mean()), spread=spread)
        series = state.series(macro)
        if all(abs(np.corrcoef(series[training], each[training])[0, 1]) < ALIKE for each in found.values()):
            found[state] = series
    return dict(list(found.items())[:MOST_STATES])


def _clocks(sessions: int, training: Array) -> Array:
    """Return (clocks, sessions) standardised series that tell only the date: a trend, steps and ramps."""
    time = np.arange(sessions)
    starts = np.quantile(training, np.linspace(0, 1, CLOCK_STEPS + 1)[1:-1])[:, None]
    raw = np.vstack([time, time > starts, (time - starts).clip(min=0), (time - starts).clip(max=0)])
    scaled = (raw - raw[:, training].mean(axis=1, keepdims=True)) / (raw[:, training].std(axis=1, keepdims=True) + 1e-9)
    return np.asarray(scaled, np.float32)
