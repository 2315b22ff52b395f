"""The simplest effects of order: that the last two events came one way round, and not the other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from event_panel.arms.histories import ValueScale, days_since, event_numbers, fading
from event_panel.arms.log_odds import LogOdds
from event_panel.arms.terms import Candidates, Term, pick_terms
from event_panel.dataset.folds import PARTS
from event_panel.dataset.samples import FoldData, Rows

FADE_DAYS = 20


@dataclass(frozen=True)
class OrderTerms:
    pairs: list[int]  # the pairs of types that training saw, each as first * types + second, with first < second
    terms: list[Term]

    @classmethod
    def fit(cls, data: FoldData, scale: ValueScale, start: LogOdds) -> Self:
        pair, sign = _last_two(data, scale, data.train)
        pairs = np.unique(pair[sign != 0]).tolist()
        train, validation = (_candidates(data, scale, rows, pairs) for rows in (data.train, data.validation))
        return cls(pairs, pick_terms(data, start, train, validation))

    def add_to(self, start: LogOdds, data: FoldData, scale: ValueScale) -> LogOdds:
        if not self.terms:
            return start
        return {
            part: start[part] + _candidates(data, scale, data.part(part), self.pairs).added(self.terms)
            for part in PARTS
        }


def _last_two(data: FoldData, scale: ValueScale, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each row's pair of types, and which way round they came: +1, -1, or 0 where they have no order.

    Events of one instant are sorted by name, which is no order.
    """
    unknown = len(scale.names)
    code = np.append(unknown, scale.codes(data.events))
    known_at = np.append(0, data.events.known_at.view(np.int64))
    last, before = (event_numbers(data.starts[rows.asset], rows.own_seen - back) for back in (0, 1))
    low, high = np.minimum(code[before], code[last]), np.maximum(code[before], code[last])
    has_order = (high < unknown) & (known_at[before] < known_at[last])
    return low * unknown + high, np.sign(code[last] - code[before]) * has_order


def _candidates(data: FoldData, scale: ValueScale, rows: Rows, pairs: list[int]) -> Candidates:
    """Two columns for each pair: one that lasts until the next event, and one that fades."""
    from scipy import sparse

    pair, sign = _last_two(data, scale, rows)
    age = days_since(data.events, event_numbers(data.starts[rows.asset], rows.own_seen), rows.taken_at)
    held = np.flatnonzero((sign != 0) & np.isin(pair, pairs))
    places = held, np.searchsorted(pairs, pair[held])
    halves = [
        sparse.csr_array((values[held].astype(np.float32), places), (len(rows), len(pairs)))
        for values in (sign, sign * fading(age, FADE_DAYS))
    ]
    dates, day = np.unique(rows.date, return_inverse=True)
    return Candidates(sparse.hstack(halves, "csr"), np.ones((len(dates), 1)), day)
