"""The recipe's settings for the event study."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, model_validator

from event_panel.recipe.section import Day, Distinct, Section, listed

LEAST_ESTIMATION = 30  # sessions


def _in_order(days: tuple[int, int]) -> tuple[int, int]:
    if days[0] > days[1]:
        raise ValueError(f"{list(days)} ends before it starts. Write the earlier day first")
    return days


Sessions = Annotated[int, Field(ge=1, le=756)]
Offset = Annotated[int, Field(ge=-1512, le=756)]  # sessions from day 0
Window = Annotated[tuple[Offset, Offset], AfterValidator(_in_order)]
ModelName = Literal["panel", "benchmark", "beta", "market_model", "factors"]


class Primary(Section):
    """The one effect that is tested alone, outside the families of the false-discovery rate."""

    event: str
    window: Window | None = None
    horizon: Sessions | None = None
    note: str | None = None  # printed with the result

    @model_validator(mode="after")
    def _has_one_span(self) -> Self:
        if (self.window is None) == (self.horizon is None):
            raise ValueError("give either window: [FROM, TO] or horizon: SESSIONS")
        return self


class Effects(Section):
    horizons: Annotated[tuple[Sessions, ...], Distinct, Field(max_length=12)] = (1, 5, 20, 60)
    windows: Annotated[tuple[Window, ...], Field(max_length=12)] = ((0, 0), (-1, 1))
    against: Annotated[tuple[ModelName, ...], BeforeValidator(listed), Distinct] = ("panel",)
    benchmark: str | None = None  # without it, that of the label
    estimation: Window = (-270, -21)
    members_only: bool = True
    contrasts: dict[str, Annotated[tuple[str, str], Distinct]] = Field(default_factory=dict, max_length=50)
    primary: Primary | None = None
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

    @field_serializer("against")
    def _as_locked(self, models: tuple[str, ...]) -> str:
        """One text, since a lock ignores the order of a list, and here the first model decides."""
        return ", ".join(models)

    @model_validator(mode="after")
    def _has_the_cuts_that_it_defines(self) -> Self:
        for key, cut in (("eras", "era"), ("regimes", "macro")):
            if getattr(self, key) and cut not in self.by:
                raise ValueError(f"{key} defines the cut {cut}, which `by` does not list. Add it there")
        return self

    @model_validator(mode="after")
    def _has_coherent_windows(self) -> Self:
        first, last = self.estimation
        if len(set(self.windows)) < len(self.windows):
            raise ValueError("a window is listed twice. Remove one")
        if last - first + 1 < LEAST_ESTIMATION:
            raise ValueError(f"estimation {[first, last]} has fewer than {LEAST_ESTIMATION} sessions. Lengthen it")
        if last >= (start := min([0, *(window[0] for window in self.windows)])):
            raise ValueError(f"estimation {[first, last]} must end before day {start}. Move it earlier")
        if self.primary and self.primary.window not in self.windows and self.primary.horizon not in self.horizons:
            key = "windows" if self.primary.window else "horizons"
            raise ValueError(f"the primary effect's {key[:-1]} is not among the {key}. Add it there")
        return self
