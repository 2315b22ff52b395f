"""The check `is_current` on every asset, and the sensor that keeps it and the rest of the graph up to date."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import dagster as dg

from event_panel.core.errors import Refusal
from event_panel.core.shell import command
from event_panel.core.text import first_few
from event_panel.core.tracking import ui_url
from event_panel.orchestration import partitions
from event_panel.orchestration.assets import job_of
from event_panel.orchestration.freshness import Records
from event_panel.orchestration.loaded import SENSOR_SECONDS, LoadedStudy
from event_panel.orchestration.metadata import as_code
from event_panel.orchestration.outline import Node
from event_panel.stages.pipeline import Pipeline

CHECK = "is_current"


class Status(NamedTuple):
    records: Records
    why: str  # why the asset is not current, ending in the remedy. Empty if it is


def statuses(study: LoadedStudy, nodes: list[Node], instance: dg.DagsterInstance) -> list[Status]:
    records = [Records(node, instance) for node in nodes]
    try:
        pipeline = study.pipeline()
        mismatch = _mismatch(pipeline)
        return [Status(each, _why_not_current(each, pipeline, mismatch)) for each in records]
    except Refusal as refusal:
        check = command(study.files.home, "check", study.files.path)
        why = f"{study.all_faults(refusal)}\nMend this, and then see that nothing is left: {check}"
        return [Status(each, why) for each in records]


def _mismatch(pipeline: Pipeline) -> str:
    """How the study differs from its lock. Files that cannot be read are refused."""
    commitment = pipeline.commitment
    if commitment.changes.own or commitment.changes.upgrade:
        try:
            pipeline.require_agreement()
        except Refusal as refusal:
            return str(refusal)
    return ""


def _why_not_current(records: Records, pipeline: Pipeline, mismatch: str) -> str:
    if mismatch and job_of(records.node.stage) == "evaluation":
        return mismatch
    if not (outdated := records.outdated(pipeline)):
        return ""
    which = "" if outdated == [None] else f" for {', '.join(first_few(list(map(str, outdated)), 5))}"
    remedy = mismatch or f"Bring it up to date: {command(pipeline.home, 'run', pipeline.recipe.path)}"
    return f"What is shown{which} was made from other data, settings or code.\n{remedy}"


def currency_checks(study: LoadedStudy) -> dg.AssetChecksDefinition:
    """A sensor reports these without a run. They can also be executed by hand."""
    description = "What the asset shows is of the present recipe and files, and these agree with the lock."
    specs = [dg.AssetCheckSpec(CHECK, asset=node.key, description=description) for node in study.outline.nodes()]

    @dg.multi_asset_check(name=f"{study.outline.name}__{CHECK}", specs=specs, can_subset=True)
    def evaluate(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        keys = {check.asset_key for check in context.selected_asset_check_keys}
        for status in statuses(study, [node for node in study.outline.nodes() if node.key in keys], context.instance):
            yield dg.AssetCheckResult(**_evaluation(status))

    return evaluate


def _evaluation(status: Status) -> dict[str, object]:
    """Dagster shows a description as one line, so the metadata has the same text line by line."""
    return {
        "asset_key": status.records.node.key,
        "check_name": CHECK,
        "passed": not status.why,
        "description": status.why.replace("\n", " | ") or None,
        "metadata": {"why": as_code(status.why)} if status.why else {},
    }


def refresh(study: LoadedStudy, instance: dg.DagsterInstance) -> str:
    """Bring the partitions, the links and the checks in line with the study's files. Returns the worst news."""
    with suppress(Refusal):
        for by in ("ticker", "window"):
            partitions.register(study.pipeline(), by, instance)
    found = statuses(study, study.outline.nodes(), instance)
    for status in found:
        is_relinked = _relink(status.records, instance)
        if (status.why or status.records.latest) and (is_relinked or not _is_reported(status, instance)):
            instance.report_runless_asset_event(dg.AssetCheckEvaluation(**_evaluation(status)))
    return next((status.why for status in reversed(found) if status.why), "")


def _is_reported(status: Status, instance: dg.DagsterInstance) -> bool:
    """A check counts only if it is later than the asset's last materialization."""
    last = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(status.records.node.key, CHECK))
    evaluation = last and last.event and last.event.asset_check_evaluation
    if not evaluation or evaluation.description != _evaluation(status)["description"]:
        return False
    return all(record.timestamp < last.event.timestamp for record in status.records.latest.values())


def _relink(records: Records, instance: dg.DagsterInstance) -> bool:
    """Record an asset again if its links point to where MLflow used to listen. Returns whether any did."""
    is_relinked = False
    for record in records.latest.values():
        shown = record.asset_materialization
        links = {
            name: dg.MetadataValue.url(f"{ui_url()}/#/{each.url.partition('/#/')[2]}")
            for name, each in shown.metadata.items()
            if isinstance(each, dg.UrlMetadataValue) and not each.url.startswith(f"{ui_url()}/#/")
        }
        if links:
            instance.report_runless_asset_event(shown.with_metadata({**shown.metadata, **links}))
            is_relinked = True
    return is_relinked


def status_sensor(study: LoadedStudy, is_outdated: Callable[[], bool]) -> dg.SensorDefinition:
    """`is_outdated` says whether loading the definitions again would give another graph."""

    @dg.sensor(
        name=f"{study.outline.name}_windows",
        minimum_interval_seconds=SENSOR_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Keeps the tickers, the windows and the checks `is_current` up to date. It launches nothing."""
        needs_reload = is_outdated()
        if needs_reload and (url := os.environ.get("EVENT_PANEL_DAGSTER_URL")):
            # The reload stops this process, so it cannot be waited for.
            location = context.code_location_origin.location_name
            threading.Thread(target=_reload, args=(url, location), daemon=True).start()
            return dg.SkipReason("The recipe has changed, and the definitions are being loaded again.")
        news = study.unless_unchanged(
            context, lambda: dg.SkipReason(refresh(study, context.instance) or "All is current.")
        )
        return dg.SkipReason("The recipe has changed. Reload the definitions.") if needs_reload else news

    return watch


def _reload(url: str, location: str) -> None:
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    address = urlsplit(url)
    try:
        client = DagsterGraphQLClient(str(address.hostname), address.port, use_https=address.scheme == "https")
        client.reload_repository_location(location)
    except DagsterGraphQLClientError as error:
        logging.getLogger("event_panel").warning(f"Dagster at {url} did not reload the definitions: {error}")
