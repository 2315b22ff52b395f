"""The arms of a study: those that its recipe lists, and those that its claims need."""

from copy import copy
from typing import NamedTuple

from event_panel.arms.base import CONTROL, Arm
from event_panel.arms.registry import arm_names, get_arm, is_built_in
from event_panel.core.errors import Fault, Faults, Key, Refusal
from event_panel.core.plugins import load_plugins
from event_panel.core.text import matching
from event_panel.recipe import Recipe

FREQUENCIES = "majority"


class Rung(NamedTuple):
    """A built-in claim. It is asked if the recipe lists its first candidate."""

    candidates: tuple[str, ...]  # for its challenger, among which each fold's validation chooses
    rivals: tuple[str, ...]


def ladder(recipe: Recipe) -> dict[str, Rung]:
    is_bare = recipe.control == "none"
    return {
        "events": Rung(("logistic",), (FREQUENCIES,)) if is_bare else Rung(("logistic", "trees"), (CONTROL,)),
        "sequence": Rung(("transformer",), ("logistic",) if is_bare else ("logistic", "trees", "counts")),
        "macro": Rung(("transformer_macro",), ("transformer",)),
    }


def arm_without(arm: str, claim: str) -> str:
    """The name of the arm that lacks a claim's events."""
    return f"{arm}_without_{claim}"


def arm_delayed(arm: str, claim: str) -> str:
    """The name of the arm that is given a claim's events late."""
    return f"{arm}_delayed_{claim}"


def takes_asset_events(recipe: Recipe, patterns: tuple[str, ...]) -> bool:
    """Whether any of the patterns may fit asset events, and not macro events alone. `*q5` may fit a rule's state."""
    states = [f"{name}.{state}" for name, rule in recipe.events.items() for state in rule.states or ()]
    rules = [pattern.partition(".")[0] for pattern in patterns]
    has_unknown_states = any(rule.states is None for rule in recipe.events.values())
    may_fit_those = has_unknown_states and any(each.startswith("*") for each in patterns)
    return bool(matching(rules, recipe.events) or matching(patterns, states) or may_fit_those)


def recipe_arms(recipe: Recipe) -> dict[str, Arm]:
    """By name: the listed arms in their order, and then the added ones. Each says what it starts from in this study."""
    arms = _named_arms(recipe)
    for candidates, rivals in ladder(recipe).values():
        if candidates[0] in recipe.arms:
            arms |= {name: get_arm(name) for name in (*candidates, *rivals)}
    if "transformer_macro" in arms:
        arms["transformer"] = get_arm("transformer")
    starts_from_control = any(is_built_in(name) and arm.starts_from == CONTROL for name, arm in arms.items())
    if recipe.claims or starts_from_control:
        floor = FREQUENCIES if recipe.control == "none" else CONTROL
        arms[floor] = get_arm(floor)
    if recipe.claims:
        arms[FREQUENCIES] = get_arm(FREQUENCIES)
    arms = {name: copy(arm) for name, arm in arms.items()}
    for arm in arms.values():
        if arm.starts_from not in arms:
            arm.starts_from = None
    for name, claim in recipe.claims.items():
        if claim.without:
            has_asset_events = takes_asset_events(recipe, claim.without)
            _add_without(arms, claim.arm, name, claim.without, has_asset_events)
            if has_asset_events:
                arm = arms[arm_delayed(claim.arm, name)] = copy(arms[claim.arm])
                arm.delayed = claim.without
                arm.description = f"The {claim.arm} arm, tested with {', '.join(claim.without)} given late."
    return arms


def _named_arms(recipe: Recipe) -> dict[str, Arm]:
    named: dict[Key, str] = {("arms", at): name for at, name in enumerate(recipe.arms)}
    for name, claim in recipe.claims.items():
        named["claims", name, "arm"] = claim.arm
        if claim.against:
            named["claims", name, "against"] = claim.against
    if not set(named.values()) <= set(arm_names()):
        load_plugins()
    faults, arms = Faults(), {}
    for key, name in named.items():
        try:
            arms[name] = get_arm(name)
            if arms[name].uses_macro and recipe.macro is None:
                raise Refusal(f"{name} needs a macro calendar. Add macro: {{calendar: us}}, or remove the arm")
            if name == CONTROL and recipe.control == "none":
                raise Refusal("there is no control arm under control: none. Remove one of the two")
        except Refusal as refusal:
            faults.append(Fault(str(refusal), key=key))
    with recipe.located():
        faults.refuse()
    return arms


def _add_without(arms: dict[str, Arm], name: str, claim: str, patterns: tuple[str, ...], has_asset_events: bool) -> str:
    """Add a copy of an arm that lacks some events, and of the network under it if that saw them. Returns its name."""
    arm = arms[arm_without(name, claim)] = copy(arms[name])
    arm.without, arm.description = patterns, f"The {name} arm without {', '.join(patterns)}."
    if has_asset_events and arm.starts_from not in (None, CONTROL):
        arm.starts_from = _add_without(arms, str(arm.starts_from), claim, patterns, has_asset_events)
    return arm_without(name, claim)
