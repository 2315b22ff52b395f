"""The whole recipe, and the sections that define labels, samples and folds."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PrivateAttr, ValidationInfo, model_validator

from event_panel.core.errors import Fault, Key, Refusal
from event_panel.recipe.analysis import Grid, Inference, OwnClaims, Training
from event_panel.recipe.effects import Effects
from event_panel.recipe.inputs import Attributes, Factors, Identifiers, Macro, Prices, Stream, Universe, Zone
from event_panel.recipe.rules import Rule, RuleName
from event_panel.recipe.section import Day, Distinct, Section

MAX_RULES = 500
MAX_FITS_PER_ARM = 2000
DEFAULT_ARMS = (
    "majority",
    "random",
    "trailing",
    "logistic",
    "patterns",
    "gru",
    "lstm",
    "transformer",
    "transformer_macro",
)


def months(span: str) -> int:
    """The length of a span such as `2y` or `6m`."""
    if not (match := re.fullmatch(r"([1-9]\d{0,2})([ym])", span)):
        raise ValueError(f"{span!r} is not a span. Write whole years or months, such as 2y or 6m")
    return int(match[1]) * (12 if match[2] == "y" else 1)


def _span(span: str) -> str:
    years, rest = divmod(months(span), 12)
    return span if rest else f"{years}y"


def _train_span(span: str) -> str:
    try:
        return span if span == "expanding" else _span(span)
    except ValueError as error:
        raise ValueError(f"{error}, or the word expanding") from None


def _study_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a study. Use up to 64 letters, digits and _, a letter first")
    return name


Span = Annotated[str, AfterValidator(_span)]


class Label(Section):
    horizon: int = Field(ge=1, le=2520)
    up: float = Field(gt=0)
    down: float = Field(lt=0)
    scale: Literal["fixed", "volatility"] = "fixed"
    volatility_window: int = Field(60, ge=5, le=2520)
    relative_to: Literal["none", "panel", "benchmark"] = "none"
    benchmark: str | None = None

    @classmethod
    def absent(cls) -> "Label":
        """The label of a recipe without one. It gives each day its next return, which the lock hashes, and no class."""
        return cls.model_construct(set(), horizon=1, up=-1.0, down=1.0)

    @property
    def is_given(self) -> bool:
        return bool(self.model_fields_set)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.relative_to == "benchmark") != (self.benchmark is not None):
            raise ValueError("relative_to: benchmark and benchmark: TICKER go together. Give both or neither")
        if self.scale == "fixed" and self.relative_to == "none" and self.down < -1:
            raise ValueError(f"down is {self.down}, a loss of over 100%. Write fractions: -0.05 for -5%")
        return self


class Samples(Section):
    every: int = Field(5, ge=1, le=2520)
    at: Annotated[tuple[str, ...], Distinct] | None = None

    @model_validator(mode="after")
    def _has_one_clock(self) -> Self:
        if self.at and "every" in self.model_fields_set:
            raise ValueError("at takes the place of every. Give one of them")
        if self.at:
            self.__dict__["every"] = 1  # any session may have a sample
        return self


class Folds(Section):
    first_test: Day
    test: Span = "2y"
    validation: Span = "2y"
    train: Annotated[str, AfterValidator(_train_span)] = "expanding"
    last: Literal["whole", "partial"] = "whole"


class Schedule(Section):
    cron: str = "0 6 * * *"
    timezone: Zone = "UTC"


class Recipe(Section):
    version: int = Field(1, ge=1, le=1)
    name: Annotated[str, AfterValidator(_study_name)]
    prices: Prices
    universe: Universe | None = None
    identifiers: Identifiers | None = None
    attributes: Attributes | None = None
    factors: Factors | None = None
    streams: dict[str, Stream] = Field(default_factory=dict)
    events: dict[RuleName, Rule] = Field(default_factory=dict, max_length=MAX_RULES)
    macro: Macro | None = None
    label: Label = Field(default_factory=Label.absent)
    samples: Samples = Field(default_factory=lambda: Samples())
    folds: Folds | None = None
    arms: Annotated[tuple[str, ...], Distinct] = DEFAULT_ARMS
    control: Literal["market", "none"] = "market"
    claims: OwnClaims = Field(default_factory=dict)
    grid: Grid = Field(default_factory=Grid)
    seeds: Annotated[tuple[NonNegativeInt, ...], Distinct] = (0, 1)
    training: Training = Field(default_factory=Training)
    inference: Inference = Field(default_factory=lambda: Inference())
    effects: Effects = Field(default_factory=Effects)
    schedule: Schedule | None = None

    _path: Path = PrivateAttr(default_factory=lambda: Path("study.yaml"))
    _text: str = PrivateAttr("")
    _lines: dict[Key, int] = PrivateAttr(default_factory=dict)
    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        fits = self.grid.points * len(self.seeds)
        if fits > MAX_FITS_PER_ARM:
            raise ValueError(
                f"grid and seeds ask for {fits:,} fits per arm and fold, and the limit is "
                f"{MAX_FITS_PER_ARM:,}. Shorten their lists"
            )
        return self

    @model_validator(mode="after")
    def _has_macro_for_its_arm(self, info: ValidationInfo) -> Self:
        # The macro arm is a default only where there is a calendar to give it. The context holds the written keys.
        if self.macro is None and "arms" not in (info.context or self.model_fields_set):
            self.__dict__["arms"] = tuple(arm for arm in self.arms if arm != "transformer_macro")
        return self

    @property
    def trains(self) -> bool:
        """Whether the study fits and tests arms. Otherwise it measures effects alone."""
        return self.folds is not None and self.label.is_given

    @property
    def path(self) -> Path:
        """The recipe's file."""
        return self._path

    @property
    def folder(self) -> Path:
        """Where the recipe's relative paths start."""
        return self._path.parent

    @property
    def text(self) -> str:
        """The recipe as the user wrote it."""
        return self._text

    @property
    def written(self) -> dict[str, Any]:
        """The keys that the user wrote, with their values as text."""
        return self._written

    def require_label(self) -> None:
        if not self.label.is_given:
            message = "is needed to train. Add one, such as {horizon: 20, up: 0.05, down: -0.05}, or use `effects`"
            raise Refusal(self.locate(Fault(message, key=("label",))))

    def only(self, sections: Collection[str]) -> Self:
        """Return a copy with just these sections. Reading any other raises AttributeError."""
        narrowed = self.model_copy()
        for name in type(self).model_fields.keys() - set(sections):
            del narrowed.__dict__[name]
        return narrowed

    def locate(self, fault: Fault) -> Fault:
        return locate(fault, self._path, self._lines)

    @contextmanager
    def located(self) -> Iterator[None]:
        """Give this file and a line to each fault of the block that names only a recipe key."""
        try:
            yield
        except Refusal as refusal:
            raise Refusal(*(self.locate(fault) for fault in refusal.faults)) from None


def locate(fault: Fault, path: Path, lines: dict[Key, int]) -> Fault:
    if fault.file is not None or not fault.key:
        return fault
    prefixes = (fault.key[:length] for length in range(len(fault.key), 0, -1))
    return replace(fault, file=path, line=next((lines[key] for key in prefixes if key in lines), None))
