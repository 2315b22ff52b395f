"""The values of the keys that a recipe does not write. A lock records them, so that they keep their meaning."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from pydantic_core import to_jsonable_python

from event_panel.core.errors import Key
from event_panel.recipe.schema import Recipe
from event_panel.recipe.section import Section

# By dotted key, with * for a name of the user's, as in `streams.*.unrevised`.
Defaults = Mapping[str, Any]


def present_defaults(recipe: Recipe) -> dict[str, Any]:
    """This release's defaults, for the sections that the recipe has."""
    return {pattern: default for _, pattern, default in _optional_keys(recipe)}


def with_defaults(recipe: Recipe, defaults: Defaults) -> Recipe:
    """The recipe with these in the place of this release's defaults."""
    settings = deepcopy(recipe.written)
    for key, pattern, default in _optional_keys(recipe):
        if defaults.get(pattern, default) != default:
            section: Any = settings
            for name in key[:-1]:
                section = section.setdefault(name, {})
            section.setdefault(key[-1], defaults[pattern])
    if settings == recipe.written:
        return recipe
    changed = Recipe.model_validate(settings, context=recipe.written)
    return recipe.model_copy(update=dict(changed))


def is_default(recipe: Recipe, key: Key, value: Any, defaults: Defaults) -> bool:
    """Whether the recipe leaves this key out, or writes the value that it would have anyway."""
    section: Any = recipe.written
    for name in key:
        if isinstance(section, dict) and name not in section:
            return True
        section = section[name] if isinstance(section, dict) else section
    patterns = {each: pattern for each, pattern, _ in _optional_keys(recipe)}
    return key in patterns and defaults.get(patterns[key]) == value


def _optional_keys(section: Section, key: Key = (), pattern: str = "") -> Iterator[tuple[Key, str, Any]]:
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from _optional_keys(value, (*key, name), f"{pattern}{name}.")
        elif isinstance(value, dict) and any(isinstance(each, Section) for each in value.values()):
            for own_name, each in value.items():
                yield from _optional_keys(each, (*key, name, own_name), f"{pattern}{name}.*.")
        elif not field.is_required():
            yield (*key, name), pattern + name, to_jsonable_python(field.get_default(call_default_factory=True))
