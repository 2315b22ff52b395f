"""What every section of a recipe has in common."""

import re
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty. Give at least one value, or remove the key")
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value!r} is listed twice. Remove one")
        seen.add(value)
    return values


def listed(given: Any) -> Any:
    """One text in the place of a list of one."""
    return [given] if isinstance(given, str | int | float) else given


def _iso_day(value: Any) -> Any:
    # pydantic would take a bare number such as 0 or 86400 for seconds since 1970.
    if isinstance(value, date) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        return value
    raise ValueError(f"{value!r} is not a date. Write it as YYYY-MM-DD")


def _in_range(day: date) -> date:
    if not 1800 <= day.year < 2200:
        raise ValueError(f"{day} is not between 1800 and 2199. Write a nearer date")
    return day


Distinct = AfterValidator(distinct)
Bound = Annotated[date, BeforeValidator(_iso_day)]  # may be 9999-12-31, for none
Day = Annotated[Bound, AfterValidator(_in_range)]
