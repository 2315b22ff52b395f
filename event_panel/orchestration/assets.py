"""A study's assets and jobs, generated from the list of stages. Each asset does its own stage's work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from event_panel.core.errors import Refusal, suggest
from event_panel.orchestration import partitions
from event_panel.orchestration.instance import close_orphans, process_tags
from event_panel.orchestration.metadata import as_metadata
from event_panel.orchestration.outline import Node, Outline
from event_panel.stages.catalog import STAGES
from event_panel.stages.pipeline import Pipeline
from event_panel.stages.stage import Selection, Stage

VERSION = "version"  # the entry of the metadata by which a record is known to be current


class Failed(dg.Failure):
    """A refusal, as Dagster shows it."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(str(refusal), allow_retries=False)
        self.refusal = refusal


@contextmanager
def working(present: Callable[[], Pipeline], context: Any) -> Iterator[Pipeline]:
    """The study's pipeline, during its turn."""
    context.instance.add_run_tags(context.run.run_id, process_tags())
    try:
        pipeline = present()
        with pipeline.turn():
            close_orphans(context.instance, pipeline.recipe.name)
            yield pipeline
    except Refusal as refusal:
        raise Failed(refusal) from None


def selection_of(node: Node, group: list[str]) -> Selection:
    return Selection(group, [node.member] if node.member else [])


def job_of(stage: Stage) -> str:
    """A job holds one kind of partition, so there are two: the dataset, and all from the lock on."""
    is_later = stage.name == "lock" or stage.by == "window"
    return "evaluation" if is_later or any(job_of(STAGES[read]) == "evaluation" for read in stage.reads) else "dataset"


def study_assets(
    outline: Outline, present: Callable[[], Pipeline], tickers: Sequence[str] = ()
) -> list[dg.AssetsDefinition]:
    """`present` gives the pipeline of the files as they are when a step runs.

    `tickers` are the registered partitions, where they are known. Dagster would read them again for each one.
    """
    nodes = outline.nodes()
    partitioned = {by: partitions.definition(outline.name, by) for by in ("study", "ticker", "window")}
    if tickers:
        partitioned["ticker"] = dg.StaticPartitionsDefinition(list(tickers))
    return [_asset(outline.name, stage, nodes, partitioned[stage.by], present) for stage in STAGES.values()]


def asset_jobs(outline: Outline) -> list[Any]:
    jobs = []
    for job in ("dataset", "evaluation"):
        nodes = [node for node in outline.nodes() if job_of(node.stage) == job]
        selection = dg.AssetSelection.assets(*(node.key for node in nodes)).without_checks()
        if checks := [dg.AssetCheckKey(node.key, name) for node in nodes for name in node.stage.checks]:
            selection |= dg.AssetSelection.checks(*checks)
        jobs.append(dg.define_asset_job(f"{outline.name}_{job}", selection, executor_def=dg.in_process_executor))
    return jobs


def _asset(
    study: str,
    stage: Stage,
    nodes: list[Node],
    partitioned: dg.PartitionsDefinition | None,
    present: Callable[[], Pipeline],
) -> dg.AssetsDefinition:
    """One step makes all the selected members of a stage, so that their work shares the cores."""
    own, kinds = [node for node in nodes if node.stage is stage], {node.key: node.stage.by for node in nodes}
    has_members = own[0].member is not None

    def dependency(key: dg.AssetKey) -> dg.AssetDep:
        reads_all = {kinds[key], stage.by} == {"ticker", "window"}
        return dg.AssetDep(key, partition_mapping=dg.AllPartitionMapping() if reads_all else None)

    specs = [
        dg.AssetSpec(
            node.key,
            deps=list(map(dependency, node.reads)),
            description=node.description,
            group_name=study,
            partitions_def=partitioned,
            skippable=has_members,
        )
        for node in own
    ]
    checks = [
        dg.AssetCheckSpec(name, asset=own[0].key, description=check.description) for name, check in stage.checks.items()
    ]
    policy = None if stage.by == "study" else dg.BackfillPolicy.single_run()

    @dg.multi_asset(
        name=f"{study}__{stage.name}", specs=specs, check_specs=checks, can_subset=has_members, backfill_policy=policy
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with working(present, context) as pipeline:
            results = _materialize(pipeline, [node for node in own if node.key in context.selected_asset_keys], context)
        yield from results

    return step


def _materialize(pipeline: Pipeline, nodes: list[Node], context: Any) -> list[dg.MaterializeResult]:
    stage = nodes[0].stage
    if job_of(stage) == "evaluation":
        pipeline.lock()  # a study that no longer matches is told so, whichever partition was asked for
    present = partitions.groups(pipeline, stage.by)
    keys = [None] if stage.by == "study" else context.partition_keys
    if gone := [key for key in keys if key not in present]:
        raise Refusal(f"the study has no {stage.by} {gone[0]!r} now. {suggest(str(gone[0]), map(str, present))}")
    members = [node.member for node in nodes if node.member]
    pipeline.make(stage.name, [each for key in keys for each in present[key]], members)
    results = []
    for node in nodes:
        for key in keys:
            selection = selection_of(node, present[key])
            version = pipeline.version(stage.name, selection)
            context.add_asset_metadata(as_metadata(stage.show(pipeline, selection)) | {VERSION: version}, node.key, key)
        faults = {name: check.faults(pipeline) for name, check in stage.checks.items()}
        checked = [
            dg.AssetCheckResult(check_name=name, passed=not found, metadata={"faults": found[:50]})
            for name, found in faults.items()
        ]
        data_version = dg.DataVersion(version) if stage.by == "study" else None
        results.append(dg.MaterializeResult(asset_key=node.key, check_results=checked, data_version=data_version))
    return results
