"""The simplest effects of macro events: a regime that turns an event's effect, and one that moves all assets alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from event_panel.arms.histories import ValueScale, days_since, event_numbers, fading, last_by, numbers_by_type
from event_panel.arms.log_odds import LogOdds
from event_panel.arms.terms import Candidates, Term, pick_terms
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData, Rows

EVENT_FADE_DAYS = (4, 15, 60)
MACRO_FADE_DAYS = (15, 180)
MOST_PAIRED = 24  # macro types, the commonest first
FEWEST_TURNS = 2  # of a regime in training. One that turned only once tells an era, and nothing more


@dataclass(frozen=True)
class RegimeTerms:
    """Columns and regimes are centred on training, so that no term holds an effect that is the same in every regime."""

    pairs: list[tuple[int, int]]  # of macro types
    column_means: list[float]
    regime_means: list[float]
    crossed: list[Term]  # an asset's events times a regime
    market_wide: list[Term]  # a regime alone

    @classmethod
    def fit(cls, data: FoldData, own: ValueScale, macro: ValueScale, start: LogOdds) -> tuple[Self, LogOdds]:
        """The terms, and the log-odds with them. The two kinds are picked apart: the second is far noisier."""
        pairs = _turning_pairs(data, macro)
        raw = {part: _candidates(data, own, macro, pairs, data.part(part)) for part in PARTS}
        train = raw["train"]
        means = train.columns.mean(axis=0, dtype=float).tolist(), train.regimes[train.day].mean(axis=0).tolist()
        crossed, market_wide = cls(pairs, *means, [], [])._centred(raw)
        terms = [pick_terms(data, start, each["train"], each["validation"]) for each in (crossed, market_wide)]
        fitted = cls(pairs, *means, *terms)
        return fitted, fitted._added(start, crossed, market_wide)

    def add_to(self, start: LogOdds, data: FoldData, own: ValueScale, macro: ValueScale) -> LogOdds:
        raw = {part: _candidates(data, own, macro, self.pairs, data.part(part)) for part in PARTS}
        return self._added(start, *self._centred(raw))

    def _centred(self, raw: dict[Part, Candidates]) -> tuple[dict[Part, Candidates], dict[Part, Candidates]]:
        crossed, market_wide = {}, {}
        for part, each in raw.items():
            regimes = each.regimes - self.regime_means
            crossed[part] = Candidates(each.columns - np.array(self.column_means, np.float32), regimes, each.day)
            market_wide[part] = Candidates(np.ones((len(each.day), 1), np.float32), regimes, each.day)
        return crossed, market_wide

    def _added(self, start: LogOdds, crossed: dict[Part, Candidates], market_wide: dict[Part, Candidates]) -> LogOdds:
        return {
            part: start[part] + crossed[part].added(self.crossed) + market_wide[part].added(self.market_wide)
            for part in PARTS
        }


def _turning_pairs(data: FoldData, macro: ValueScale) -> list[tuple[int, int]]:
    """The pairs of macro types that took turns in training."""
    code = macro.codes(data.macro)[data.macro.in_training]
    commonest = np.argsort(-np.bincount(code, minlength=len(macro.names)), kind="stable")[:MOST_PAIRED]
    pairs = combinations(sorted(commonest.tolist()), 2)
    return [pair for pair in pairs if np.count_nonzero(np.diff(code[np.isin(code, pair)])) >= FEWEST_TURNS]


def _candidates(
    data: FoldData, own: ValueScale, macro: ValueScale, pairs: list[tuple[int, int]], rows: Rows
) -> Candidates:
    _, first, day = np.unique(rows.date, return_index=True, return_inverse=True)
    columns = list(_columns(data, own, rows))
    regimes = list(_regimes(data, macro, pairs, rows.macro_seen[first], rows.taken_at[first]))
    return Candidates(
        np.ascontiguousarray(np.array(columns, np.float32).reshape(len(columns), len(rows)).T),
        np.array(regimes, float).reshape(len(regimes), len(first)).T,
        day,
    )


def _columns(data: FoldData, scale: ValueScale, rows: Rows) -> Iterator[Array]:
    """For each of the asset's types: whether it is the latest event, how recent it is, and its recent value."""
    events, start = data.events, data.starts[rows.asset]
    code, values = scale.codes(events), np.append(0, np.nan_to_num(scale.values(events)))
    for numbers, spread in zip(numbers_by_type(code, len(scale.names)), scale.spread, strict=True):
        last = event_numbers(start, last_by(numbers, start + rows.own_seen) - start)
        age = days_since(events, last, rows.taken_at).astype(np.float32)
        yield (last > 0) & (last == start + rows.own_seen)
        yield from (fading(age, days) for days in EVENT_FADE_DAYS)
        if spread > 0:
            yield values[last] * fading(age, EVENT_FADE_DAYS[1])


def _regimes(
    data: FoldData, scale: ValueScale, pairs: list[tuple[int, int]], visible: Array, taken_at: Array
) -> Iterator[Array]:
    """For each pair of macro types, which came last. For each type, how recent it is, and its last value."""
    code, values = scale.codes(data.macro), np.append(0, np.nan_to_num(scale.values(data.macro)))
    last = [last_by(numbers, visible) for numbers in numbers_by_type(code, len(scale.names))]
    yield from (np.sign(last[first] - last[second]) for first, second in pairs)
    for number, spread in zip(last, scale.spread, strict=True):
        age = days_since(data.macro, number, taken_at)
        yield from (fading(age, days) for days in MACRO_FADE_DAYS)
        if spread > 0:
            yield values[number]
