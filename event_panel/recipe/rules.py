"""The recipe's event rules."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from event_panel.recipe.section import Distinct, Section

Kind = Literal["when", "cross", "state", "release"]
KINDS: tuple[Kind, ...] = ("release", "when", "cross", "state")  # a release may have a `when`, so it comes first


def _rule_name(name: str) -> str:
    if not name.strip() or "." in name:
        raise ValueError(f"{name!r} cannot name a rule: a dot separates a rule from its state. Rename it")
    return name


RuleName = Annotated[str, AfterValidator(_rule_name)]


class Rule(Section):
    when: str | None = None
    cross: tuple[str, str] | None = None
    state: str | None = None
    release: str | None = None
    value: str | None = None
    edges: Annotated[tuple[float, ...], Distinct] | None = None
    names: Annotated[tuple[str, ...], Distinct] | None = None

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(given) != 1 and given != ["release", "when"]:
            found = " and ".join(given) or "none"
            raise ValueError(f"a rule takes exactly one of when, cross, state, release, and this has {found}")
        if self.state is None and (self.edges or self.names):
            raise ValueError("edges and names belong to a state rule. Remove them")
        if self.edges and any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError(f"edges {list(self.edges)} do not rise. Sort them")
        if self.edges and len(self.names or ()) != len(self.edges) + 1:
            raise ValueError(
                f"{len(self.edges)} edges make {len(self.edges) + 1} states, and names gives "
                f"{len(self.names or ())}. Name each state, lowest first"
            )
        if self.names and not self.edges:
            raise ValueError("names needs edges, the values at which the state changes")
        return self
