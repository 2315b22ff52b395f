"""The recipe's input files."""

import codecs
import re
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, field_validator, model_validator

from event_panel.core.errors import suggest
from event_panel.recipe.rules import Rule, RuleName
from event_panel.recipe.section import Bound, Day, Distinct, Section, listed


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Write a name such as America/New_York or UTC") from None
    return name


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding. Write a name such as utf-8 or cp1250") from None


def _lag(lag: str) -> str:
    if not re.fullmatch(r"\d{1,4}[dbm]", lag):
        raise ValueError(f"{lag!r} is not a lag. Write days (45d), trading days (1b) or months (2m)")
    return lag


def _file_names(pattern: str) -> str:
    if pattern.count("{asset}") != 1 or pattern.count("*") > 2:
        raise ValueError(f'{pattern!r} needs {{asset}} once, and * twice at most, as in "{{asset}} Historical Data"')
    return pattern


def _jump(given: Any) -> float | str:
    if given in ("real", "leave_out"):
        return str(given)
    new, _, old = str(given).partition(":")
    with suppress(ValueError, ZeroDivisionError):
        if 1e-4 <= (split := float(new) / float(old or 1)) <= 1e4:
            return split
    raise ValueError(f"{given!r} does not settle a jump. Write new shares for each old one (4), real or leave_out")


Texts = Annotated[tuple[str, ...], BeforeValidator(listed), Distinct]
Zone = Annotated[str, AfterValidator(_zone)]
Calendars = Annotated[tuple[Literal["us", "us_releases", "euro_area", "uk"], ...], BeforeValidator(listed), Distinct]


class FileSettings(Section):
    """The keys that say how to read an ambiguous file."""

    roles: ClassVar[tuple[str, ...]]

    columns: dict[str, Texts | None] = Field(default_factory=dict)  # None says that no column has the role
    where: dict[str, Texts] = Field(default_factory=dict)  # by header, the values of the rows to keep
    date_format: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: str | None = None

    @field_validator("columns")
    @classmethod
    def _names_roles(cls, columns: dict[str, Texts | None]) -> dict[str, Texts | None]:
        if unknown := [role for role in columns if role not in cls.roles]:
            raise ValueError(f"{unknown[0]!r} is not a column of this kind of file. {suggest(unknown[0], cls.roles)}")
        if joint := [role for role, own in columns.items() if own and len(own) > 1 and role not in ("asset", "id")]:
            raise ValueError(f"{joint[0]} is one column. Only an identifier can be made of several")
        return columns

    @property
    def headers(self) -> dict[str, str]:
        """The header that the recipe gives each role. A joint identifier has its parts' headers, joined by +."""
        return {role: "+".join(own) for role, own in self.columns.items() if own}


class Prices(FileSettings):
    roles = (
        *("date", "asset", "open", "high", "low", "close", "adj_close", "volume", "adj_volume", "split", "dividend"),
        *("return", "price_factor", "return_factor", "share_factor", "previous_close", "change", "delisting_return"),
    )

    path: str | None = None
    example: Literal["sp500"] | None = None
    exchange: str = "XNYS"
    adjusted: bool = True
    layout: Literal["wide"] | None = None
    assets: Annotated[tuple[str, ...], Distinct] | None = None
    exclude: tuple[str, ...] = ()
    start: Bound | None = None
    end: Bound | None = None
    returns: Literal["fraction", "percent", "log"] | None = None
    file_names: Annotated[str, AfterValidator(_file_names)] | None = None
    overlap: Literal["later_file"] | None = None
    holidays: tuple[Day, ...] = ()
    jumps: dict[str, dict[Day, Annotated[float | str, BeforeValidator(_jump)]]] = Field(default_factory=dict)

    def includes(self, ticker: str) -> bool:
        return ticker not in self.exclude and (not self.assets or ticker in self.assets)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.example is None):
            raise ValueError("give either path (your files) or example: sp500")
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start {self.start} is after end {self.end}. Swap them")
        return self


class Universe(FileSettings):
    roles = ("asset", "start", "end", "delisting_return")

    path: str


class Identifiers(FileSettings):
    roles = ("id", "asset", "start", "end")

    path: str


class Attributes(FileSettings):
    roles = ("asset", "start")

    path: str
    match_case: bool = False  # whether texts that differ only in letter case are different values
    unchanging: bool = False


class Factors(FileSettings):
    roles = ("date",)

    path: Texts
    returns: Literal["percent", "fraction"] = "percent"


class Stream(FileSettings):
    roles = ("asset", "time")

    path: str
    known_at: str | None = None
    trust_known_at: bool = False  # although its dates look like periods
    session: str | None = None  # the column that says "before the open" or "after the close"
    flags: dict[str, Literal["before_open", "after_close"]] = Field(default_factory=dict)
    keep: Literal["first", "last", "all"] | None = None  # of the rows of one time and period
    period: str | None = None
    lag: Annotated[str, AfterValidator(_lag)] | None = None
    unrevised: bool = False
    timezone: Zone | None = None
    asset: str | None = None
    match_case: bool = False  # as for attributes

    @model_validator(mode="after")
    def _has_one_clock(self) -> Self:
        if self.lag and (self.known_at or self.session or "time" in self.headers):
            raise ValueError("give either known_at, or period and lag, but not both")
        if self.lag and not self.unrevised:
            raise ValueError(
                "a lag on figures that were later revised puts the revisions into the past (6.2.1). If the series "
                "is never revised, add unrevised: true. Otherwise use a file of first releases with known_at"
            )
        return self


class Macro(FileSettings):
    roles = ("announced_at", "event", "source", "value")

    calendar: Calendars | None = None
    path: str | None = None
    timezone: Zone | None = None
    covers_through: Bound | None = None
    new_events: tuple[str, ...] = ()  # names in `path` that resemble a bundled event's and are no slip
    events: dict[RuleName, Rule] = Field(default_factory=dict, max_length=500)

    @field_serializer("calendar")
    def _as_locked(self, names: tuple[str, ...] | None) -> str | list[str] | None:
        """One calendar is its name alone, and the order of several does not count."""
        if names is None:
            return None
        return names[0] if len(names) == 1 else sorted(names)

    @model_validator(mode="after")
    def _has_events(self) -> Self:
        if not (self.calendar or self.path or self.events):
            raise ValueError("give calendar: us, a path to your own announcements, or events")
        return self
