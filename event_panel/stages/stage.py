"""What a stage declares."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from event_panel.core.series import Array
from event_panel.recipe import Recipe

if TYPE_CHECKING:
    from event_panel.stages.outputs import Outputs
    from event_panel.stages.pipeline import Pipeline

# A cached stage's arguments: `partition`, and an attribute for each name in its `reads` and `settings`.
Given = SimpleNamespace
# What a person is shown of a stage. A list of dicts is a table, and `rows` is the number of rows.
Shown = dict[str, Any]


def counts_by_name(names: Sequence[str | None], codes: Array) -> dict[str, int]:
    """How often each named code occurs, without those that never do."""
    counts = zip(names, np.bincount(codes).tolist(), strict=False)
    return {name: count for name, count in counts if name is not None and count}


def total_counts(counts: Iterable[Mapping[str, int]]) -> Shown:
    total = sum(map(Counter[str], counts), Counter[str]())
    return {"rows": total.total(), "counts": dict(total)}


class Selection(NamedTuple):
    """Some of a stage's work. An empty list selects all."""

    partitions: list[str]
    members: list[str]


class Member(NamedTuple):
    """One of the like assets that a single step makes, such as an arm."""

    description: str
    reads: str | None  # another member


class Check(NamedTuple):
    description: str
    faults: "Callable[[Pipeline], list[str]]"


class MlflowLink(NamedTuple):
    path: str  # from the root of MLflow's UI


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    description: str  # what one row is
    reads: tuple[str, ...] = ()  # other stages
    settings: tuple[str, ...] = ()  # sections of the recipe
    by: Literal["study", "ticker", "window"] = "study"
    show: "Callable[[Pipeline, Selection], Shown]" = lambda pipeline, selection: {}
    checks: Mapping[str, Check] = field(default_factory=dict)  # a study whose check fails cannot be locked


@dataclass(frozen=True, kw_only=True)
class Cached(Stage):
    """A plain function. It is given only what the stage declares, and the store keeps its output under that key."""

    compute: Callable[[Given], Any]
    output: type  # a dataclass
    summary: Callable[[Any], dict[str, Any]] = lambda output: {}  # of a ticker's output, for `Dataset.build`
    # Of a stage without partitions: all that a stage by ticker is given of its output, and is keyed by.
    part: Callable[[Any, str], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Step(Stage):
    """A stage that keeps its own work, as files, fits and records are kept. Run again, it finds that work done."""

    run: "Callable[[Pipeline, Selection], object]"
    # Changes when the step has to run again. Without it, the key of what the stage declares is used.
    version: "Callable[[Pipeline, Selection], Any] | None" = None
    members: Callable[[Recipe], dict[str, Member]] | None = None
    # What a cached stage that reads this one is given, for a ticker or for None, and a digest of that.
    view: "Callable[[Outputs, str | None], Any] | None" = None
    view_key: "Callable[[Outputs, str | None], str] | None" = None
