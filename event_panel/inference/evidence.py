"""What the forecasts say of one claim, before any verdict."""

from dataclasses import dataclass, replace

import numpy as np

from event_panel.arms.base import CONTROL
from event_panel.arms.lineup import FREQUENCIES
from event_panel.core.series import Array
from event_panel.inference.claims import Claim
from event_panel.inference.losses import SAME, DailyLoss, Forecasts
from event_panel.inference.mean_test import MeanTest, mean_test
from event_panel.recipe import LossPart


@dataclass(frozen=True)
class Comparison:
    """The challenger against one rival. A gain is the rival's log loss less the challenger's, in nats."""

    rival: str
    pooled: MeanTest
    within: MeanTest


@dataclass(frozen=True)
class Evidence:
    """The tests of one claim on the first `dates` test dates."""

    dates: int
    level: float  # of the pooled test
    comparisons: list[Comparison]  # the smallest gain first
    over: dict[str, MeanTest]  # the pooled tests against class frequencies, the control and the delayed arm
    learned_folds: int  # in which the challenger's forecast is not the one that it starts from
    chosen: dict[str, str]  # by fold, the candidate that validation made the challenger
    earned: dict[str, float]  # by candidate, its part of the gain over the closest rival. The largest is first

    @property
    def closest(self) -> Comparison:
        return self.comparisons[0]


class Gains:
    """Each arm's losses by date, worked out once for all claims and looks."""

    def __init__(self, forecasts: Forecasts, horizon: int, is_scattered: bool = False) -> None:
        self.horizon, self.loss = horizon, DailyLoss(forecasts, is_scattered)
        self.forecasts = replace(forecasts, by_seed=dict(forecasts.by_seed))  # it gains the challengers that are chosen
        self._losses: dict[tuple[str, LossPart, bool], Array] = {}

    def losses(self, arm: str, part: LossPart = "all", within: bool = False) -> Array:
        if (arm, part, within) not in self._losses:
            measure = self.loss.within if within else self.loss.of
            self._losses[arm, part, within] = measure(self.forecasts.probabilities(arm), part)
        return self._losses[arm, part, within]

    def daily(self, challenger: str, rival: str, part: LossPart, within: bool = False) -> Array:
        return self.losses(rival, part, within) - self.losses(challenger, part, within)

    def weigh(self, claim: Claim, dates: int, level: float) -> Evidence:
        def test(rival: str, within: bool = False) -> MeanTest:
            count = self.loss.is_wide[:dates].sum() if within else dates
            return mean_test(self.daily(claim.challenger, rival, claim.part, within)[:count], self.horizon, level)

        if claim.challenger not in self.forecasts.by_seed:
            self.forecasts.by_seed[claim.challenger] = self.forecasts.of_chosen(claim.candidates)
        comparisons = [Comparison(rival, test(rival), test(rival, within=True)) for rival in claim.rivals]
        comparisons.sort(key=lambda each: round(each.pooled.mean, 12))
        floors = (FREQUENCIES, CONTROL, claim.delayed)
        over = {arm: test(arm) for arm in floors if arm and arm in self.forecasts.by_seed}
        differs = np.ones(dates, bool)
        if claim.start in self.forecasts.by_seed:
            differs = np.abs(self.daily(claim.challenger, claim.start, claim.part)[:dates]) > SAME
        folds, daily = self.loss.fold[:dates], self.daily(claim.challenger, comparisons[0].rival, claim.part)[:dates]
        chosen = {fold: self.forecasts.chosen(claim.candidates, fold) for fold in dict.fromkeys(folds)}
        by_date = np.array([chosen[fold] for fold in folds])
        earned = {arm: float(daily[by_date == arm].sum() / dates) for arm in dict.fromkeys(chosen.values())}
        earned = dict(sorted(earned.items(), key=lambda item: -item[1]))
        return Evidence(dates, level, comparisons, over, len(set(folds[differs])), chosen, earned)

    def by_seed(self, claim: Claim, evidence: Evidence) -> Array:
        """The gain over the closest rival under each seed. An arm without seeds is set against each of the other's."""

        def mean_losses(arm: str) -> Array:
            daily = [self.loss.of(seed.astype(float), claim.part) for seed in self.forecasts.by_seed[arm]]
            return np.array([each[: evidence.dates].mean() for each in daily])

        return mean_losses(evidence.closest.rival) - mean_losses(claim.challenger)

    def of_placebo(self, claim: Claim, evidence: Evidence, refitted: Array) -> float:
        """The gain over the closest rival, with `refitted` as the challenger's probabilities for the first folds."""
        probabilities = self.forecasts.probabilities(claim.challenger)
        probabilities[: len(refitted)] = refitted  # the rows of later folds do not count
        daily = self.losses(evidence.closest.rival, claim.part) - self.loss.of(probabilities, claim.part)
        return float(daily[: evidence.dates].mean())
