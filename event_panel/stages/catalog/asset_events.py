"""Applies the recipe's rules to each ticker."""

from typing import TYPE_CHECKING, Any

from event_panel.dataset.events import AssetRules
from event_panel.dataset.sequences import Events
from event_panel.dataset.tables import events_table, preview
from event_panel.stages.stage import Cached, Given, Selection, Shown, counts_by_name, total_counts

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def find_events(given: Given) -> Events:
    own = given.raw_streams
    return (
        AssetRules(own.rules, own.bars, own.calendar, own.streams, given.cross_sections)
        .events()
        .through(own.last_known)
    )


def summary(events: Events) -> dict[str, Any]:
    return {"events": counts_by_name(events.names, events.code)}


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    events = [pipeline.dataset.events(ticker) for ticker in selection.partitions]
    counts = total_counts(summary(each)["events"] for each in events)
    return counts | {"preview": preview(events_table(selection.partitions[0], events[0], pipeline.dataset.calendar))}


STAGE = Cached(
    name="asset_events",
    description="One row is an event that a rule found in a ticker's own data (6.2.1).",
    reads=("raw_streams", "cross_sections"),
    settings=("events",),
    by="ticker",
    compute=find_events,
    output=Events,
    summary=summary,
    show=show,
)
