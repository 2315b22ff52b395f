"""The job `NAME_study`, which makes every asset that is not current, and running it in this process without a daemon.

It is one run with a step for each stage, whatever their partitions, so that Terminate stops all of it.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from event_panel.core.errors import Refusal
from event_panel.core.files import remove
from event_panel.inspection.overview import before_run
from event_panel.orchestration.assets import Failed, RunnerOf, check_results, step
from event_panel.orchestration.instance import OWN_RUN_TAG, QUIET, close_orphans, open_instance, process_tags
from event_panel.orchestration.materializations import Materializations
from event_panel.orchestration.metadata import metadata
from event_panel.orchestration.outline import Node, Outline, partitions, register_partitions
from event_panel.pipeline.graph import STAGES
from event_panel.pipeline.runner import Runner
from event_panel.pipeline.stage import Stage

PUBLISHED_TAG = "event_panel/published"
ATTEMPTS = 3  # that the sensor makes for the same files, if runs are killed or fail for a cause outside them
Caution = Callable[[str], object]  # is told what a researcher should know, before anything is locked or fitted
log = logging.getLogger("event_panel")


def execute(runner: Runner, caution: Caution = log.warning) -> Path:
    """Run the study, and return its report."""
    outline = Outline.of(runner.recipe)
    with runner.exclusive(), open_instance(runner.home) as instance:
        close_orphans(instance, outline.name)
        if is_anything_due(runner, outline, instance):
            try:
                job = study_job(outline, lambda run_id: runner, caution)
                job.execute_in_process(QUIET, instance, tags=process_tags() | {OWN_RUN_TAG: outline.name})
            except Failed as failed:
                raise failed.refusal from None
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
        else:
            _prepare_to_lock(runner, caution)
            runner.log_to_mlflow()
        return runner.output("report").page


def is_anything_due(runner: Runner, outline: Outline, instance: dg.DagsterInstance) -> bool:
    return any(Materializations(node, instance).due(runner) for node in outline.nodes())


def latest_attempts(study: str, instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Return the last few runs of the whole study, the latest first."""
    return list(instance.get_runs(dg.RunsFilter(job_name=f"{study}_study"), limit=ATTEMPTS))


def study_job(outline: Outline, runner_of: RunnerOf, caution: Caution = log.warning) -> dg.JobDefinition:
    def stage_op(stage: Stage) -> dg.OpDefinition:
        @dg.op(name=f"{outline.name}__make_{stage.name}", ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
        def make(context: dg.OpExecutionContext) -> None:
            with step(stage, runner_of, context) as runner:
                if stage.name == "lock":
                    _prepare_to_lock(runner, caution)
                    runner.lock()
                _make_what_is_due(runner, [node for node in outline.nodes() if node.stage is stage], context)
                if stage.name == "report":
                    runner.log_to_mlflow()
                    _forget_routine_runs(outline, context.instance)

        return make

    description = "Materializes every asset that is not current, as `event-panel run` does."

    @dg.job(name=f"{outline.name}_study", description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        last = None
        for stage in STAGES.values():
            make = stage_op(stage).alias(stage.name)
            last = make(after=last) if last else make()

    return job


def _prepare_to_lock(runner: Runner, caution: Caution) -> None:
    """Refuse a study that cannot be trained while its recipe is still free to change."""
    if runner.recipe.folds:
        runner.recipe.require_label()
    elif runner.recipe.claims:
        runner.experiment.require_samples()
    schedule = None
    with suppress(Refusal):  # the lock lists such faults together
        schedule = None if runner.published("results") else runner.experiment.fit_queue()
    if schedule:
        schedule.require_memory(runner.workers)
    for line in before_run(runner):
        caution(line)


def _make_what_is_due(runner: Runner, nodes: list[Node], context: Any) -> None:
    stage = nodes[0].stage
    if stage.by != "study":
        register_partitions(runner, stage.by, context.instance)
    present = partitions(runner, stage.by)
    due = [(node, key) for node in nodes for key in Materializations(node, context.instance).due(runner)]
    if not due:
        return
    if stage.published and stage.is_wanted(runner.recipe) and not runner.published(stage.name):
        context.instance.add_run_tags(context.run.run_id, {PUBLISHED_TAG: "true"})
    # A stage by window is made whole, as the next stage needs all of it.
    output = runner.make(stage.name, [each for _, key in due for each in present[key] if stage.by == "ticker"])
    for node, key in due:
        shown = metadata(runner, node, present[key], output)
        context.log_event(dg.AssetMaterialization(node.key, metadata=shown, partition=key))
    for result in check_results(runner, stage):
        context.instance.report_runless_asset_event(dg.AssetCheckEvaluation(asset_key=nodes[0].key, **result))


def _forget_routine_runs(outline: Outline, instance: dg.DagsterInstance) -> None:
    """Delete the successful runs of earlier nights that published nothing, once no asset shows their work.

    Otherwise Dagster's history would grow by a record of every ticker each night. Runs that failed stay, and so do
    those that a person launched in the UI.
    """
    wanted = dg.RunsFilter(
        job_name=f"{outline.name}_study", statuses=[dg.DagsterRunStatus.SUCCESS], tags={OWN_RUN_TAG: outline.name}
    )
    routine = {run.run_id for run in instance.get_runs(wanted) if PUBLISHED_TAG not in run.tags}
    routine -= {run.run_id for run in latest_attempts(outline.name, instance)}
    for node in outline.nodes() if routine else ():
        routine -= {record.run_id for record in Materializations(node, instance).latest.values()}
    for run_id in routine:
        instance.delete_run(run_id)
        # With SQLite each run has a file, which Dagster empties and leaves.
        for folder, name in (("history/runs", f"{run_id}.db"), ("storage", run_id)):
            remove(Path(instance.root_directory, folder, name))
