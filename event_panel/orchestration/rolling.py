"""The job that runs a whole study, and the schedule and sensor that launch it on new data."""

from typing import Any

import dagster as dg

from event_panel.core.errors import Refusal
from event_panel.orchestration import partitions
from event_panel.orchestration.assets import working
from event_panel.orchestration.execution import execute
from event_panel.orchestration.instance import close_orphans, open_runs
from event_panel.recipe.schema import Schedule
from event_panel.stages.pipeline import Pipeline
from event_panel.study import Study

SENSOR_SECONDS = 30


def study_job(study: Study, name: str) -> dg.JobDefinition:
    @dg.op(name=f"{name}__run")
    def run(context: dg.OpExecutionContext) -> None:
        pipeline = study.pipeline
        with working(pipeline, context):
            context.log.info("Report: %s", execute(pipeline, context.instance))

    @dg.job(name=f"{name}_study", description="The dataset job and then the evaluation job, as `event-panel run` does.")
    def job() -> None:
        run()

    return job


def triggers(study: Study, name: str, spec: Schedule | None, job: dg.JobDefinition) -> tuple[list[Any], list[Any]]:
    """The schedules and the sensors. Those that launch runs start switched on if the recipe has a schedule."""
    when, status = spec or Schedule(), "RUNNING" if spec else "STOPPED"

    @dg.schedule(
        when.cron,
        name=f"{name}_rolling",
        job=job,
        execution_timezone=when.timezone,
        default_status=dg.DefaultScheduleStatus[status],
    )
    def rolling(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Looks for new data at the recipe's times."""
        return _decide(study, job.name, context.instance, once=False)

    @dg.sensor(
        name=f"{name}_new_data",
        job=job,
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus[status],
    )
    def new_data(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Looks for new data whenever the input files change."""
        return _decide(study, job.name, context.instance, once=True)

    @dg.sensor(
        name=f"{name}_windows", minimum_interval_seconds=SENSOR_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def windows(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Keeps the matured windows registered as partitions. It launches nothing."""
        try:
            partitions.register_windows(study.pipeline, context.instance)
        except Refusal as refusal:
            return dg.SkipReason(str(refusal))
        return dg.SkipReason("Every matured window is registered.")

    return [rolling], [new_data, windows]


def _decide(study: Study, job: str, instance: dg.DagsterInstance, once: bool) -> dg.RunRequest | dg.SkipReason:
    """With `once`, a run that fails is not launched again for the same data."""
    close_orphans(instance)
    if any(run.job_name == job for run in open_runs(instance)):
        return dg.SkipReason("A run of the study is under way.")
    try:
        pipeline = study.pipeline
        if not pipeline.ledger():
            return dg.SkipReason("The study is not locked yet. Run or lock it once.")
        if _is_current(pipeline):
            last = pipeline.dataset.inputs.last_day
            return dg.SkipReason(f"Nothing new: the data ends on {last}, and every matured window is scored.")
    except Refusal as refusal:
        return dg.SkipReason(str(refusal))
    # A changed past is launched too: the run fails, and says what changed.
    return dg.RunRequest(run_key=pipeline.question.digest if once else None)


def _is_current(pipeline: Pipeline) -> bool:
    lock = pipeline.record.read().lock
    is_locked = lock is not None and lock.digest == pipeline.question.digest and not pipeline.continued[1]
    return is_locked and pipeline.report_shelf.manifest() is not None
