"""Runs a study's graph in this process, skipping the partitions that are current. It needs no daemon."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import dagster as dg

from event_panel.orchestration import metadata, partitions
from event_panel.orchestration.assets import Failed, StudyAssets
from event_panel.orchestration.instance import close_orphans, open_instance, process_tags
from event_panel.stages.pipeline import Pipeline

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
log = logging.getLogger("event_panel")


def execute(pipeline: Pipeline, instance: dg.DagsterInstance | None = None) -> Path:
    """Returns the report."""
    with pipeline.turn():
        if pipeline.lock() == "lock":
            log.info(f"Locked the study in {pipeline.record.lock_file}")
        with nullcontext(instance) if instance else open_instance(pipeline.store.home) as records:
            _materialize(pipeline, records)
        return pipeline.report()


def _materialize(pipeline: Pipeline, instance: dg.DagsterInstance) -> None:
    close_orphans(instance)
    partitions.register_windows(pipeline, instance)
    assets, experiment = StudyAssets(pipeline), pipeline.experiment
    definitions = dg.Definitions(
        [*assets.dataset, *assets.evaluation], jobs=assets.jobs(), executor=dg.in_process_executor
    )

    def shown(key: dg.AssetKey, name: str, partition: str | None = None) -> Any:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
        records = instance.fetch_materializations(wanted, limit=1).records
        return getattr(records[0].asset_materialization.metadata.get(name), "value", None) if records else None

    def run(half: str, keys: Sequence[str]) -> None:
        tags = {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
        job = definitions.resolve_job_def(f"{assets.name}_{half}")
        try:
            job.execute_in_process(QUIET, instance, tags=tags | process_tags())
        except Failed as failed:
            raise failed.refusal from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None

    if shown(assets.key("panel"), "hash") != pipeline.dataset.digest:
        current = _current_tickers(instance, assets)
        run("dataset", [key for key in assets.groups if key not in current] or list(assets.groups)[-1:])
    stale = [
        window
        for window in experiment.folds
        if any(
            shown(assets.arm_key(arm), "hash", window) != metadata.fits_digest(experiment.trials(arm, window))
            for arm in experiment.arms
        )
    ]
    if stale or not pipeline.has_results() or shown(assets.key("report"), "ledger") != pipeline.ledger()[-1]["hash"]:
        run("evaluation", stale or list(experiment.folds)[-1:])


def _current_tickers(instance: dg.DagsterInstance, assets: StudyAssets) -> set[str]:
    """The partitions whose latest record, in every stage, is of the present data and settings."""
    current = set(assets.groups)
    for stage in ("asset_events", "sequences", "labels"):
        latest: dict[str, Any] = {}
        for record in (
            instance.fetch_materializations(assets.key(stage), limit=len(assets.groups)).records if current else ()
        ):
            latest.setdefault(record.partition_key, record.asset_materialization.metadata["version"].value)
        current = {
            key for key in current if latest.get(key) == metadata.ticker_version(assets.pipeline, assets.groups[key])
        }
    return current
