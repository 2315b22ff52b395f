"""The macro calendar's files -> announcements."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from event_panel.recipe.inputs import Macro
from event_panel.series import Array, Calendar
from event_panel.sources.files import input_files
from event_panel.sources.streams import instants


@dataclass(frozen=True)
class MacroTable:
    """Announcements in order of time, then event."""

    known_at: Array
    event: Array
    value: Array  # NaN where there is none
    source: Array
    covers_through: str | None


def read_macro(spec: Macro, folder: Path, calendar: Calendar, last_day: np.datetime64) -> MacroTable:
    import pandas as pd

    frames = [pd.read_csv(path) for path in input_files(spec, folder)]
    if not frames:
        return MacroTable(np.empty(0, "M8[us]"), np.empty(0, object), np.empty(0), np.empty(0, object), None)
    frame = pd.concat(frames).reindex(columns=["announced_at", "event", "value", "source"])
    frame["known_at"] = instants(frame["announced_at"], spec.timezone or "America/New_York")
    frame = frame.sort_values(["known_at", "event"])
    return MacroTable(
        frame["known_at"].to_numpy(),
        frame["event"].to_numpy(object),
        frame["value"].to_numpy(float),
        frame["source"].to_numpy(object),
        "2025-12-31" if spec.calendar else None,
    )
