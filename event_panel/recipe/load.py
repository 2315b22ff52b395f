"""YAML file -> validated recipe, with a line for every fault."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.core.text import decode
from event_panel.recipe.schema import Recipe, locate

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_NESTING = 12
_STAND_INS = {"name": "study"}


def load_recipe(path: Path | str) -> Recipe:
    recipe, faults = salvage_recipe(path)
    faults.refuse()
    assert recipe is not None
    return recipe


def salvage_recipe(path: Path | str) -> tuple[Recipe | None, Faults]:
    """A recipe's faults, and what is left of it without them, so that its data can be checked as well."""
    path = Path(path).absolute()
    faults = Faults()
    lines: dict[Key, int] = {}
    content, root = _compose(path)
    settings = _plain(root, (), lines, faults, path)
    recipe = None
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as invalid:
        faults.extend(locate(_fault(error, path), path, lines) for error in invalid.errors())
        with suppress(ValidationError):
            recipe = Recipe.model_validate(_STAND_INS | _without(settings, invalid.errors()))
    faults.sort(key=lambda fault: fault.line or 0)
    if recipe is not None:
        recipe._path, recipe._text, recipe._lines, recipe._written = path, content, lines, settings
    return recipe, faults


def _without(settings: dict[str, Any], errors: "list[ErrorDetails]") -> dict[str, Any]:
    """Drop each faulty section: of prices only the key, of events the rule, and with a stream all rules."""
    for error in errors:
        section, *inner = error["loc"] or ("grid",)
        if section in ("prices", "events", "streams") and inner and isinstance(settings.get(str(section)), dict):
            settings[str(section)].pop(inner[0], None)
        else:
            settings.pop(str(section), None)
    if any(error["loc"][:1] in (("streams",), ("macro",)) for error in errors):
        return {name: each for name, each in settings.items() if name not in ("events", "macro", "arms")}
    return settings


def _compose(path: Path) -> tuple[str, yaml.MappingNode]:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise Refusal(Fault(f"has {size:,} bytes, and a recipe may have {MAX_BYTES:,}. Is it data?", path))
        content = decode(path.read_bytes())
        root = yaml.compose(content, yaml.BaseLoader)
    except OSError as error:
        raise Refusal(Fault(f"{error.strerror}. Give the path of a recipe file", path)) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        remedy = "Indent with spaces, close each bracket, and quote text that holds : , # or starts with *"
        raise Refusal(Fault(f"is not valid YAML: {error.problem}. {remedy}", path, line)) from None
    except yaml.reader.ReaderError as error:
        raise Refusal(
            Fault(f"holds a control character at position {error.position}. Save it as plain text", path)
        ) from None
    except RecursionError:
        raise Refusal(Fault(f"nests deeper than {MAX_NESTING} levels. Flatten it", path)) from None
    if not isinstance(root, yaml.MappingNode):
        raise Refusal(Fault("holds no keys. A recipe needs at least name and prices", path))
    return content, root


def _plain(node: yaml.Node, key: Key, lines: dict[Key, int], faults: Faults, path: Path) -> Any:
    """Scalars stay as typed, so that the schema and not YAML decides what `0700` or `ON` is."""
    lines.setdefault(key, node.start_mark.line + 1)
    if len(key) > MAX_NESTING or len(lines) > MAX_VALUES:
        limits = f"{MAX_NESTING} levels or {MAX_VALUES:,} values"
        raise Refusal(Fault(f"has more than {limits}. Simplify it", path, lines[key]))
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*key, at), lines, faults, path) for at, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        is_null = node.style is None and node.value in ("", "~", "null") and isinstance(key[-1], str)
        return None if is_null else node.value
    mapping = {}
    for name, value in node.value:
        line = name.start_mark.line + 1
        if not isinstance(name, yaml.ScalarNode):
            faults.append(Fault("a key must be plain text. Check the brackets", path, line, key))
        elif (inner := (*key, name.value)) in lines:
            faults.append(Fault(f"is given twice, first on line {lines[inner]}. Keep one", path, line, inner))
        else:
            lines[inner] = line
            mapping[name.value] = _plain(value, inner, lines, faults, path)
    return mapping


def _fault(error: "ErrorDetails", path: Path) -> Fault:
    key = tuple(part for part in error["loc"] if part != "[key]")
    match error["type"]:
        case "extra_forbidden":
            message = f"unknown key. {suggest(str(key[-1]), _keys_at(key[:-1]))}"
            if error["input"] is None:
                message += " If it is part of an expression, put the expression in quotes."
        case "missing":
            message = "is missing, and has no default. Add it"
        case "value_error":
            message = str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            message = f"found {error['input']!r}, but it should hold keys, as in {{key: value}}"
        case "tuple_type":
            message = f"found {error['input']!r}, but it should be a list, as in [a, b]"
        case "too_long":
            message = f"has {error['ctx']['actual_length']} entries. Keep at most {error['ctx']['max_length']}"
        case _:
            message = f"found {error['input']!r}, but {error['msg'].replace('Input', 'it', 1)}"
    return Fault(message, key=key) if key else Fault(message, path)


def _keys_at(key: Key) -> list[str]:
    section: type[BaseModel] = Recipe
    parts = iter(key)
    for part in parts:
        annotation = section.model_fields[str(part)].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(parts)  # the user's own name for an entry
        options = (annotation, *get_args(annotation))
        section = next(kind for kind in options if hasattr(kind, "model_fields"))  # type: ignore[assignment]
    return list(section.model_fields)
