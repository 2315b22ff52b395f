"""Labels each of a ticker's days by its later return."""

from typing import TYPE_CHECKING, Any

from event_panel.dataset.labels import REASONS, Labels, make_labels
from event_panel.dataset.tables import dataset_table, preview
from event_panel.stages.stage import Cached, Given, Selection, Shown, counts_by_name, total_counts

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def label_days(given: Given) -> Labels:
    own = given.raw_streams
    benchmark = None if given.label.relative_to == "none" else given.benchmark
    return make_labels(given.label, own.bars, own.calendar, own.last_day, benchmark)


def summary(labels: Labels) -> dict[str, Any]:
    classes = counts_by_name(("down", "flat", "up"), labels.label[labels.resolved] + 1)
    return {"labels": classes, "unlabelled": counts_by_name(REASONS, labels.reason)}


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    summaries = [summary(pipeline.dataset.labels(ticker)) for ticker in selection.partitions]
    counts = total_counts(each["labels"] | each["unlabelled"] for each in summaries)
    return counts | {"preview": preview(dataset_table(pipeline.dataset, "labels", selection.partitions[:1]))}


STAGE = Cached(
    name="labels",
    description="One row is a day's forward return and its class, or the reason it has none (6.3).",
    reads=("raw_streams", "benchmark"),
    settings=("label",),
    by="ticker",
    compute=label_days,
    output=Labels,
    summary=summary,
    show=show,
)
