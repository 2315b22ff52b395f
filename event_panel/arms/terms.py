"""A few terms, picked from many candidates by their evidence in training.

A term is a column, which is something about the sample's own events, times a regime, which is something about the date.
Gradient descent spreads a small effect over every weight, and loses it in their noise. Picking finds it with far less
data, so each network first takes its simplest effects this way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from event_panel.arms.histories import blocks
from event_panel.arms.log_odds import LogOdds, Question
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData

MOST_TERMS = 8
COLUMNS_AT_ONCE = 4096
# The variance of the log-odds that all assets share on one date. It is allowed for, so that it is not taken for noise.
COMMON_VARIANCE = 1.0

Columns = Any  # (rows, columns): a dense or a sparse array


@dataclass(frozen=True)
class Candidates:
    """The candidates on the rows of one part."""

    columns: Columns
    regimes: Array  # (dates, regimes)
    day: Array  # each row's place among the dates

    def values(self, column: int, regime: int) -> Array:
        return (self.columns @ (np.arange(self.columns.shape[1]) == column).astype(np.float32)) * self.regimes[
            self.day, regime
        ]

    def pieces(self) -> Iterator["Candidates"]:
        """A few thousand columns at a time. Hundreds of event types have far more pairs than that."""
        for first in range(0, self.columns.shape[1], COLUMNS_AT_ONCE):
            yield replace(self, columns=self.columns[:, first : first + COLUMNS_AT_ONCE])

    def added(self, terms: list["Term"]) -> Array:
        """The (rows, 2) log-odds that some terms add."""
        added = np.zeros((len(self.day), 2))
        for question, column, regime, coefficient in terms:
            added[:, question] += coefficient * self.values(column, regime)
        return added


Term = tuple[int, int, int, float]  # question, column, regime, coefficient


def pick_terms(data: FoldData, start: LogOdds, train: Candidates, validation: Candidates) -> list[Term]:
    """The terms that training supports, each question's scaled by the step that validation likes best."""
    block = np.zeros(len(train.regimes), int)
    block[train.day] = blocks(data, data.train)
    questions = (Question.both(data, start, part) for part in ("train", "validation"))
    terms = []
    for at, (taught, judge) in enumerate(zip(*questions, strict=True)):
        found = [(at, *each) for each in _greedy(train, taught, block)]
        if step := judge.best_step(validation.added(found)[:, at]):
            terms += [(at, column, regime, step * coefficient) for _, column, regime, coefficient in found]
    return terms


def _greedy(candidates: Candidates, question: Question, block: Array) -> list[tuple[int, int, float]]:
    """Take the candidate with the most evidence, while that is more than chance gives the best of so many.

    Each coefficient is shrunk by the share of its evidence that chance could explain.
    """
    found: list[tuple[int, int, float]] = []
    added = np.zeros(len(candidates.day))
    while len(found) < MOST_TERMS and candidates.columns.shape[1] * candidates.regimes.shape[1]:
        slopes = question.slopes(added)
        estimate, evidence = np.concatenate([_estimates(some, *slopes, block) for some in candidates.pieces()], axis=1)
        column, regime = map(int, np.unravel_index(evidence.argmax(), evidence.shape))
        by_chance = 2 * math.log(2 + np.count_nonzero(evidence))
        if evidence[column, regime] <= by_chance:
            break
        found.append((column, regime, float(estimate[column, regime] * (1 - by_chance / evidence[column, regime]))))
        added += found[-1][2] * candidates.values(column, regime)
    return found


def _estimates(candidates: Candidates, residual: Array, weight: Array, block: Array) -> tuple[Array, Array]:
    """Each candidate's coefficient if it were fitted alone, and its squared t statistic. Both are (columns, regimes).

    Labels overlap and assets move together, so the variance is measured between blocks of time.
    """
    from scipy import sparse

    columns, regimes, day = candidates.columns, candidates.regimes, candidates.day

    def by_date(factor: Array, values: Columns) -> Array:
        summing = sparse.csc_array((factor.astype(np.float32), day, np.arange(len(day) + 1)), (len(regimes), len(day)))
        sums = summing @ values
        return (sums.toarray() if sparse.issparse(sums) else sums).astype(float)

    common = 1 / (np.bincount(day, weight) + 1 / COMMON_VARIANCE)[:, None]
    exposure = by_date(weight, columns)
    score = by_date(residual, columns) - common * exposure * np.bincount(day, residual)[:, None]
    information = by_date(weight, columns * columns) - common * exposure**2
    total_score, total_information = score.T @ regimes, information.T @ regimes**2
    estimate = total_score / (total_information + 1)
    explained = estimate * total_score

    starts = np.flatnonzero(np.diff(block, prepend=-1))
    block_score, block_information = np.add.reduceat(score, starts), np.add.reduceat(information, starts)
    total = (block_score**2).sum(axis=0)[:, None] / (block_information.mean(axis=0)[:, None] + 1e-9)
    inflation = np.maximum(total - explained, total / 4) / max(len(starts) - 1, 1)
    return estimate, explained / np.maximum(inflation, 1)
