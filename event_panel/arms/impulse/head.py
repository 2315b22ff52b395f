"""From expected returns to the probabilities of the classes, and the two parts of a forecast that need no network."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from event_panel.arms.histories import within_date
from event_panel.arms.impulse.screen import log_bayes_factor
from event_panel.arms.impulse.states import MacroStates, State
from event_panel.arms.impulse.tracks import Tracks, Triggers, at_samples
from event_panel.arms.log_odds import LogOdds, Question, to_log_odds, to_probabilities
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData, Rows

# A shift of one standard deviation moves a logistic's log-odds by about 1.7.
SLOPES = np.linspace(0.1, 3.2, 32)
PRICE_OF_A_SLOPE = 0.5  # in nats over all of validation, with overlapping labels counted once
AGE_STEPS = np.array([2, 5, *range(10, 80, 5), 100, 130])  # in sessions
SIZE_PRIOR = 0.3  # the standard deviation of a step's log-odds of a move
MOST_SIZE_CURVES = 6
DECISIVE = 8  # a log Bayes factor in training that a few years of the market's returns in validation cannot overturn


class SizeCurve(NamedTuple):
    """What the time since a type's last event adds to the log-odds of a move, as when a report falls due."""

    code: int
    log_odds: list[float]  # for each step of age

    def added(self, tracks: Tracks, samples: Triggers) -> Array:
        return np.array(self.log_odds)[_age_steps(tracks, self.code, samples)]


class MarketEffect(NamedTuple):
    """A macro state that moves all assets alike."""

    state: State
    slope: float

    def shift(self, macro: Tracks, samples: Triggers) -> Array:
        return self.slope * self.state.series(macro)[samples.session]


def shifted(log_odds: Array, shift: Array) -> Array:
    """Return the log-odds once the return's distribution has moved up, as in an ordered logit."""
    if not shift.any():
        return log_odds
    down, _, up = to_probabilities(log_odds).T
    factor = np.exp(shift.clip(-5, 5))
    down, up = down / (down + (1 - down) * factor), up * factor / (1 - up + up * factor)
    return to_log_odds(np.column_stack([down, np.maximum(1 - down - up, 1e-12), up]))


def best_slope(
    data: FoldData, part: Part, log_odds: Array, shift: Array, more: Array, slopes: Iterable[float]
) -> float:
    """Return the slope of a further shift that gives the least loss on a part, or 0 unless it gains enough."""
    return _best(data, part, {slope: shifted(log_odds, shift + slope * more) for slope in (0, *slopes)})


def loss(rows: Rows, log_odds: Array) -> float:
    """Return the log loss, summed over the rows."""
    return float(-np.log(to_probabilities(log_odds)[np.arange(len(rows)), rows.target]).sum())


def _best(data: FoldData, part: Part, forecasts: dict[float, Array]) -> float:
    rows = data.part(part)
    losses = {choice: loss(rows, each) for choice, each in forecasts.items()}
    best = min(losses, key=losses.__getitem__)
    return float(best) if (losses[0] - losses[best]) / overlap(data, rows) > PRICE_OF_A_SLOPE else 0.0


def overlap(data: FoldData, rows: Rows) -> float:
    """Return how many of an asset's samples share each day of a label, on average."""
    samples = at_samples(data, rows)
    keys = samples.asset * (len(data.daily.closes) + data.horizon) + samples.session
    return float(np.mean(np.searchsorted(keys, keys + data.horizon) - np.arange(len(keys))))


def size_curves(data: FoldData, tracks: Tracks, start: LogOdds) -> list[SizeCurve]:
    """Fit the curves that training supports and validation confirms."""
    train, validation = start["train"], start["validation"]
    samples, later = at_samples(data, data.train), at_samples(data, data.validation)
    shared = overlap(data, data.train)
    question = Question(train[:, 0], data.train.target != 1, np.ones(len(train), bool))

    def slopes(added: Array | float) -> tuple[Array, Array]:
        residual, weight = question.slopes(added)
        return within_date(residual[:, None], data.train)[:, 0] / shared, weight / shared

    def fitted(code: int, residual: Array, weight: Array) -> tuple[float, SizeCurve]:
        step = _age_steps(tracks, code, samples)
        score, information = (np.bincount(step, each, len(AGE_STEPS) + 1) for each in (residual, weight))
        score -= information * score.sum() / information.sum()
        evidence = log_bayes_factor((score**2 / (information + 1)).sum(), (information > 1).sum())
        return float(evidence), SizeCurve(code, (score / (information + SIZE_PRIOR**-2)).tolist())

    first, added, curves = slopes(0.0), np.zeros(len(train)), []
    for code in sorted(range(len(tracks.names)), key=lambda code: -fitted(code, *first)[0])[:MOST_SIZE_CURVES]:
        evidence, curve = fitted(code, *slopes(added))
        if evidence < math.log(4 * len(tracks.names)):
            break
        move = np.column_stack([curve.added(tracks, later), np.zeros(len(validation))])
        if share := _best(data, "validation", {share: validation + share * move for share in (0, 0.5, 1)}):
            curves.append(SizeCurve(code, [share * each for each in curve.log_odds]))
            added, validation = added + curves[-1].added(tracks, samples), validation + share * move
    return curves


def market_effect(data: FoldData, macro: Tracks, states: MacroStates, start: LogOdds) -> MarketEffect | None:
    """Return the state that best foretells the market's daily return, if it beats chance, the clocks and validation."""
    returns = data.daily.market[1 : data.daily.validation_start]
    days = np.flatnonzero(~np.isnan(returns))
    series, returns = states.series[:, days], returns[days] - returns[days].mean() if len(days) else returns[days]
    squares = (series**2).sum(axis=1) + 1e-9
    price = np.where(np.arange(len(series)) < len(states.states), math.log(len(states.states)), 0)
    evidence = log_bayes_factor((series @ returns) ** 2 / squares, 1) - price
    if (best := int(evidence.argmax())) >= len(states.states) or evidence[best] < 0:
        return None
    effect = MarketEffect(states.states[best], float(series[best] @ returns / squares[best]) * math.sqrt(data.horizon))
    part: Part = "train" if evidence[best] > DECISIVE else "validation"
    shift = effect.shift(macro, at_samples(data, data.part(part)))
    slope = best_slope(data, part, start[part], 0 * shift, shift, SLOPES[:20:2] if part == "train" else (0.4, 0.8))
    return effect._replace(slope=slope * effect.slope) if slope else None


def _age_steps(tracks: Tracks, code: int, samples: Triggers) -> Array:
    return np.searchsorted(AGE_STEPS, tracks.last(code, samples, 1)[0][:, 0])
