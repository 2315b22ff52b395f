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
from event_panel.core.text import first_few
from event_panel.core.tracking import ui_url
from event_panel.governance.commitment import command
from event_panel.orchestration import partitions
from event_panel.orchestration.assets import job_of
from event_panel.orchestration.freshness import Records
from event_panel.orchestration.loaded import SENSOR_SECONDS, LoadedStudy
from event_panel.orchestration.metadata import as_code

CHECK = "is_current"


class Status(NamedTuple):
    records: Records
    why: str  # why the asset is not current, ending in the remedy. Empty if it is


def statuses(study: LoadedStudy, instance: dg.DagsterInstance) -> list[Status]:
    records = [Records(node, instance) for node in study.outline.nodes()]
    home, path = study.files.home, study.files.path
    try:
        pipeline = study.pipeline()
        pipeline.dataset.build()
    except Refusal as refusal:
        why = (
            f"{study.all_faults(refusal)}\nMend this, and then see that nothing is left: {command(home, 'check', path)}"
        )
        return [Status(each, why) for each in records]
    mismatch = ""
    try:
        pipeline.require_agreement()
    except Refusal as refusal:
        mismatch = str(refusal)
    found = []
    for each in records:
        if mismatch and job_of(each.node.stage) == "evaluation":
            found.append(Status(each, mismatch))
        elif outdated := each.outdated(pipeline):
            which = f" for {', '.join(first_few(list(map(str, outdated)), 5))}" if outdated != [None] else ""
            remedy = mismatch or f"Bring it up to date: {command(home, 'run', path)}"
            found.append(Status(each, f"What is shown{which} was made from other data, settings or code.\n{remedy}"))
        else:
            found.append(Status(each, ""))
    return found


def currency_checks(study: LoadedStudy) -> dg.AssetChecksDefinition:
    """A sensor reports these without a run. They can also be executed by hand."""
    description = "What the asset shows is of the present recipe and files, and these agree with the lock."
    specs = [dg.AssetCheckSpec(CHECK, asset=node.key, description=description) for node in study.outline.nodes()]

    @dg.multi_asset_check(name=f"{study.outline.name}__{CHECK}", specs=specs, can_subset=True)
    def evaluate(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        for status in statuses(study, context.instance):
            if dg.AssetCheckKey(status.records.node.key, CHECK) in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(**_evaluation(status))

    return evaluate


def _evaluation(status: Status) -> dict[str, object]:
    description = as_code(status.why) if status.why else None
    return {
        "asset_key": status.records.node.key,
        "check_name": CHECK,
        "passed": not status.why,
        "description": description,
    }


def refresh(study: LoadedStudy, instance: dg.DagsterInstance) -> str:
    """Bring the partitions, the links and the checks in line with the study's files. Returns the worst news."""
    with suppress(Refusal):
        for by in ("ticker", "window"):
            partitions.register(study.pipeline(), by, instance)
    found = statuses(study, instance)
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
        if is_outdated() and (url := os.environ.get("EVENT_PANEL_DAGSTER_URL")):
            # The reload stops this process, so it cannot be waited for.
            location = context.code_location_origin.location_name
            threading.Thread(target=_reload, args=(url, location), daemon=True).start()
            return dg.SkipReason("The recipe has changed, and the definitions are being loaded again.")
        news = study.unless_unchanged(
            context, lambda: dg.SkipReason(refresh(study, context.instance) or "All is current.")
        )
        return dg.SkipReason("The recipe has changed. Reload the definitions.") if is_outdated() else news

    return watch


def _reload(url: str, location: str) -> None:
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    address = urlsplit(url)
    try:
        client = DagsterGraphQLClient(str(address.hostname), address.port, use_https=address.scheme == "https")
        client.reload_repository_location(location)
    except DagsterGraphQLClientError as error:
        logging.getLogger("event_panel").warning(f"Dagster at {url} did not reload the definitions: {error}")
