"""The recipe's settings for the verdicts."""

from pydantic import Field

from event_panel.recipe.section import Section


class Inference(Section):
    alpha: float = Field(0.05, gt=0, lt=0.5)
    placebos: int = Field(19, ge=0, le=999)
