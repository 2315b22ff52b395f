"""Joins the announcements with the events that rules derive from market-wide streams."""

from collections import Counter
from typing import TYPE_CHECKING

from event_panel.dataset.events import market_events
from event_panel.dataset.sequences import Events, combine, make_events, sequence_hash
from event_panel.stages.stage import Cached, Given, Selection, Shown

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def macro_calendar(given: Given) -> Events:
    """The events that every ticker shares, as far as they were known when the data ends."""
    inputs = given.raw_streams
    rows = inputs.stream_rows(None, {name for rule in inputs.macro_rules for name in rule.streams})
    events = market_events(inputs.macro_rules, rows)
    if (announced := inputs.announced) is not None:
        events = combine(events, make_events(announced.event, announced.known_at, announced.value, macro=True))
    return events.through(inputs.last_known)


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    macro = pipeline.dataset.macro
    counts = [{"event": name, "count": count} for name, count in Counter(macro.event).items()]
    return {"hash": sequence_hash(macro), "rows": len(macro), "events": counts}


STAGE = Cached(
    name="macro_calendar",
    description="One row is a macro event that all tickers share (6.2.2).",
    reads=("raw_streams",),
    settings=("macro",),
    compute=macro_calendar,
    output=Events,
    show=show,
)
