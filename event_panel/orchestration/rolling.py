"""The job that runs a whole study, and the schedule and sensor that launch it."""

from itertools import takewhile
from typing import Any

import dagster as dg

from event_panel.core.digest import SOURCE, digest
from event_panel.core.errors import Refusal
from event_panel.core.shell import command
from event_panel.dataset.input_files import files_digest
from event_panel.governance.ledger import count_amendments
from event_panel.orchestration.assets import working
from event_panel.orchestration.execution import execute
from event_panel.orchestration.freshness import Records
from event_panel.orchestration.history import ATTEMPTS, latest_attempts
from event_panel.orchestration.instance import OWN_RUN_TAG, close_orphans, open_runs
from event_panel.orchestration.loaded import SENSOR_SECONDS, LoadedStudy
from event_panel.recipe.schema import Schedule
from event_panel.stages.pipeline import Pipeline

STATE_TAG = "event_panel/state"


def study_job(study: LoadedStudy) -> dg.JobDefinition:
    name = study.outline.name

    @dg.op(name=f"{name}__run")
    def run(context: dg.OpExecutionContext) -> None:
        with working(study.pipeline, context) as pipeline:
            context.log.info("Report: %s", execute(pipeline, context))

    description = "Materializes every asset that is not current, as `event-panel run` does."

    @dg.job(name=f"{name}_study", description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        run()

    return job


def triggers(study: LoadedStudy, job: dg.JobDefinition) -> tuple[dg.ScheduleDefinition, dg.SensorDefinition]:
    """Both start switched on if the recipe has a schedule."""
    name, given = study.outline.name, study.outline.schedule
    when, status = Schedule(**given or {}), "RUNNING" if given else "STOPPED"

    @dg.schedule(
        when.cron,
        name=f"{name}_rolling",
        job=job,
        execution_timezone=when.timezone,
        default_status=dg.DefaultScheduleStatus[status],
    )
    def rolling(context: dg.ScheduleEvaluationContext) -> Any:
        """Looks for new data at the recipe's times, and tries again whatever has failed."""
        return _if_busy(study, context.instance) or _decide(study, context.instance, may_give_up=False)

    @dg.sensor(
        name=f"{name}_new_data",
        job=job,
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus[status],
    )
    def new_data(context: dg.SensorEvaluationContext) -> Any:
        """Looks for new data whenever the recipe, its files or its lock change."""
        return _if_busy(study, context.instance) or study.unless_unchanged(
            context, lambda: _decide(study, context.instance, may_give_up=True)
        )

    return rolling, new_data


def _if_busy(study: LoadedStudy, instance: dg.DagsterInstance) -> dg.SkipReason | None:
    name = study.outline.name
    close_orphans(instance, name)
    if runs := [run for run in open_runs(instance) if run.job_name == f"{name}_study"]:
        return dg.SkipReason(f"The run {runs[0].run_id[:8]} of the study is under way.")
    return None


def _decide(study: LoadedStudy, instance: dg.DagsterInstance, may_give_up: bool) -> dg.RunRequest | dg.SkipReason:
    """A study that will be refused is launched once all the same: the run turns red, and says why."""
    try:
        pipeline = study.pipeline()
        if not (ledger := pipeline.ledger()):
            return dg.SkipReason("The study is not locked yet. Run or lock it once.")
        state = digest(SOURCE, pipeline.recipe.text, files_digest(pipeline.recipe), count_amendments(ledger))[:16]
    except Refusal as refusal:
        return dg.SkipReason(str(refusal))
    fault = None
    try:
        pipeline.require_agreement()
        if not any(Records(node, instance).due(pipeline) for node in study.outline.nodes()):
            return dg.SkipReason(_nothing_new(pipeline))
    except Refusal as refusal:
        fault = str(refusal)
    latest = latest_attempts(study.outline.name, instance)
    tried = list(takewhile(lambda run: run.tags.get(STATE_TAG) == state, latest))
    if may_give_up and fault and tried:
        return dg.SkipReason(f"The last run met these same files, and was refused.\n{fault}")
    if may_give_up and len(tried) == ATTEMPTS:
        run = command(pipeline.home, "run", pipeline.recipe.path)
        return dg.SkipReason(f"{ATTEMPTS} runs on these files did not finish. See why in their logs, and then: {run}")
    return dg.RunRequest(tags={STATE_TAG: state, OWN_RUN_TAG: study.outline.name})


def _nothing_new(pipeline: Pipeline) -> str:
    return f"Nothing new: the data ends on {pipeline.dataset.inputs.last_day}, and every matured window is scored."
