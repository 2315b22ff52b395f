"""Takes a study's claims through its looks, until each is supported or the looks run out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from event_panel.core.text import matching
from event_panel.dataset.sequences import Events, combine
from event_panel.inference.claims import Claim
from event_panel.inference.decision import INSUFFICIENT_DATA, SUPPORTED, Decision, decide
from event_panel.inference.evidence import Evidence, Gains
from event_panel.inference.looks import Looks, look_levels
from event_panel.inference.placebos import Ranking, Refit, placebo_calendar, placebos_needed, rank_among_placebos
from event_panel.recipe import Inference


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
