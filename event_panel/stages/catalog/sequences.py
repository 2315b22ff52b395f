"""Merges each ticker's events with the macro calendar."""

from typing import TYPE_CHECKING

from event_panel.dataset.sequences import Events, combine, sequence_hash
from event_panel.dataset.tables import events_table, preview
from event_panel.stages.stage import Cached, Given, Selection, Shown

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def merge(given: Given) -> Events:
    return combine(given.asset_events, given.macro_calendar)


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    sequences = {ticker: pipeline.dataset.sequence(ticker) for ticker in selection.partitions}
    hashes, first = {ticker: sequence_hash(each) for ticker, each in sequences.items()}, selection.partitions[0]
    shown: Shown = {"sequence_hash": hashes[first]} if len(hashes) == 1 else {"sequence_hashes": hashes}
    return shown | {
        "rows": sum(map(len, sequences.values())),
        "preview": preview(events_table(first, sequences[first])),
    }


STAGE = Cached(
    name="sequences",
    description="One row is an event in a ticker's history, merged with the macro calendar (6.2.3).",
    reads=("asset_events", "macro_calendar"),
    by="ticker",
    compute=merge,
    output=Events,
    summary=lambda sequence: {"sequence_hash": sequence_hash(sequence)},
    show=show,
)
