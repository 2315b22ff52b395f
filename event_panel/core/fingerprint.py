"""A digest of a researcher's model or function that changes with its code and settings, and with nothing else."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from event_panel.core.digest import digest

# Known by name alone: their versions are recorded with each run, as they are for the built-in arms.
_LIBRARIES = {"event_panel", "numpy", "pandas", "scipy", "sklearn", "torch", *sys.stdlib_module_names}


def fingerprint(*things: Any) -> str:
    """Follows closures, helpers and constants. File names, line numbers and comments do not count."""
    return digest(_Describer().describe(things))


class _Describer:
    def __init__(self) -> None:
        self.met: dict[int, tuple[int, Any]] = {}  # holds each thing, so that its id is not reused

    def describe(self, thing: Any) -> Any:
        if thing is None or isinstance(thing, bool | int | float | str | bytes | np.ndarray | np.generic):
            return thing
        if isinstance(thing, list | tuple):
            return [self.describe(item) for item in thing]
        if isinstance(thing, set | frozenset):
            return sorted(map(fingerprint, thing))
        if isinstance(thing, Mapping):
            return sorted((fingerprint(key), digest(self.describe(value))) for key, value in thing.items())
        if isinstance(thing, CodeType):
            return self.describe((thing.co_code, thing.co_consts, thing.co_names))
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, type | FunctionType) and (name := _library_name(thing)):
            return name
        if id(thing) in self.met:
            return self.met[id(thing)][0]
        self.met[id(thing)] = len(self.met), thing
        return self.describe(_parts(thing))


def _library_name(thing: Any) -> list[str] | None:
    """Names what comes from a library, with the version of any library that runs do not record."""
    package = (thing.__module__ or "").partition(".")[0]
    if package in _LIBRARIES:
        return [package, thing.__qualname__]
    module: Any = sys.modules.get(package)
    if "site-packages" in (getattr(module, "__file__", None) or "") and hasattr(module, "__version__"):
        return [package, thing.__qualname__, str(module.__version__)]
    return None


def _parts(thing: Any) -> Any:
    """What decides how a thing behaves."""
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, list(_globals_used(thing))
    if isinstance(thing, type):
        members = {
            name: member
            for name, member in vars(thing).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return thing.__bases__, members
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, staticmethod | classmethod):
        return thing.__func__
    if isinstance(thing, property):
        return thing.fget
    if hasattr(thing, "get_params"):
        return type(thing), thing.get_params(deep=False)
    if hasattr(thing, "detach"):
        return thing.detach().cpu().numpy()
    try:
        return thing.__reduce_ex__(2)[:3]
    except TypeError:  # what cannot be pickled, such as an open file, is no setting
        return type(thing)


def _globals_used(function: FunctionType) -> Iterator[Any]:
    names = sorted(_names(function.__code__))
    for name in names:
        value = function.__globals__.get(name)
        yield value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
            yield [vars(value).get(attribute) for attribute in names]


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
