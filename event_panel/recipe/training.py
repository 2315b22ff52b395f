"""The recipe's pre-registered grid and training settings (6.7)."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from event_panel.recipe.section import Distinct, Section

STAGED_FROM = 9  # points


class Grid(Section):
    d: Annotated[tuple[Annotated[int, Field(ge=8, le=4096, multiple_of=8)], ...], Distinct] = (32,)
    layers: Annotated[tuple[Annotated[int, Field(ge=1, le=48)], ...], Distinct] = (2,)
    lambda_g: Annotated[tuple[NonNegativeFloat, ...], Distinct] = (1e-3,)
    search: Literal["staged", "exhaustive"] | None = None

    @property
    def points(self) -> int:
        return len(self.d) * len(self.layers) * len(self.lambda_g)

    @model_validator(mode="after")
    def _has_a_search(self) -> Self:
        self.__dict__["search"] = self.search or ("staged" if self.points >= STAGED_FROM else "exhaustive")
        return self


class Training(Section):
    context: int = Field(16, ge=2, le=1024)
    macro_context: int = Field(2, ge=1, le=64)
    learning_rate: float = Field(3e-3, gt=0, le=1)
    epochs: PositiveInt = 20
    patience: PositiveInt = 4
    penalties: Annotated[tuple[PositiveFloat, ...], Distinct] = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
