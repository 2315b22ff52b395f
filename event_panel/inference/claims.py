"""The questions that a study answers: the three of the ladder (6.6), and the researcher's own."""

from collections.abc import Mapping
from dataclasses import dataclass

from event_panel.arms.base import CONTROL, Arm
from event_panel.arms.lineup import FREQUENCIES, arm_delayed, arm_without, ladder, takes_asset_events
from event_panel.inference import wording
from event_panel.recipe import LossPart, OwnClaim, Recipe

MACRO = "macro"
EVERY_EVENT = ("*",)


@dataclass(frozen=True)
class Claim:
    """That the challenger arm has a lower log loss than each rival."""

    name: str
    question: str
    candidates: tuple[str, ...]  # the challenger is the one with the least validation loss in each fold
    rivals: tuple[str, ...]
    floor: str = FREQUENCIES  # a winner must beat this too: doing less badly than an overfitted rival does not count
    delayed: str | None = None  # and this, its own fit with the claim's events given late: a lucky fit does not count
    start: str = FREQUENCIES  # the arm whose forecast the challenger gives if it learns nothing
    part: LossPart = "all"
    is_primary: bool = False
    is_asked: bool = True  # not so for a built-in claim whose challenger the study leaves out
    uses_macro: bool = False
    placebo_events: tuple[str, ...] = ()  # patterns of the macro events that it adds, if it adds nothing else

    @property
    def challenger(self) -> str:
        return " or ".join(self.candidates)

    @property
    def arms(self) -> list[str]:
        """Those whose forecasts its verdict needs."""
        return list(dict.fromkeys(filter(None, (*self.candidates, *self.rivals, self.floor, self.delayed))))


def study_claims(recipe: Recipe, arms: Mapping[str, Arm]) -> list[Claim]:
    """The built-in claims, and then the recipe's own."""
    rungs = ladder(recipe)
    asked = [
        name
        for name, (candidates, rivals) in rungs.items()
        if {*candidates, *rivals} <= set(arms) and (name == "events" or candidates[0] in recipe.arms)
    ]
    marked = [name for name, own in recipe.claims.items() if own.primary]
    primary = next(filter(None, (*marked, recipe.inference.primary, *asked[::-1], MACRO)))
    has_control = recipe.control != "none"
    claims = [
        Claim(
            name,
            wording.LADDER[name] if has_control else wording.BARE_LADDER[name],
            candidates,
            rivals,
            floor=CONTROL if has_control else FREQUENCIES,
            start=_start(candidates[0], arms),
            is_primary=name == primary,
            is_asked=name in asked,
            uses_macro=name == MACRO,
            placebo_events=EVERY_EVENT if name == MACRO else (),
        )
        for name, (candidates, rivals) in rungs.items()
    ]
    return claims + [_own_claim(name, own, recipe, arms) for name, own in recipe.claims.items()]


def _own_claim(name: str, own: OwnClaim, recipe: Recipe, arms: Mapping[str, Arm]) -> Claim:
    rival = own.against or arm_without(own.arm, name)
    holds_control = own.arm != CONTROL and all(_rests_on_control(arm, arms) for arm in (own.arm, rival))
    start = _start(own.arm, arms)
    if start not in (rival, _start(rival, arms), FREQUENCIES):  # then what the arms under it learned counts too
        start = CONTROL if _rests_on_control(own.arm, arms) else FREQUENCIES
    placebo_events: tuple[str, ...] = ()
    if arms[own.arm].uses_macro and not arms[rival].uses_macro:
        placebo_events = EVERY_EVENT
    elif own.without and not takes_asset_events(recipe, own.without):
        placebo_events = own.without
    return Claim(
        name,
        wording.own_question(own, holds_control),
        (own.arm,),
        (rival,),
        floor=CONTROL if holds_control else FREQUENCIES,
        delayed=arm_delayed(own.arm, name) if arm_delayed(own.arm, name) in arms else None,
        start=start,
        part=own.part,
        is_primary=own.primary,
        uses_macro=arms[own.arm].uses_macro or arms[rival].uses_macro,
        placebo_events=placebo_events,
    )


def _start(arm: str, arms: Mapping[str, Arm]) -> str:
    return (arms[arm].starts_from if arm in arms else None) or FREQUENCIES


def _rests_on_control(arm: str, arms: Mapping[str, Arm]) -> bool:
    base = arms[arm].starts_from
    return arm == CONTROL or (base is not None and _rests_on_control(base, arms))
