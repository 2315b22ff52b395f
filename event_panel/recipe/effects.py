"""The recipe's settings for the event study."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from event_panel.recipe.section import Day, Distinct, Section

Sessions = Annotated[int, Field(ge=1, le=756)]


class Effects(Section):
    horizons: Annotated[tuple[Sessions, ...], Distinct, Field(max_length=12)] = (1, 5, 20, 60)
    against: Literal["panel", "benchmark", "beta"] = "panel"
    benchmark: str | None = None  # without it, that of the label
    by: Annotated[tuple[str, ...], AfterValidator(lambda cuts: tuple(dict.fromkeys(cuts)))] = ("era", "macro")
    eras: Annotated[tuple[Day, ...], Distinct, Field(max_length=50)] | None = None
    regimes: Annotated[tuple[str, ...], Distinct] | None = None
    pairs: bool = True
    within: Sessions = 20  # how long before B an A makes a pair
    in_run: bool = True

    @property
    def attributes(self) -> list[str]:
        """The cuts that are columns of the attributes."""
        return [cut for cut in self.by if cut not in ("era", "macro")]

    @model_validator(mode="after")
    def _has_the_cuts_that_it_defines(self) -> Self:
        for key, cut in (("eras", "era"), ("regimes", "macro")):
            if getattr(self, key) and cut not in self.by:
                raise ValueError(f"{key} defines the cut {cut}, which `by` does not list. Add it there")
        return self
