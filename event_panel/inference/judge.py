"""The rule of docs/verdicts.md: takes each claim through the looks, until it is supported or the looks run out.

Nothing is fitted here. Where a verdict hangs on placebo calendars, the ruling asks for them. The caller fits them,
and judges again with their gains.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from event_panel.arms.histories import MIN_ASSETS
from event_panel.arms.lineup import FREQUENCIES
from event_panel.arms.withholding import DELAY_DAYS
from event_panel.core.series import Array
from event_panel.core.text import counted
from event_panel.dataset.sequences import Events
from event_panel.inference.claims import Claim
from event_panel.inference.evidence import Evidence, Gains
from event_panel.inference.looks import Looks, look_levels
from event_panel.inference.mean_test import dates_needed
from event_panel.inference.placebos import Ranking, placebo_calendars, placebos_needed
from event_panel.recipe import Inference

SUPPORTED, NOT_DETECTED, INSUFFICIENT_DATA = "supported", "not_detected", "insufficient_data"

# For a claim's name and its number of test dates: the gains under the placebo calendars that are fitted so far.
PlaceboGains = Mapping[tuple[str, int], Sequence[float]]


@dataclass(frozen=True)
class MacroContext:
    calendar: Events
    through: np.datetime64 | None  # the last day that it covers, if that is known
    folds: Collection[str]  # those whose test window it covers


@dataclass(frozen=True)
class AnalysisPlan:
    """What is tested, when and at which level. No forecast has a part in it."""

    claims: Sequence[Claim]
    looks: Looks
    settings: Inference
    macro: MacroContext | None

    def covered_dates(self, claim: Claim, folds: Array) -> int:
        """How many test dates a claim can use, given each date's fold. Macro claims need the calendar to cover them."""
        if not claim.uses_macro or self.macro is None:
            return len(folds)
        return sum(fold in self.macro.folds for fold in folds)


@dataclass(frozen=True)
class PlaceboRequest:
    """Asks for the gain of a claim's challenger under each of some calendars, on the dates of the evidence."""

    claim: Claim
    evidence: Evidence
    calendars: list[Events]


@dataclass(frozen=True)
class Ruling:
    verdict: str
    reason: str
    route: str = ""
    ranking: Ranking | None = None  # among placebo calendars, where the verdict hangs on them
    look: int = 0  # counted from 1
    evidence: Evidence | None = None  # None where there was nothing to measure
    request: PlaceboRequest | None = None  # while there is one, no ruling is final


def judge_claims(gains: Gains, plan: AnalysisPlan, placebo_gains: PlaceboGains) -> dict[str, Ruling]:
    """Each claim's ruling. The primary claim has alpha to itself, and the others that are asked share it."""
    rulings: dict[str, Ruling] = {}
    for is_primary in (True, False):
        family = [each for each in plan.claims if each.is_primary == is_primary]
        rulings |= _judge_family(family, gains, plan, placebo_gains)
    return rulings


def _judge_family(family: list[Claim], gains: Gains, plan: AnalysisPlan, known: PlaceboGains) -> dict[str, Ruling]:
    """Holm's rule at each look: the open claims share alpha equally, and a supported one passes its share on."""
    lacking = {each.name: reason for each in family if (reason := _lacking(each, gains, plan))}
    rulings = {name: Ruling(INSUFFICIENT_DATA, reason) for name, reason in lacking.items()}
    still_open = [each for each in family if each.is_asked]
    for look in range(len(plan.looks.ends)):
        while testable := [each for each in still_open if each.name not in lacking]:
            level = look_levels(plan.looks.shares, plan.settings.alpha / len(still_open))[look]
            rulings |= {each.name: _test(each, look, level, gains, plan, known) for each in testable}
            if any(each.request for each in rulings.values()):
                return rulings
            supported = [each for each in testable if rulings[each.name].verdict == SUPPORTED]
            if not supported:
                break
            still_open = [each for each in still_open if each not in supported]
    return rulings


def _lacking(claim: Claim, gains: Gains, plan: AnalysisPlan) -> str:
    """Why a claim cannot be tested at all, if that is so."""
    if not len(gains.forecasts.target):
        return "No fold has test samples yet."
    if not claim.is_asked:
        return f"The recipe lists no {claim.candidates[0]} arm."
    if missing := [arm for arm in claim.arms if arm not in gains.forecasts.by_seed]:
        return f"The study has no {' arm and no '.join(missing)} arm."
    if claim.placebo_events and plan.macro and not len(plan.macro.calendar):
        return "The macro calendar holds no announcement."
    if not plan.looks.ends:
        return "No look is due yet: the first test window is still filling."
    return ""


