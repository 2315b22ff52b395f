"""The schedule and the sensor that launch a study on new data, and the sensor that keeps its graph up to date."""

import json
import os
import threading
from collections.abc import Callable
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

import dagster as dg

from event_panel.core.digest import SOURCE, digest
from event_panel.core.errors import Refusal
from event_panel.core.files import stamp
from event_panel.core.home import command
from event_panel.core.tracking import ui_url
from event_panel.dataset.input_files import files_digest
from event_panel.lock.ledger import count_amendments
from event_panel.orchestration.execution import ATTEMPTS, is_anything_due, latest_attempts
from event_panel.orchestration.instance import OWN_RUN_TAG, close_orphans, open_runs
from event_panel.orchestration.loaded import LoadedStudy
from event_panel.orchestration.status import refresh
from event_panel.pipeline.runner import Runner
from event_panel.recipe.schema import Schedule

STATE_TAG = "event_panel/state"
SENSOR_SECONDS = 10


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
        return _if_busy(study, context.instance) or _unless_unchanged(
            study, context, lambda: _decide(study, context.instance, may_give_up=True)
        )

    return rolling, new_data


def status_sensor(study: LoadedStudy, needs_reload: Callable[[], bool]) -> dg.SensorDefinition:
    """`needs_reload` says whether loading the definitions again would give another graph."""
    failures: list[str] = []  # why the last reload that this process asked for did not happen

    @dg.sensor(
        name=f"{study.outline.name}_windows",
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Keeps the tickers, the windows and the checks `is_current` up to date. It trains nothing."""
        is_changed, url, failure = needs_reload(), os.environ.get("EVENT_PANEL_DAGSTER_URL"), "".join(failures)
        if is_changed and url:
            # A reload stops this process, so it cannot be waited for.
            location = context.code_location_origin.location_name
            threading.Thread(target=_reload, args=(url, location, failures), daemon=True).start()
            if not failure:
                return dg.SkipReason("The recipe has changed, and the definitions are being loaded again.")
        news = _unless_unchanged(
            study, context, lambda: dg.SkipReason(refresh(study, context.instance) or "All is current.")
        )
        return (
            dg.SkipReason(f"The recipe has changed. Reload the definitions. {failure}".strip()) if is_changed else news
        )

    return watch


def _reload(url: str, location: str, failures: list[str]) -> None:
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError, ReloadRepositoryLocationStatus

    address = urlsplit(url)
    options: dict[str, Any] = {"use_https": address.scheme == "https", "path_prefix": address.path.rstrip("/")}
    try:
        outcome = DagsterGraphQLClient(str(address.hostname), address.port, **options).reload_repository_location(
            location
        )
        failure = None if outcome.status == ReloadRepositoryLocationStatus.SUCCESS else str(outcome.message)
    except (DagsterGraphQLClientError, OSError) as error:
        failure = str(error)
    if failure:
        failures[:] = [f"Dagster at {url} did not do so when it was asked: {' '.join(failure.split())[:300]}"]


def _unless_unchanged(study: LoadedStudy, context: dg.SensorEvaluationContext, decide: Callable[[], Any]) -> Any:
    """Repeat a sensor's last reason to skip, for as long as no file has changed and no run has moved."""

    def stamps() -> Any:
        try:
            return study.files.runner().stamps(), study.outline
        except Refusal as refusal:
            return str(refusal), stamp(study.files.path)

    runs, before = context.instance.get_run_records(limit=1, order_by="update_timestamp"), stamps()
    seen = digest(SOURCE, ui_url(), before, [(each.storage_id, str(each.update_timestamp)) for each in runs])
    last_seen, reason = json.loads(context.cursor or "[null, null]")
    if seen == last_seen:
        return dg.SkipReason(reason)
    decision = decide()
    if isinstance(decision, dg.SkipReason):
        context.update_cursor(json.dumps([seen, decision.skip_message]))
    elif stamps() != before:
        return dg.SkipReason("The files changed while they were read.")
    return decision


def _if_busy(study: LoadedStudy, instance: dg.DagsterInstance) -> dg.SkipReason | None:
    name = study.outline.name
    close_orphans(instance, name)
    if runs := [run for run in open_runs(instance) if run.job_name == f"{name}_study"]:
        return dg.SkipReason(f"The run {runs[0].run_id[:8]} of the study is under way.")
    return None


def _decide(study: LoadedStudy, instance: dg.DagsterInstance, may_give_up: bool) -> dg.RunRequest | dg.SkipReason:
    """A study that will be refused is launched once all the same: the run turns red, and says why."""
    try:
        runner = study.runner()
        if not (ledger := runner.ledger()):
            return dg.SkipReason("The study is not locked yet. Run or lock it once.")
        state = digest(SOURCE, runner.recipe.text, files_digest(runner.recipe), count_amendments(ledger))[:16]
    except Refusal as refusal:
        return dg.SkipReason(str(refusal))
    fault, run = None, command(runner.home, "run", runner.recipe.path)
    try:
        runner.require_agreement()
        if not _has_news(runner) or not is_anything_due(runner, study.outline, instance):
            return dg.SkipReason(_nothing_new(runner, run))
    except Refusal as refusal:
        fault = str(refusal)
    tried = list(
        takewhile(lambda each: each.tags.get(STATE_TAG) == state, latest_attempts(study.outline.name, instance))
    )
    if may_give_up and fault and tried:
        return dg.SkipReason(f"The last run met these same files, and was refused.\n{fault}")
    if may_give_up and len(tried) == ATTEMPTS:
        return dg.SkipReason(f"{ATTEMPTS} runs on these files did not finish. See why in their logs, and then: {run}")
    return dg.RunRequest(tags={STATE_TAG: state, OWN_RUN_TAG: study.outline.name})


def _has_news(runner: Runner) -> bool:
    """Whether new data or an amendment has come since the first lock. The lock alone starts nothing."""
    diff = runner.diff
    is_recorded = any(entry["kind"] in ("extension", "amendment", "revision", "rescaling") for entry in runner.ledger())
    return is_recorded or diff.has_new_data or bool(diff.reconciled.revisions or diff.reconciled.rescaled)


def _nothing_new(runner: Runner, run: str) -> str:
    opening = f"Nothing new: the data ends on {runner.inputs.last_day}"
    if not runner.published("results" if runner.recipe.trains else "report"):
        return f"{opening}. The study is run when later data or an amendment comes, or now by: {run}"
    if waiting := runner.dataset.settling_folds:
        return f"{opening}. The test window {waiting[0].name} has matured, and is scored once its data has settled."
    return f"{opening}, and {'every matured window is scored' if runner.recipe.trains else 'the effects are measured'}."
