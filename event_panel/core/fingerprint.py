"""A digest of a researcher's function or model. When in doubt it changes, since that only costs time.

The thing is pickled, and the pickle is hashed. A library's code stands in it by name. The researcher's own stands
in it as source text without comments, together with the helpers and constants that it uses.
"""

import ast
import dis
import hashlib
import io
import linecache
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.plugins import plugin_modules

# Their versions are recorded with each run, as they are for the built-in arms.
_RECORDED = {"event_panel", "bottleneck", "numpy", "pandas", "scipy", "sklearn", "torch", *sys.stdlib_module_names}


class Fingerprint:
    """`str()` gives the digest of the things as they are then, so a helper that is redefined later counts.

    A dict, list or set that starts empty may be a memo, whose content must not count. `sample` runs the code on
    invented input. If that fills the container, and gives the same result without its content, it is a memo.
    """

    def __init__(self, *things: Any, sample: Callable[[], Any] = lambda: None) -> None:
        self.things, self.sample = things, sample
        first = _Pickler(memos=[])
        first.dump(things)
        self.began_empty = first.empty

    def __str__(self) -> str:
        pickler = _Pickler(self._memos())
        pickler.dump(self.things)
        return hashlib.sha256(pickler.file.getvalue()).hexdigest()

    def _memos(self) -> list[Any]:
        """A memo hides the containers that it is filled from, so each is tried with the memos found so far emptied."""
        if not (filled := {id(each): each for each in self.began_empty if each}):
            return []
        unchanged, memos = self._sample_without([]), list[Any]()
        while found := [each for each in filled.values() if self._sample_without([*memos, each]) == unchanged]:
            memos.append(filled.pop(id(found[0])))
        return memos

    def _sample_without(self, containers: list[Any]) -> tuple[str, bool]:
        """Return the sample's result with some containers emptied, and whether it filled them all again."""
        contents = [each.copy() for each in self.began_empty]
        try:
            for each in containers:
                each.clear()
            return digest(self.sample()), all(containers)
        except Exception as error:  # the researcher's code may do anything
            return type(error).__name__, all(containers)
        finally:
            for each, content in zip(self.began_empty, contents, strict=True):
                each.clear()
                (each.extend if isinstance(each, list) else each.update)(content)


def fingerprint(*things: Any) -> str:
    return str(Fingerprint(*things))


class _Pickler(pickle.Pickler):
    def __init__(self, memos: list[Any]) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, protocol=4)
        self.memos = set(map(id, memos))
        self.empty: list[Any] = []
        self.met: list[Any] = []

    def persistent_id(self, thing: Any) -> Any:
        """What is pickled in the thing's place, or None for the thing itself."""
        if isinstance(thing, str):
            return thing.encode(errors="backslashreplace")  # pickle would tell equal strings from identical ones
        if isinstance(thing, dict | list | set) and (not thing or id(thing) in self.memos):
            self.empty.append(thing)
            return 0
        if isinstance(thing, set | frozenset):
            return sorted(map(fingerprint, thing))
        if isinstance(thing, FunctionType | type):
            if thing in self.met:
                return self.met.index(thing)
            self.met.append(thing)
            return _function(thing) if isinstance(thing, FunctionType) else _class(thing)
        return _instance(thing)


def _instance(thing: Any) -> Any:
    if thing is None or isinstance(thing, int | float | bytes | tuple | list | dict):
        return None
    if isinstance(thing, ModuleType):
        return thing.__name__, _library(thing.__name__)
    if isinstance(thing, np.ndarray | np.generic) and thing.dtype != object:
        return digest(np.asarray(thing))
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, property | cached_property):
        return [thing.fget if isinstance(thing, property) else thing.func]
    if hasattr(thing, "__wrapped__"):  # as under functools.cache or staticmethod
        return type(thing), thing.__wrapped__
    if hasattr(type(thing), "get_params"):  # its pickle would hold scikit-learn's version
        return type(thing), vars(thing)
    if hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):  # a tensor's would hold its address
        return [thing.detach().cpu().numpy()]
    try:
        pickle.dumps(thing) if isinstance(thing, np.ufunc) else thing.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):  # such as an open file
        return [type(thing)]
    return None


def _library(module: str) -> str | None:
    """The library that a module belongs to, with its version unless runs record that. None for one's own code."""
    name = module.partition(".")[0]
    if name in _RECORDED:
        return name
    package: Any = sys.modules.get(name)
    is_installed = "site-packages" in (getattr(package, "__file__", None) or "") and hasattr(package, "__version__")
    if is_installed and name not in {plugin.partition(".")[0] for plugin in plugin_modules()}:
        return f"{name} {package.__version__}"
    return None


def _class(kind: type) -> Any:
    if library := _library(kind.__module__):
        return library, kind.__qualname__
    members = [
        (name, member)
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    ]
    return kind.__bases__, members


def _function(function: FunctionType) -> Any:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    if library := _library(function.__globals__.get("__name__", "")):
        return library, function.__qualname__, closure
    defaults = function.__defaults__, function.__kwdefaults__
    return _source(function.__code__, function.__code__.co_filename), defaults, closure, list(_used(function))


def _used(function: FunctionType) -> Iterator[Any]:
    """The globals that a function reads, and what it takes from the researcher's other modules."""
    steps = [step for code in _within(function.__code__) for step in dis.get_instructions(code)]
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    values = [function.__globals__[name] for name in sorted(read & function.__globals__.keys())]
    for name in sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"}):
        if name and not _library(name):
            with suppress(ImportError):
                values.append(import_module(name))
    attributes = {name for code in _within(function.__code__) for name in code.co_names}
    for value in values:
        yield value
        if isinstance(value, ModuleType) and not _library(value.__name__):
            taken = (vars(value)[name] for name in sorted(attributes & vars(value).keys()))
            values += [each for each in taken if not any(each is known for known in values)]


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


@cache
def _source(code: CodeType, file: str) -> str:
    """The code's text. Where that is gone, or is no longer what runs, its bytecode, which varies with Python."""
    linecache.checkcache(file)
    with suppress(SyntaxError, ValueError):
        tree, line = ast.parse("".join(linecache.getlines(file))), code.co_firstlineno
        compiled = _within(compile(tree, file, "exec", dont_inherit=True))
        place = [each for each in compiled if (each.co_name, each.co_firstlineno) == (code.co_name, line)].index(code)
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda))
        return repr((place, [ast.unparse(node) for node in functions if _first_line(node) == line]))
    constants = ([each for each in inner.co_consts if not isinstance(each, CodeType)] for inner in _within(code))
    return fingerprint([(each.co_code, each.co_names) for each in _within(code)], list(constants))


def _first_line(node: ast.FunctionDef | ast.Lambda) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
