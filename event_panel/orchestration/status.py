"""Shows what is not current: by the check `is_current` on every asset, and by turning its partitions red."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import dagster as dg

from event_panel.core.errors import Refusal
from event_panel.core.home import command
from event_panel.core.text import first_few
from event_panel.core.tracking import ui_url
from event_panel.orchestration.instance import QUIET
from event_panel.orchestration.loaded import LoadedStudy
from event_panel.orchestration.materializations import Materializations
from event_panel.orchestration.metadata import as_code
from event_panel.orchestration.outline import Node, register_partitions
from event_panel.pipeline.graph import needs_lock
from event_panel.pipeline.runner import Runner

CHECK = "is_current"


class Status(NamedTuple):
    shown: Materializations
    why: str = ""  # why the asset is not current, ending in the remedy. Empty if it is
    wrong: tuple[str | None, ...] = ()  # the partitions that must not look green. Those that only await new data may


def currency_checks(study: LoadedStudy) -> dg.AssetChecksDefinition:
    """A sensor reports these without a run. They can also be executed by hand."""
    description = "What the asset shows is of the present recipe and files, and these agree with the lock."
    specs = [dg.AssetCheckSpec(CHECK, asset=node.key, description=description) for node in study.outline.nodes()]

    @dg.multi_asset_check(name=f"{study.outline.name}__{CHECK}", specs=specs, can_subset=True)
    def evaluate(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        keys = {check.asset_key for check in context.selected_asset_check_keys}
        for status in _statuses(study, [node for node in study.outline.nodes() if node.key in keys], context.instance):
            yield dg.AssetCheckResult(**_evaluation(status))

    return evaluate


def refresh(study: LoadedStudy, instance: dg.DagsterInstance) -> str:
    """Bring the partitions, the links and the checks in line with the study's files. Returns the worst news."""
    with suppress(Refusal):
        runner = study.runner()
        for by in ("ticker", "window"):
            register_partitions(runner, by, instance)
    found = _statuses(study, study.outline.nodes(), instance)
    to_turn_red: dict[tuple[str | None, ...], list[Status]] = {}
    for status in found:
        unfinished = status.shown.unfinished()
        if green := tuple(key for key in status.wrong if key not in unfinished):
            to_turn_red.setdefault(green, []).append(status)
        if _record_again(status, unfinished, instance) or not _is_reported(status, instance):
            instance.report_runless_asset_event(dg.AssetCheckEvaluation(**_evaluation(status)))
    for keys, statuses in to_turn_red.items():
        _turn_red(study.outline.name, statuses, keys, instance)
    return next((status.why for status in reversed(found) if status.why), "")


def _statuses(study: LoadedStudy, nodes: list[Node], instance: dg.DagsterInstance) -> list[Status]:
    shown = [Materializations(node, instance) for node in nodes]
    try:
        runner = study.runner()
        mismatch = _mismatch(runner)
        return [_status(each, runner, mismatch) for each in shown]
    except Refusal as refusal:
        check = command(study.files.home, "check", study.files.path)
        why = f"{study.all_faults(refusal)}\nMend this, and then see that nothing is left: {check}"
        return [Status(each, why, tuple(each.latest) if needs_lock(each.node.stage) else ()) for each in shown]


def _mismatch(runner: Runner) -> str:
    """Return how the study differs from its lock. Files that cannot be read are refused."""
    if not runner.ledger() or not runner.diff.changes.all:
        return ""
    try:
        runner.require_agreement()
    except Refusal as refusal:
        return str(refusal)
    return ""


def _status(shown: Materializations, runner: Runner, mismatch: str) -> Status:
    stage, is_edited = shown.node.stage, mismatch and runner.diff.changes.edits
    if mismatch and needs_lock(stage):
        return Status(shown, mismatch, tuple(shown.latest) if is_edited else ())
    if not (outdated := shown.outdated(runner)):
        return Status(shown)
    which = "" if outdated == [None] else f" for {', '.join(first_few(list(map(str, outdated)), 5))}"
    remedy = mismatch or f"Bring it up to date: {command(runner.home, 'run', runner.recipe.path)}"
    wrong = tuple(outdated) if is_edited or stage.by == "window" else ()
    return Status(shown, f"What is shown{which} was made from other data, settings or code.\n{remedy}", wrong)


def _evaluation(status: Status) -> dict[str, Any]:
    """Dagster shows a description as one line, so the metadata has the same text line by line."""
    return {
        "asset_key": status.shown.node.key,
        "check_name": CHECK,
        "passed": not status.why,
        "description": status.why.replace("\n", " | ") or None,
        "metadata": {"why": as_code(status.why)} if status.why else {},
    }


def _is_reported(status: Status, instance: dg.DagsterInstance) -> bool:
    """A check counts only if it is later than the asset's last materialization. One never made needs none."""
    last = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(status.shown.node.key, CHECK))
    if not (evaluation := last and last.event and last.event.asset_check_evaluation):
        return not status.why and not status.shown.latest
    is_later = all(record.timestamp < last.event.timestamp for record in status.shown.latest.values())
    return is_later and evaluation.description == _evaluation(status)["description"]


def _record_again(status: Status, unfinished: set[str | None], instance: dg.DagsterInstance) -> bool:
    """Repeat the materializations that are red although current, or whose links point to where MLflow used to listen.

    Returns whether there were any.
    """
    key, repeated = status.shown.node.key, False
    for partition, record in status.shown.latest.items():
        event = record.asset_materialization
        links = {
            name: dg.MetadataValue.url(f"{ui_url()}/#/{each.url.partition('/#/')[2]}")
            for name, each in event.metadata.items()
            if isinstance(each, dg.UrlMetadataValue) and not each.url.startswith(f"{ui_url()}/#/")
        }
        if partition in unfinished:
            run = instance.get_run_by_id(instance.get_latest_planned_materialization_info(key, partition).run_id)
            is_due = not status.why and (run is None or run.is_finished)
        else:
            is_due = bool(links)
        if is_due:
            instance.report_runless_asset_event(event.with_metadata({**event.metadata, **links}))
            repeated = True
    return repeated


def _turn_red(study: str, statuses: list[Status], keys: tuple[str | None, ...], instance: dg.DagsterInstance) -> None:
    """The Catalog and the Partitions tab draw no checks. They are red only where a run failed, so one is made to."""
    names = [key for key in keys if key is not None]
    split = dg.StaticPartitionsDefinition(names) if names else None

    @dg.multi_asset(
        name="not_current", specs=[dg.AssetSpec(each.shown.node.key, partitions_def=split) for each in statuses]
    )
    def fail() -> Iterator[dg.MaterializeResult]:
        yield from ()
        raise dg.Failure(statuses[-1].why, allow_retries=False)

    job = dg.Definitions([fail], jobs=[dg.define_asset_job(f"{study}_not_current")]).resolve_job_def(
        f"{study}_not_current"
    )
    span = (
        {"dagster/asset_partition_range_start": names[0], "dagster/asset_partition_range_end": names[-1]}
        if names
        else {}
    )
    job.execute_in_process(QUIET, instance, tags=span, raise_on_error=False)
