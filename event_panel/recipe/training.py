"""The recipe's pre-registered grid and training settings (6.7)."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from event_panel.recipe.section import Distinct, Section


class Grid(Section):
    d: Annotated[tuple[Annotated[int, Field(ge=8, le=4096, multiple_of=8)], ...], Distinct] = (32,)
    layers: Annotated[tuple[Annotated[int, Field(ge=1, le=48)], ...], Distinct] = (2,)
    lambda_g: Annotated[tuple[NonNegativeFloat, ...], Distinct] = (1e-3,)


class Training(Section):
    context: PositiveInt = 16
    learning_rate: PositiveFloat = 3e-3
    epochs: PositiveInt = 20
    penalties: Annotated[tuple[PositiveFloat, ...], Distinct] = (1e-4, 1e-2, 1.0)
