"""A study's assets, generated from the stages. Each does its own stage's work for the selected partitions."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from event_panel.core.errors import Refusal, suggest
from event_panel.orchestration.instance import close_orphans, process_tags
from event_panel.orchestration.metadata import metadata, partition_key
from event_panel.orchestration.outline import Node, Outline, partitions, partitions_name
from event_panel.pipeline.graph import STAGES, needs_lock
from event_panel.pipeline.runner import Runner
from event_panel.pipeline.stage import Stage

RunnerOf = Callable[[str], Runner]  # gives the runner of a run, by the run's id


class Failed(dg.Failure):
    """A refusal, as Dagster shows it."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(str(refusal), allow_retries=False)
        self.refusal = refusal


@contextmanager
def step(stage: Stage, runner_of: RunnerOf, context: Any) -> Iterator[Runner]:
    """Give a step its run's runner, with the study to itself."""
    if context.job_def.executor_def.name == dg.in_process_executor.name:  # otherwise this process ends with the step
        context.instance.add_run_tags(context.run.run_id, process_tags())
    try:
        runner = runner_of(context.run.run_id)
        # The stages before the lock are quick, and fork their workers only in a process without other threads.
        with _terminable(context, is_watched=stage.name != "lock" and needs_lock(stage)), runner.exclusive():
            close_orphans(context.instance, runner.recipe.name)
            yield runner
    except Refusal as refusal:
        raise Failed(refusal) from None


@contextmanager
def _terminable(context: Any, is_watched: bool) -> Iterator[None]:
    """Stop once the run is being terminated. Dagster's own signal can be lost, and never reaches `event-panel run`."""

    def is_terminated() -> bool:
        status = context.instance.get_run_by_id(context.run.run_id).status
        return status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)

    def watch() -> None:
        while not ended.wait(1):
            if is_terminated() and not ended.is_set():
                return signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    if is_terminated():
        raise dg.DagsterExecutionInterruptedError
    ended = threading.Event()
    if is_watched and threading.current_thread() is threading.main_thread():
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def check_results(runner: Runner, stage: Stage) -> list[dict[str, Any]]:
    faults = {name: check.faults(runner.output(stage.name)) for name, check in stage.checks.items()}
    return [
        {"check_name": name, "passed": not each, "metadata": {"faults": each[:50]}} for name, each in faults.items()
    ]


def study_assets(outline: Outline, runner_of: RunnerOf) -> list[dg.AssetsDefinition]:
    return [_asset(outline, stage, runner_of) for stage in STAGES.values()]


def asset_jobs(outline: Outline) -> list[Any]:
    """A job holds one kind of partition, so there are two: the dataset, and all from the lock on."""
    jobs = []
    for name, is_locked in (("dataset", False), ("evaluation", True)):
        nodes = [node for node in outline.nodes() if needs_lock(node.stage) == is_locked]
        selection = dg.AssetSelection.assets(*(node.key for node in nodes)).without_checks()
        if checks := [dg.AssetCheckKey(node.key, check) for node in nodes for check in node.stage.checks]:
            selection |= dg.AssetSelection.checks(*checks)
        jobs.append(dg.define_asset_job(f"{outline.name}_{name}", selection, executor_def=dg.in_process_executor))
    return jobs


def _asset(outline: Outline, stage: Stage, runner_of: RunnerOf) -> dg.AssetsDefinition:
    """One step makes all the selected members of a stage, so that their work shares the cores."""
    nodes = {node.key: node for node in outline.nodes()}
    own, is_split = [node for node in nodes.values() if node.stage is stage], stage.by != "study"

    def dependency(key: dg.AssetKey) -> dg.AssetDep:
        # A backfill idles for 30 seconds wherever an asset waits for partitions of another kind. This one need not
        # wait, as the runner makes whatever it lacks of them.
        is_gathered = not is_split and nodes[key].stage.by != "study"
        return dg.AssetDep(key, partition_mapping=dg.SpecificPartitionsPartitionMapping([]) if is_gathered else None)

    split = dg.DynamicPartitionsDefinition(name=partitions_name(outline.name, stage.by)) if is_split else None
    specs = [
        dg.AssetSpec(
            node.key,
            deps=list(map(dependency, node.reads)),
            description=node.description,
            group_name=outline.name,
            partitions_def=split,
            skippable=bool(node.member),
        )
        for node in own
    ]

    @dg.multi_asset(
        name=f"{outline.name}__{stage.name}",
        specs=specs,
        check_specs=[
            dg.AssetCheckSpec(name, asset=own[0].key, description=each.description)
            for name, each in stage.checks.items()
        ],
        can_subset=bool(own[0].member),
        backfill_policy=dg.BackfillPolicy.single_run() if is_split else None,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with step(stage, runner_of, context) as runner:
            results = _materialize(runner, [node for node in own if node.key in context.selected_asset_keys], context)
        yield from results

    return materialize


def _materialize(runner: Runner, nodes: list[Node], context: Any) -> list[dg.MaterializeResult]:
    stage = nodes[0].stage
    if needs_lock(stage):
        runner.lock()  # a study that no longer matches is told so, whichever partition was asked for
    present = partitions(runner, stage.by)
    keys = [None] if stage.by == "study" else context.partition_keys
    if gone := [key for key in keys if key not in present]:
        raise Refusal(f"the study has no {stage.by} {gone[0]!r} now. {suggest(str(gone[0]), map(str, present))}")
    members = [node.member for node in nodes if node.member]
    output = runner.make(stage.name, [each for key in keys for each in present[key]], members)
    results = []
    for node in nodes:
        for key in keys:
            context.add_asset_metadata(metadata(runner, node, present[key], output), node.key, key)
        checks = [dg.AssetCheckResult(**each) for each in check_results(runner, stage)]
        version = dg.DataVersion(partition_key(runner, node, [])) if stage.by == "study" else None
        results.append(dg.MaterializeResult(asset_key=node.key, check_results=checks, data_version=version))
    return results
