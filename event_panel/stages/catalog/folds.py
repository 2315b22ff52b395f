"""Splits the samples for each test window."""

from typing import TYPE_CHECKING, Any

from event_panel.stages.stage import Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def split(pipeline: "Pipeline", selection: Selection) -> None:
    pipeline.lock()
    for window in selection.partitions or pipeline.experiment.folds:
        pipeline.dataset.fold_summary(window)


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    """By content, so that later data leaves a window alone."""
    dataset = pipeline.dataset
    return [(dataset.fold(window), dataset.fold_summary(window).digest) for window in selection.partitions]


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    fold = pipeline.dataset.fold(selection.partitions[0])
    summary = pipeline.dataset.fold_summary(fold)
    borders = {name.replace("_", " "): str(day) for name, day in vars(fold).items()}
    return {"hash": summary.digest, **borders, **{f"{part} rows": count for part, count in summary.rows.items()}}


STAGE = Step(
    name="folds",
    description="One row is a sample in the train, validation or test part of a window, purged at both borders (6.5).",
    reads=("lock", "sequences", "labels"),
    settings=("samples", "folds"),
    by="window",
    run=split,
    version=version,
    show=show,
)
