"""Takes a study's claims through its looks, until each is supported or the looks run out."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from event_panel.arms.histories import MIN_ASSETS
from event_panel.arms.lineup import FREQUENCIES
from event_panel.arms.withholding import DELAY_DAYS
from event_panel.core.text import matching
from event_panel.dataset.sequences import Events, combine
from event_panel.inference.claims import Claim
from event_panel.inference.evidence import Evidence, Gains
from event_panel.inference.looks import Looks, look_levels
from event_panel.inference.mean_test import dates_needed
from event_panel.inference.placebos import Ranking, Refit, placebo_calendar, placebos_needed, rank_among_placebos
from event_panel.recipe import Inference

SUPPORTED, NOT_DETECTED, INSUFFICIENT_DATA = "supported", "not_detected", "insufficient_data"
NO_RANKING = Ranking(math.nan)


@dataclass(frozen=True)
class Decision:
    verdict: str
    reason: str
    route: str = ""
    ranking: Ranking = NO_RANKING


def decide(
    claim: Claim, evidence: Evidence, horizon: int, alpha: float, rank: Callable[[], Ranking] | None
) -> Decision:
    """The pooled test has the evidence's own level, and the confirmations the whole of `alpha`.

    `rank` runs the placebos, where the claim has them. It is called only if the verdict hangs on it.
    """
    if obstacle := _obstacle(claim, evidence, horizon, alpha, rank is not None):
        return Decision(INSUFFICIENT_DATA, obstacle)
    won = f"The {claim.challenger} arm beat " + " and ".join(
        f"{each.rival} by {each.pooled.mean:.2g} nats" for each in evidence.comparisons
    )
    if shortfall := _shortfall(claim, evidence, alpha, won):
        return Decision(NOT_DETECTED, shortfall if evidence.learned_folds else _learned_nothing(claim))
    if all(each.within.p_value <= alpha for each in evidence.comparisons):
        return Decision(SUPPORTED, f"{won}, and the gain holds among assets on the same date.", "within_date")
    if rank is None:
        return Decision(
            NOT_DETECTED,
            f"{won}, but the gain is not confirmed among assets on the same date, so it may come from "
            "drifting class shares.",
        )
    ranking = rank()
    run = len(ranking.gains)
    if ranking.p_value <= alpha:
        reason = f"{won}, and the real calendar beat {run - ranking.beaten_by} of {run} placebo calendars."
        return Decision(SUPPORTED, reason, "placebo", ranking)
    reason = f"{won}, but {ranking.beaten_by} of {run} placebo calendars did at least as well as the real one."
    return Decision(NOT_DETECTED, reason, ranking=ranking)


def _obstacle(claim: Claim, evidence: Evidence, horizon: int, alpha: float, can_rank: bool) -> str:
    """Why no result could have been called supported, if that is so."""
    needed, comparison = dates_needed(horizon), evidence.comparisons[0]
    if math.isnan(comparison.pooled.p_value):
        return f"The test windows hold {evidence.dates} sampled dates, and a test at this horizon needs {needed}."
    if math.isnan(comparison.within.p_value) and not can_rank:
        otherwise = f", or else {placebos_needed(alpha)} placebo calendars" if claim.placebo_events else ""
        return f"Confirming a gain needs at least {MIN_ASSETS} assets on {needed} test dates{otherwise}."
    return ""


def _shortfall(claim: Claim, evidence: Evidence, alpha: float, won: str) -> str:
    """Which pooled test the challenger failed, if any."""
    if unbeaten := [each.rival for each in evidence.comparisons if each.pooled.p_value > evidence.level]:
        return f"The {claim.challenger} arm did not clearly beat {' or '.join(unbeaten)}."
    if evidence.over[claim.floor].p_value > alpha:
        return f"{won}, but did not clearly beat {_named(claim.floor)}."
    if claim.delayed and evidence.over[claim.delayed].p_value > alpha:
        return f"{won}, but gained about as much with those events {DELAY_DAYS} days late: the luck of a fit, perhaps."
    return ""


def _learned_nothing(claim: Claim) -> str:
    about = {"all": "", "move": " about moves", "direction": " about direction"}[claim.part]
    return (
        f"The {claim.challenger} arm learned nothing{about}: in every test window it added nothing to "
        f"{_named(claim.start)}. That does not show that there is nothing to learn."
    )


def _named(arm: str) -> str:
    return "plain class frequencies" if arm == FREQUENCIES else f"the {arm} arm"


@dataclass(frozen=True)
class MacroContext:
    calendar: Events
    through: np.datetime64 | None  # the last day that it covers, if that is known
    folds: Collection[str]  # those whose test window it covers
    refit: Refit


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    look: int = 0  # counted from 1
    evidence: Evidence | None = None  # None where there was nothing to measure


class Judge:
    def __init__(self, gains: Gains, looks: Looks, settings: Inference, macro: MacroContext | None) -> None:
        self.gains, self.looks, self.settings, self.macro = gains, looks, settings, macro

    def rule(self, claims: Sequence[Claim]) -> dict[str, Ruling]:
        """Each claim's ruling. The primary claim has alpha to itself, and the others that are asked share it."""
        rulings: dict[str, Ruling] = {}
        for is_primary in (True, False):
            rulings |= self._rule_family([each for each in claims if each.is_primary == is_primary])
        return rulings

    def covered_dates(self, claim: Claim, dates: int) -> int:
        """How many of the first test dates a claim can use: with macro events, those of the windows they cover."""
        if not claim.uses_macro or self.macro is None:
            return dates
        return sum(fold in self.macro.folds for fold in self.gains.loss.fold[:dates])

    def _rule_family(self, family: list[Claim]) -> dict[str, Ruling]:
        """Holm's rule at each look: the open claims share alpha equally, and a supported one passes its share on."""
        lacking = {each.name: reason for each in family if (reason := self._lacking(each))}
        rulings = {name: Ruling(Decision(INSUFFICIENT_DATA, reason)) for name, reason in lacking.items()}
        still_open = [each for each in family if each.is_asked]
        for look in range(len(self.looks.ends)):
            while still_open:
                level = look_levels(self.looks.shares, self.settings.alpha / len(still_open))[look]
                tested = {each.name: self._test(each, look, level) for each in still_open if each.name not in lacking}
                rulings |= tested
                supported = [name for name, ruling in tested.items() if ruling.decision.verdict == SUPPORTED]
                if not supported:
                    break
                still_open = [each for each in still_open if each.name not in supported]
        return rulings

    def _lacking(self, claim: Claim) -> str:
        """Why a claim cannot be tested at all, if that is so."""
        forecasts = self.gains.forecasts
        if not len(forecasts.target):
            return "No fold has test samples yet."
        if not claim.is_asked:
            return f"The recipe lists no {claim.challenger} arm."
        if missing := [arm for arm in claim.arms if arm not in forecasts.by_seed]:
            return f"The study has no {' arm and no '.join(missing)} arm."
        if claim.placebo_events and self.macro and not len(self.macro.calendar):
            return "The macro calendar holds no announcement."
        if not self.looks.ends:
            return "No look is due yet: the first test window is still filling."
        return ""

    def _test(self, claim: Claim, look: int, level: float) -> Ruling:
        due = int(np.searchsorted(self.gains.loss.date, self.looks.ends[look]))
        dates, alpha = self.covered_dates(claim, due), self.settings.alpha
        note = (
            f" It leaves out the windows that end after {self.macro.through}, where the macro calendar stops."
            if self.macro and dates < due
            else ""
        )
        if not dates:
            return Ruling(Decision(INSUFFICIENT_DATA, f"The claim has no test date.{note}"), look + 1)
        evidence, rank = self.gains.weigh(claim, dates, level), None
        if claim.placebo_events and self.macro and self.settings.placebos >= placebos_needed(alpha):
            rank = partial(self._rank, claim, evidence, self.macro)
        decision = decide(claim, evidence, self.gains.horizon, alpha, rank)
        return Ruling(replace(decision, reason=decision.reason + note), look + 1, evidence)

    def _rank(self, claim: Claim, evidence: Evidence, macro: MacroContext) -> Ranking:
        """Only the events that the claim adds are replaced. The rest of the calendar stays as it was."""
        loss, dates, comparison = self.gains.loss, evidence.dates, evidence.comparisons[0]
        rival = self.gains.losses(comparison.rival, claim.part)
        is_added = np.isin(macro.calendar.event, list(matching(claim.placebo_events, macro.calendar.names)))
        added, rest = macro.calendar.take(is_added), macro.calendar.take(~is_added)
        probabilities = self.gains.forecasts.probabilities(claim.challenger)

        def gains_of(numbers: range) -> list[float]:
            calendars = [combine(rest, placebo_calendar(added, loss.date[dates - 1], number)) for number in numbers]
            gains = []
            for refitted in macro.refit(claim.challenger, calendars, list(dict.fromkeys(loss.fold[:dates]))):
                probabilities[: len(refitted)] = refitted  # the rows of later folds do not count
                gains.append(float(np.mean((rival - loss.of(probabilities, claim.part))[:dates])))
            return gains

        return rank_among_placebos(comparison.pooled.mean, gains_of, self.settings.placebos, self.settings.alpha)
