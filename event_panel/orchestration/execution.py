"""Runs a study's assets in this process, skipping what is current. It needs no daemon."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import dagster as dg

from event_panel.inspection.overview import before_run
from event_panel.orchestration import partitions
from event_panel.orchestration.assets import Failed, asset_jobs, job_of, study_assets
from event_panel.orchestration.freshness import Records
from event_panel.orchestration.history import forget_routine_runs
from event_panel.orchestration.instance import OWN_RUN_TAG, close_orphans, open_instance, process_tags
from event_panel.orchestration.outline import Node, Outline
from event_panel.stages.catalog import STAGES
from event_panel.stages.catalog.arms import require_memory
from event_panel.stages.pipeline import Pipeline
from event_panel.stages.stage import Stage

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
log = logging.getLogger("event_panel")


def execute(pipeline: Pipeline, parent: Any = None, caution: Callable[[str], object] = log.warning) -> Path:
    """Returns the report. `caution` is told what a researcher should know, before anything is locked or fitted.

    `parent` is the context of the step that this runs in, if there is one.
    """

    def present() -> Pipeline:
        # The signal that terminates a run can be lost, as when it arrives while another run is being made.
        if parent and parent.instance.get_run_by_id(parent.run.run_id).status == dg.DagsterRunStatus.CANCELING:
            raise dg.DagsterExecutionInterruptedError
        return pipeline

    if pipeline.recipe.folds is None:  # refused before anything is locked
        pipeline.experiment.require_samples()
    outline = Outline.of(pipeline.recipe)
    with pipeline.turn():
        with nullcontext(parent.instance) if parent else open_instance(pipeline.home) as records:
            close_orphans(records, outline.name)
            *dataset, evaluation = _rounds(outline.nodes())
            ran = [_materialize_due(present, outline, nodes, records) for nodes in dataset]
            require_memory(pipeline)
            for line in before_run(pipeline):
                caution(line)
            ran.append(_materialize_due(present, outline, evaluation, records))
            if any(ran):
                forget_routine_runs(outline, records)
        return pipeline.make("report")  # MLflow may have lost a run, which Dagster cannot know


def _rounds(nodes: list[Node]) -> list[list[Node]]:
    """A run has to name its partitions, and the round before it finds out which there are."""
    dataset = [node for node in nodes if job_of(node.stage) == "dataset"]
    first = [node for node in dataset if not _follows_tickers(node.stage)]
    return [first, [node for node in dataset if node not in first], [node for node in nodes if node not in dataset]]


def _follows_tickers(stage: Stage) -> bool:
    return stage.by == "ticker" or any(_follows_tickers(STAGES[read]) for read in stage.reads)


def _materialize_due(
    present: Callable[[], Pipeline], outline: Outline, nodes: list[Node], instance: dg.DagsterInstance
) -> bool:
    """Returns whether anything was due."""
    pipeline, name, keys = present(), outline.name, []
    for by in {node.stage.by for node in nodes} - {"study"}:
        partitions.register(pipeline, by, instance)
        keys = partitions.registered(name, by, instance)
    selected, due = list[dg.AssetKey](), set[str | None]()
    for node in nodes:
        if node.stage.by != "study":
            own = Records(node, instance).due(pipeline) & set(keys)
        elif set(node.reads) & set(selected):
            own = {None}
        else:
            own = Records(node, instance).due(pipeline)
        if own:
            selected.append(node.key)
            due |= own
    if not selected:
        return False
    tags = process_tags() | {OWN_RUN_TAG: name}
    if keys := [key for key in keys if key in due]:
        tags |= {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
    assets = study_assets(outline, present, partitions.registered(name, "ticker", instance))
    job = dg.Definitions(assets, jobs=asset_jobs(outline)).resolve_job_def(f"{name}_{job_of(nodes[0].stage)}")
    try:
        job.execute_in_process(QUIET, instance, asset_selection=selected, tags=tags)
    except Failed as failed:
        raise failed.refusal from None
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    return True
