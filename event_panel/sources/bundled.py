"""The macro calendars that come with the package."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Bundled:
    name: str
    timezone: str
    covers_through: date
    holds: str
    # Where an earlier release's copy ended. Studies of that release listed the later announcements themselves.
    once_ended: date | None = None

    @property
    def file(self) -> Path:
        return Path(__file__).parent.parent / "data" / f"{self.name}.csv"


BUNDLED = {
    each.name: each
    for each in (
        Bundled(
            "us",
            "America/New_York",
            date(2026, 9, 30),
            "FOMC decisions, balance-sheet programmes, recession calls and circuit breakers",
            once_ended=date(2025, 12, 31),
        ),
        Bundled("us_releases", "America/New_York", date(2026, 10, 31), "US inflation and employment releases"),
        Bundled("euro_area", "Europe/Berlin", date(2025, 12, 31), "ECB decisions"),
        Bundled("uk", "Europe/London", date(2026, 3, 31), "Bank of England decisions"),
    )
}


def shared_timezone(names: Iterable[str]) -> str | None:
    """The zone of these calendars, if they have one and the same."""
    zones = {BUNDLED[name].timezone for name in names}
    return zones.pop() if len(zones) == 1 else None


def outrun_note(covered: date | np.datetime64, last_day: np.datetime64) -> str:
    """What follows when the prices run past the macro calendar, and how to extend it."""
    return (
        f"The macro calendar covers announcements through {covered}, and the prices run to {last_day}. The macro claim "
        "uses only the test windows that it covers, and the other claims use all. To extend it, list the later "
        "announcements in a file (announced_at, event, source, value), and give macro path: FILE and "
        f"covers_through: {last_day}."
    )
