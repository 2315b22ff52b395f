"""The macro calendar (6.2.2): announcements, and events derived by rule from market-wide streams."""

import numpy as np

from event_panel.dataset.sequences import Events, combine, make_events
from event_panel.sources import MacroTable


def macro_calendar(announced: MacroTable | None, derived: Events, last_known: np.datetime64) -> Events:
    """The events that every asset shares, as far as they were known when the data ends."""
    if announced is not None:
        derived = combine(derived, make_events(announced.event, announced.known_at, announced.value, macro=True))
    return derived.through(last_known)
