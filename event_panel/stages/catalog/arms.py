"""Fits each arm on each window."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from event_panel.arms.experiment import Experiment
from event_panel.arms.lineup import recipe_arms
from event_panel.arms.logbook import Logbook
from event_panel.arms.trials import Outcomes
from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.inference import wording
from event_panel.recipe import Recipe
from event_panel.stages.catalog import folds, lock
from event_panel.stages.explored import keep_explored
from event_panel.stages.stage import Member, MlflowLink, Selection, Shown, Step

if TYPE_CHECKING:
    import pandas as pd

    from event_panel.stages.pipeline import Pipeline


def require_memory(pipeline: "Pipeline") -> None:
    """For a run to call before it locks the study, as the remedy is another recipe."""
    try:
        schedule = None if pipeline.published else pipeline.experiment.schedule()
    except Refusal:  # the stage that meets it reports it
        return
    if schedule:
        schedule.require_memory(pipeline.workers)


def fit(pipeline: "Pipeline", selection: Selection) -> None:
    """Published results are never fitted again, even if the store has lost their fits."""
    pipeline.lock()
    if pipeline.published is None:
        train(pipeline, selection.members, selection.partitions)


def train(pipeline: "Pipeline", arms: Sequence[str], windows: Sequence[str]) -> Outcomes:
    """All the arms and windows, unless some are named. The ledger is told before the caller can score anything."""
    with pipeline.turn():
        pipeline.lock()
        commitment = pipeline.commitment
        commitment.require_agreement(to_go_on=True)
        outcomes = pipeline.logbook.train(arms or None, [pipeline.dataset.fold(each).name for each in windows] or None)
        settings, data = digest(commitment.settings), pipeline.fold_digests()
        scored = sorted({trial.fold for trial in outcomes})
        pipeline.record.note("scoring", ({"fold": fold, "settings": settings, "data": data[fold]} for fold in scored))
    return outcomes


def explore(pipeline: "Pipeline") -> "pd.DataFrame":
    """The trials on labels that end before the first test window. Nothing is locked, and nothing is tested."""
    from event_panel.stages.scoring import trials_table

    dataset, spec = pipeline.dataset, pipeline.recipe.folds
    logbook = Logbook(Experiment(dataset, [dataset.exploration(spec)] if spec else []), None)
    with pipeline.turn():
        lock.require_checks(pipeline)
        outcomes = logbook.train()
    trials = trials_table(logbook.experiment, outcomes, logbook.run_ids(outcomes))
    keep_explored(pipeline, "arms", {"trials": pa.Table.from_pandas(trials).replace_schema_metadata()})
    return trials


def members(recipe: Recipe) -> dict[str, Member]:
    return {name: Member(arm.description, arm.starts_from) for name, arm in recipe_arms(recipe).items()}


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    held = pipeline.record.read().lock
    return folds.version(pipeline, selection), held and (held.amendments, held.method), pipeline.commitment.settings


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    scores, trials = _scores_and_trials(pipeline, selection.members[0], selection.partitions[0])
    chosen = next(row for row in trials if row["selected"])
    return {row["metric"]: row["value"] if wording.is_known(row["value"]) else "undefined" for row in scores} | {
        "mlflow": MlflowLink(pipeline.logbook.tracker.page(chosen["mlflow_run_id"])),
        "selected": wording.params(chosen["params"]),
        "mlflow_run_ids": [row["mlflow_run_id"] for row in trials if row["mlflow_run_id"]],
        "trials": [
            {
                "settings": wording.params(row["params"]),
                "seed": row["seed"],
                "validation loss": row["validation_loss"],
                "run": row["mlflow_run_id"],
            }
            for row in trials
        ],
    }


def _scores_and_trials(pipeline: "Pipeline", arm: str, window: str) -> list[list[dict[str, Any]]]:
    from event_panel.inference.metrics import scores
    from event_panel.stages.scoring import forecasts, trials_table

    if published := pipeline.published:
        tables = [published.table("scores"), published.table("trials")]
    else:
        outcomes = pipeline.experiment.train([arm], [window])
        frames = (
            scores(forecasts(pipeline.experiment, outcomes)),
            trials_table(pipeline.experiment, outcomes, pipeline.logbook.run_ids(outcomes)),
        )
        tables = list(map(pa.Table.from_pandas, frames))
    return [[row for row in table.to_pylist() if (row["arm"], row["fold"]) == (arm, window)] for table in tables]


STAGE = Step(
    name="arms",
    description="One row is a fit: an arm with one point of its grid and one seed (6.6). MLflow has a run for each.",
    reads=("folds",),
    settings=("arms", "control", "claims", "grid", "seeds", "training"),
    by="window",
    run=fit,
    version=version,
    members=members,
    show=show,
)
