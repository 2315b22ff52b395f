"""The recipe's input files."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from event_panel.recipe.rules import Rule, RuleName
from event_panel.recipe.section import Day, Distinct, Section


class FileSettings(Section):
    """Keys that settle an ambiguous file."""

    columns: dict[str, str] = Field(default_factory=dict)
    date_format: str | None = None
    encoding: str | None = None


class Prices(FileSettings):
    path: str | None = None
    example: Literal["sp500"] | None = None
    exchange: str = "XNYS"
    adjusted: bool = True
    assets: Annotated[tuple[str, ...], Distinct] | None = None
    start: Day | None = None
    end: Day | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.example is None):
            raise ValueError("give either path (your files) or example: sp500")
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start {self.start} is after end {self.end}. Swap them")
        return self


class Universe(FileSettings):
    path: str


class Stream(FileSettings):
    path: str
    known_at: str | None = None
    timezone: str | None = None


class Macro(FileSettings):
    calendar: Literal["us"] | None = None
    path: str | None = None
    timezone: str | None = None
    covers_through: Day | None = None
    events: dict[RuleName, Rule] = Field(default_factory=dict)