def _test(claim: Claim, look: int, level: float, gains: Gains, plan: AnalysisPlan, known: PlaceboGains) -> Ruling:
    """A claim's ruling at one look, with the pooled test at `level`."""
    macro, alpha, placebos = plan.macro, plan.settings.alpha, plan.settings.placebos
    due = int(np.searchsorted(gains.loss.date, plan.looks.ends[look]))
    dates, note = plan.covered_dates(claim, gains.loss.fold[:due]), ""
    if macro and dates < due:
        note = f" It leaves out the windows that end after {macro.through}, where the macro calendar stops."
    if not dates:
        return Ruling(INSUFFICIENT_DATA, f"The claim has no test date.{note}", look=look + 1)
    evidence, ranking, request = gains.weigh(claim, dates, level), None, None
    if macro and claim.placebo_events and placebos >= placebos_needed(alpha):
        ranking = Ranking(evidence.closest.pooled.mean, tuple(known.get((claim.name, dates), ())))
    ruling = _decide(claim, evidence, gains.horizon, alpha, ranking)
    if macro and ruling.ranking and (numbers := ruling.ranking.next_batch(placebos, alpha)):
        calendars = placebo_calendars(macro.calendar, claim.placebo_events, gains.loss.date[dates - 1], numbers)
        request = PlaceboRequest(claim, evidence, calendars)
    return replace(ruling, reason=ruling.reason + note, look=look + 1, evidence=evidence, request=request)


def _decide(claim: Claim, evidence: Evidence, horizon: int, alpha: float, ranking: Ranking | None) -> Ruling:
    """The pooled test has the evidence's own level, and the confirmations have the whole of `alpha`.

    `ranking` is None for a claim that has no placebo route.
    """
    if obstacle := _obstacle(claim, evidence, horizon, alpha, ranking is not None):
        return Ruling(INSUFFICIENT_DATA, obstacle)
    margins = " and ".join(f"{each.rival} by {each.pooled.mean:.2g} nats" for each in evidence.comparisons)
    won = f"{_subject(evidence)} beat {margins}"
    if shortfall := _shortfall(claim, evidence, alpha, won):
        return Ruling(NOT_DETECTED, shortfall if evidence.learned_folds else _learned_nothing(claim))
    holds_within = all(each.within.p_value <= alpha for each in evidence.comparisons)
    within = "the gain holds among assets on the same date"
    if ranking is None:
        doubt = "the gain is not confirmed among assets on the same date, so it may come from drifting class shares"
        if holds_within:
            return Ruling(SUPPORTED, f"{won}, and {within}.", "within_date")
        return Ruling(NOT_DETECTED, f"{won}, but {doubt}.")
    # Any calendar tells the date, and so gains within dates too where an asset event's effect changes over time.
    run = len(ranking.gains)
    if ranking.p_value <= alpha:
        beaten = f"the real calendar beat {run - ranking.beaten_by} of {run} placebo calendars"
        if holds_within:
            return Ruling(SUPPORTED, f"{won}, {within}, and {beaten}.", "within_date", ranking)
        return Ruling(SUPPORTED, f"{won}, and {beaten}.", "placebo", ranking)
    reason = f"{won}, but {ranking.beaten_by} of {run} placebo calendars did at least as well as the real one."
    return Ruling(NOT_DETECTED, reason, ranking=ranking)


def _subject(evidence: Evidence) -> str:
    """Name the arm that gave the forecasts, or each with its part of the gain."""
    if len(evidence.earned) == 1:
        return f"The {next(iter(evidence.earned))} arm"
    windows = list(evidence.chosen.values())
    parts = (
        f"{arm} in {counted(windows.count(arm), 'window')}, {gain:+.2g} nats" for arm, gain in evidence.earned.items()
    )
    return f"The arm that validation chose ({'; '.join(parts)})"


def _obstacle(claim: Claim, evidence: Evidence, horizon: int, alpha: float, can_rank: bool) -> str:
    """Why no result could have been called supported, if that is so."""
    needed, comparison = dates_needed(horizon), evidence.closest
    if math.isnan(comparison.pooled.p_value):
        return f"The test windows hold {evidence.dates} sampled dates, and a test at this horizon needs {needed}."
    if math.isnan(comparison.within.p_value) and not can_rank:
        otherwise = f", or else {placebos_needed(alpha)} placebo calendars" if claim.placebo_events else ""
        return f"Confirming a gain needs at least {MIN_ASSETS} assets on {needed} test dates{otherwise}."
    return ""


def _shortfall(claim: Claim, evidence: Evidence, alpha: float, won: str) -> str:
    """Which pooled test the challenger failed, if any."""
    if better := [each.rival for each in evidence.comparisons if each.pooled.high < 0]:
        return f"{_subject(evidence)} did clearly worse than {' and '.join(better)}."
    if unbeaten := [each.rival for each in evidence.comparisons if each.pooled.p_value > evidence.level]:
        return f"{_subject(evidence)} did not clearly beat {' or '.join(unbeaten)}."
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
