"""What tells one registered function, class or estimator from another, in the store and the lock."""

import dis
import inspect
import sysconfig
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from event_panel.digest import digest

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (bool, int, float, str, bytes, type(None), np.generic, np.ndarray)


def identity(thing: Any) -> str:
    """A digest of a thing's parameters, and of its own module's code that it reaches. Comments do not count."""
    return digest(_describe(thing, None, []))


def _describe(thing: Any, home: str | None, seen: list[int]) -> Any:
    def inner(each: Any) -> Any:
        return _describe(each, home, [*seen, id(thing)])

    if isinstance(thing, _PLAIN):
        return thing
    if id(thing) in seen:
        return "itself"
    if isinstance(thing, dict):
        return {str(key): inner(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [inner(each) for each in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if inspect.ismethod(thing):
        return inner([thing.__func__, thing.__self__])
    if isinstance(thing, CodeType):
        steps = dis.get_instructions(thing)
        return [[step.opname, inner(step.argval)] for step in steps if step.opname != "NOP"]
    if not (inspect.isfunction(thing) or inspect.isclass(thing)):
        if hasattr(thing, "get_params"):
            return inner([type(thing), thing.get_params(deep=False)])
        return getattr(thing, "__name__", None) or inner([type(thing), getattr(thing, "__dict__", {})])
    home = home or thing.__module__
    if thing.__module__ != home and _is_library(thing):
        return f"{thing.__module__.partition('.')[0]}.{thing.__qualname__}"
    if inspect.isclass(thing):
        if hasattr(thing, "get_params") and _is_library(thing):
            return thing.__qualname__
        members = {name: each for name, each in vars(thing).items() if _is_behaviour(name, each)}
        return inner([members, thing.__bases__])
    reached = inspect.getclosurevars(thing)
    return inner([thing.__code__, thing.__defaults__, thing.__kwdefaults__, reached.nonlocals, reached.globals])


def _is_behaviour(name: str, member: Any) -> bool:
    return inspect.isfunction(member) or (isinstance(member, _PLAIN) and not name.startswith("_"))


def _is_library(thing: Any) -> bool:
    file = getattr(inspect.getmodule(thing), "__file__", None)
    return thing.__module__ == "builtins" or (file or "").startswith(_LIBRARIES)
