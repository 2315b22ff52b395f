"""Response curves: how a trigger's impulse is spread over the next sessions, and the least squares that fits it.

With impulses f, the squared error of the daily returns is f'Gf - 2f'b up to a constant. G has the overlap of each two
triggers' responses, and b each response's product with the returns. So overlapping responses are never counted twice.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from event_panel.arms.impulse.tracks import CLOCK, TICK, Tracks, Triggers, ticks
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData

# The curves that a screen tries, and the sessions at which a fitted curve may step.
TRIAL_CURVES = (np.ones(5), np.exp(-np.arange(30) / 8), np.ones(20), np.ones(50))
STEPS = (0, 2, 5, 10, 15, 20, 25, 30, 40, 50, 60, 80, 120)
PRICE_OF_A_STEP = 2.5  # the squared t statistic that makes a curve one step longer
# An effect of some basis points is large beside a calm asset's returns, and one that follows volatility is not. These
# are the powers of the calm by which a response may be scaled.
POWERS = (0.0, 0.5, 1.0)


class Response(NamedTuple):
    curve: list[float]  # from the session after the trigger
    power: float = 0.5


@dataclass(frozen=True)
class Targets:
    """The standardised daily returns of one part of a fold, each asset's laid after the last one's."""

    returns: Array  # 0 where there is none
    calm: Array  # the usual volatility over the day's. 0 where there is no return
    width: int  # of each asset's stretch, which ends in room for the longest curve

    @classmethod
    def of(cls, data: FoldData, part: Part, usual_volatility: float) -> Self:
        daily = data.daily
        is_validation = np.arange(daily.abnormal.shape[1]) >= daily.validation_start
        is_known = ~np.isnan(daily.abnormal) & (is_validation == (part == "validation"))
        returns, calm = (
            np.pad(np.where(is_known, each, 0), ((0, 0), (0, STEPS[-1] + 2)))
            for each in (daily.abnormal, calmness(daily.volatility, usual_volatility))
        )
        return cls(returns.ravel(), calm.ravel(), returns.shape[1])

    def triggers(self, tracks: Tracks, code: int, most: float = math.inf) -> Triggers:
        """Return a type's events, or the ticks, that a return follows. Beyond `most`, only some assets' are taken."""
        if code == CLOCK:
            days = np.flatnonzero(self.calm[1:])
            at = ticks(*np.divmod(days[days % self.width % TICK == 0], self.width))
        else:
            at = tracks.by_type[code]
            at = at.take(at.session < self.width - STEPS[-1] - 2)
            at = at.take((self.calm[at.asset * self.width + at.session + 1] > 0) & (at.time >= -1))
        if len(at.asset) > most:
            every = math.ceil(len(at.asset) / most)
            at = at.take(np.unique(at.asset, return_inverse=True)[1] % every == 0).take(slice(int(most)))
        return at

    def design(self, at: Triggers, response: Response, factor: Array | float = 1.0) -> Any:
        """Return the sparse (triggers, days) responses to impulses of the size `factor`."""
        from scipy import sparse

        length = len(response.curve)
        days = (at.asset * self.width + at.session + 1)[:, None] + np.arange(length)
        calm = self.calm[days]
        weights = np.where(calm > 0, calm**response.power, 0) * response.curve * np.reshape(factor, (-1, 1))
        starts = np.arange(len(days) + 1) * length
        return sparse.csr_array((weights.astype(np.float32).ravel(), days.ravel(), starts), (len(days), len(self.calm)))

    def less(self, at: Triggers, response: Response, impulses: Array, refit: bool = False) -> Self:
        """Return what some impulses leave of the returns. With `refit` they are first scaled to fit."""
        fitted = self.design(at, response).T @ impulses.astype(np.float32)
        slope = (fitted @ self.returns) / (fitted @ fitted + 1e-9) if refit else 1
        return replace(self, returns=self.returns - slope * fitted)

    def response_to(self, at: Triggers, impulses: Array) -> Response:
        """Fit the curve and the power with which the returns follow some impulses."""
        curve = [TICK**-0.5] * TICK if at.code == CLOCK else self._curve(at, impulses)
        return Response(curve, max(POWERS, key=lambda power: self.t_statistic(at, Response(curve, power), impulses)))

    def t_statistic(self, at: Triggers, response: Response, impulses: Array) -> float:
        fitted = self.design(at, response).T @ impulses
        return float(fitted @ self.returns / np.sqrt(fitted @ fitted + 1e-9))

    def _curve(self, at: Triggers, impulses: Array) -> list[float]:
        """A step function of unit length, as long as its steps pay their price. Each is shrunk by its noise."""
        from scipy import sparse

        steps = [Response([0.0] * start + [1.0] * (stop - start)) for start, stop in pairwise(STEPS)]
        fitted = sparse.vstack([sparse.csr_array(impulses[None]) @ self.design(at, step) for step in steps])
        overlap = (fitted @ fitted.T).toarray()
        heights = np.linalg.solve(overlap + 1e-6 * np.eye(len(steps)), fitted @ self.returns)
        evidence = heights**2 * np.diag(overlap)
        count = int(np.cumsum(evidence - PRICE_OF_A_STEP).argmax()) + 1
        curve = np.repeat((heights * evidence / (evidence + 1))[:count], np.diff(STEPS)[:count])
        return list((curve / np.sqrt(curve @ curve + 1e-18)).tolist())


def usual_volatility(data: FoldData) -> float:
    daily = data.daily
    known = daily.volatility[:, : daily.validation_start][~np.isnan(daily.abnormal[:, : daily.validation_start])]
    return float(np.median(known)) if len(known) else 1.0


def calmness(volatility: Array, usual: float) -> Array:
    return np.nan_to_num(usual / volatility, nan=1).clip(0.2, 3).astype(np.float32)


def expected_moves(at: Triggers, impulses: Array, response: Response, samples: Triggers, horizon: int) -> Array:
    """Return what the open impulses leave for each sample's horizon, in standard deviations of the return over it."""
    reached = np.cumsum([0, *response.curve, *[0] * horizon])
    ahead = (reached[horizon:] - reached[:-horizon])[: len(response.curve)] / np.sqrt(horizon)
    width = int(max(samples.session.max(initial=0), at.session.max(initial=0))) + len(ahead) + 1
    assets = int(max(samples.asset.max(initial=0), at.asset.max(initial=0))) + 1
    by_day = np.bincount(at.asset * width + at.session + len(ahead), impulses * (at.time >= -1), assets * width + 1)
    today = samples.asset * width + samples.session + len(ahead)
    return np.asarray(sum(share * by_day[today - age] for age, share in enumerate(ahead)))
