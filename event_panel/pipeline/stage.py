"""What a stage declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

from event_panel.lock.ledger import Entry
from event_panel.recipe import Recipe


class Given(SimpleNamespace):
    """The argument of a stage's function.

    It has the output of each stage in `reads` under that stage's name, and `recipe` with the sections in `settings`.
    A stage by ticker gets nothing else. The others also get `store`, `workers` and their own `key`, and:

    - `summaries`, if they read stages by ticker, whose outputs are then mappings by ticker;
    - `windows` and `members`, the selected ones, if they are by window. They return their outputs by window;
    - `records` (the lock and the ledger) and `published` (the study's folders), if they declare `reads_records`.
    """


class Member(NamedTuple):
    """One of several things that a stage makes together, such as an arm. Each is an asset in Dagster."""

    description: str
    reads: str | None  # another member


class Check(NamedTuple):
    description: str
    faults: Callable[[Any], list[str]]  # of the stage's output


class Publication(NamedTuple):
    """What a published stage returns. The runner adds the entries to the ledger, and then has the folder written."""

    write: Callable[[Path], object]
    about: Mapping[str, Any]  # for the manifest
    entries: tuple[Entry, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A function, and all that it may use."""

    name: str
    description: str
    compute: Callable[[Given], Any]
    reads: tuple[str, ...] = ()  # other stages
    settings: tuple[str, ...] = ()  # sections of the recipe. A stage that reads `lock` gets them all, as locked
    reads_records: bool = False
    by: Literal["study", "ticker", "window"] = "study"
    members: Callable[[Recipe], dict[str, Member]] | None = None
    is_wanted: Callable[[Recipe], bool] = lambda recipe: True  # if not, it is made only when it is asked for by name

    # Where the output is kept, if anywhere.
    cached: type | None = None  # in the store, as this dataclass
    published: str | None = None  # in the results, in a folder of this name
    published_by: str | None = None  # in the tables of a later stage. Once those stand, it is not made again

    # What other stages are given of the output, and know it by.
    part: Callable[[Any, str], Any] | None = None  # one ticker's share, for a stage by ticker
    content: Callable[[Any, str | None], Any] | None = None  # of the whole or a partition, in the place of its key
    summary: Callable[[Any], dict[str, Any]] = lambda output: {}  # of a ticker's output

    look: Callable[[Given], list[Entry]] | None = None  # the ledger's entries, for a stage that reads test data
    checks: Mapping[str, Check] = field(default_factory=dict)  # a study whose check fails cannot be locked
