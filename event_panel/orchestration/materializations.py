"""What Dagster shows of an asset, and whether that is of the present data and settings. The runner's keys decide."""

from collections.abc import Collection
from typing import Any

import dagster as dg

from event_panel.orchestration.metadata import KEY, partition_key
from event_panel.orchestration.outline import Node, partitions
from event_panel.pipeline.runner import Runner

PAGE = 500


class Materializations:
    """An asset's latest materialization of each partition."""

    def __init__(self, node: Node, instance: dg.DagsterInstance) -> None:
        self.node, self.instance = node, instance
        if node.stage.by == "study":
            records = instance.fetch_materializations(node.key, limit=1).records
        else:
            ids = list(self._latest_ids(dg.DagsterEventType.ASSET_MATERIALIZATION).values())
            pages = [
                dg.AssetRecordsFilter(node.key, storage_ids=ids[at : at + PAGE]) for at in range(0, len(ids), PAGE)
            ]
            records = [record for page in pages for record in instance.fetch_materializations(page, PAGE).records]
        self.latest: dict[str | None, Any] = {record.partition_key: record for record in records}

    def outdated(self, runner: Runner) -> list[str | None]:
        """Return the partitions that were made from other data, settings or code."""
        present = partitions(runner, self.node.stage.by) if self.latest else {}
        shown = {key: record.asset_materialization.metadata.get(KEY) for key, record in self.latest.items()}
        return [
            key
            for key, group in present.items()
            if key in shown and getattr(shown[key], "value", None) != partition_key(runner, self.node, group)
        ]

    def unfinished(self) -> set[str | None]:
        """Return the partitions that a run has set out to make again, and has not. Dagster shows them red or busy."""
        if self.node.stage.by == "study":
            info = self.instance.get_latest_planned_materialization_info(self.node.key)
            planned: dict[str | None, int] = {None: info.storage_id if info else 0}
        else:
            planned = self._latest_ids(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
        return {key for key, record in self.latest.items() if planned.get(key, 0) > record.storage_id}

    def due(self, runner: Runner) -> Collection[str | None]:
        """Return the partitions that a run of the whole study makes: the missing, outdated and unfinished ones.

        An asset without partitions is also made again after one that it reads, or Dagster would call it unsynced.
        """
        present = partitions(runner, self.node.stage.by)
        if None in present and (None not in self.latest or self._is_older_than_its_reads()):
            return [None]
        stale = {*self.unfinished(), *self.outdated(runner)}
        return [key for key in present if key not in self.latest or key in stale]

    def _is_older_than_its_reads(self) -> bool:
        reads = (
            record.asset_entry.last_materialization_storage_id
            for record in self.instance.get_asset_records(self.node.reads)
        )
        return bool(self.node.reads) and any((each or 0) > self.latest[None].storage_id for each in reads)

    def _latest_ids(self, kind: dg.DagsterEventType) -> dict[Any, int]:
        return dict(self.instance.get_latest_storage_id_by_partition(self.node.key, kind))
