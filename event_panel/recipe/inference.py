"""The recipe's settings for the verdicts, and the researcher's own claims."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from event_panel.recipe.section import Day, Distinct, Section

BUILT_IN_CLAIMS = ("events", "sequence", "macro")
MAX_CLAIMS = 50

LossPart = Literal["all", "move", "direction"]


class Inference(Section):
    alpha: float = Field(0.05, gt=0, lt=0.5)
    placebos: int = Field(19, ge=0, le=999)
    final_look: Day | None = None


class OwnClaim(Section):
    """That `arm` beats another arm, or itself without some events."""

    arm: str
    against: str | None = None
    without: Annotated[tuple[str, ...], Distinct] | None = None
    part: LossPart = "all"
    primary: bool = False

    @model_validator(mode="after")
    def _has_one_rival(self) -> Self:
        if (self.against is None) == (self.without is None):
            raise ValueError("give either against (another arm) or without (a list of events)")
        if self.against == self.arm:
            raise ValueError(f"{self.arm} cannot beat itself. Name another arm, or use without")
        return self


def _claim_name(name: str) -> str:
    if name in BUILT_IN_CLAIMS:
        raise ValueError(f"{name!r} is a built-in claim. Choose another name")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a claim. Use up to 64 letters, digits and _, a letter first")
    return name


def _one_primary(claims: dict[str, OwnClaim]) -> dict[str, OwnClaim]:
    if len(primary := [name for name, claim in claims.items() if claim.primary]) > 1:
        raise ValueError(f"{' and '.join(primary)} are each marked primary, and only one can be. Choose one")
    return claims


OwnClaims = Annotated[
    dict[Annotated[str, AfterValidator(_claim_name)], OwnClaim],
    Field(max_length=MAX_CLAIMS),
    AfterValidator(_one_primary),
]
