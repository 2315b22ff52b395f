"""Every setting that can move a result, in a form that comments, order and moved files do not disturb."""

import json
from collections.abc import Iterator
from typing import Any

from event_panel.arms.lineup import recipe_arms
from event_panel.core.errors import Fault, Key
from event_panel.dataset.inputs import Inputs
from event_panel.inference.claims import study_claims
from event_panel.recipe import Recipe
from event_panel.recipe.defaults import Defaults, is_default

Settings = dict[str, Any]


def frozen_settings(recipe: Recipe, inputs: Inputs) -> Settings:
    """How files are found and read is left out, and so is the end of the data: the hashes hold those."""
    given, arms = recipe.model_dump(mode="json"), recipe_arms(recipe)

    def some(section: Settings, *names: str) -> Settings:
        return {name: section[name] for name in names}

    def unordered(section: Settings) -> Settings:
        return {name: sorted(each) if isinstance(each, list) else each for name, each in section.items()}

    macro = {rule.name: rule.meaning for rule in inputs.macro_rules}
    claims = study_claims(recipe, arms)
    named = {*recipe.arms, *(arm for own in recipe.claims.values() for arm in (own.arm, own.against))}
    return {
        "name": recipe.name,
        "prices": unordered(some(given["prices"], "exchange", "adjusted", "assets", "start")),
        "universe": recipe.universe is not None,
        "attributes": given["attributes"] and some(given["attributes"], "unchanging"),
        "factors": recipe.factors is not None,
        "streams": {
            name: some(each, "lag", "unrevised", "timezone") for name, each in sorted(given["streams"].items())
        },
        "events": {rule.name: rule.meaning for rule in inputs.rules},
        "macro": given["macro"] and some(given["macro"], "calendar", "timezone") | {"events": macro},
        "label": given["label"] if recipe.label.is_given else None,
        **some(given, "folds", "control"),
        "samples": unordered(given["samples"]),
        "arms": {name: arm.identity or "built in" for name, arm in sorted(arms.items()) if name in named},
        "grid": unordered(given["grid"]),
        "seeds": sorted(recipe.seeds),
        "training": unordered(given["training"]),
        "inference": given["inference"],
        "effects": unordered({name: each for name, each in given["effects"].items() if name != "in_run"}),
        "claims": {claim.name: f"{claim.challenger} beats {' and '.join(claim.rivals)}" for claim in claims}
        | {name: unordered(own) for name, own in given["claims"].items()},
        "primary_claim": next(claim.name for claim in claims if claim.is_primary),
    }


def setting_changes(locked: Any, now: Any, recipe: Recipe, defaults: Defaults, key: Key = ()) -> Iterator[Fault]:
    """A key that came with a later release than the lock is a change only if the recipe gives it another meaning."""
    if isinstance(locked, dict) and isinstance(now, dict):
        for name in locked | now:
            if name in locked and name in now:
                yield from setting_changes(locked[name], now[name], recipe, defaults, (*key, name))
            elif name in locked:
                yield Fault("was removed after the lock", key=(*key, name))
            elif not is_default(recipe, (*key, name), now[name], defaults):
                yield Fault("was added after the lock", key=(*key, name))
    elif locked != now:
        was, given = (json.dumps(each, ensure_ascii=False) for each in (locked, now))
        yield Fault(f"is locked as {was}, and is now {given}", key=key)
