"""Which of Dagster's records are of the present data and settings. The stages' own versions decide."""

from typing import Any

import dagster as dg

from event_panel.orchestration import partitions
from event_panel.orchestration.assets import VERSION, selection_of
from event_panel.orchestration.outline import Node
from event_panel.stages.pipeline import Pipeline

PAGE = 500


class Records:
    """An asset's latest materializations, by partition."""

    def __init__(self, node: Node, instance: dg.DagsterInstance) -> None:
        self.node, self.instance = node, instance
        if node.stage.by == "study":
            records = instance.fetch_materializations(node.key, limit=1).records
        else:
            ids = list(self._latest_ids(dg.DagsterEventType.ASSET_MATERIALIZATION).values())
            pages = (
                dg.AssetRecordsFilter(node.key, storage_ids=ids[at : at + PAGE]) for at in range(0, len(ids), PAGE)
            )
            records = [record for page in pages for record in instance.fetch_materializations(page, PAGE).records]
        self.latest: dict[str | None, Any] = {record.partition_key: record for record in records}

    def outdated(self, pipeline: Pipeline) -> list[str | None]:
        """The partitions whose record was made from other data, settings or code."""
        if not self.latest:
            return []
        node, found = self.node, []
        for key, group in partitions.groups(pipeline, node.stage.by).items():
            if record := self.latest.get(key):
                recorded = getattr(record.asset_materialization.metadata.get(VERSION), "value", None)
                if recorded != pipeline.version(node.stage.name, selection_of(node, group)):
                    found.append(key)
        return found

    def due(self, pipeline: Pipeline) -> set[str | None]:
        """The partitions that are outdated or missing, or that a run has left red."""
        if self.node.stage.by == "study":
            planned = self.instance.get_latest_planned_materialization_info(self.node.key)
            tried: dict[str | None, int] = {None: planned.storage_id if planned else 0}
        else:
            tried = self._latest_ids(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
        unfinished = {
            key
            for key in partitions.groups(pipeline, self.node.stage.by)
            if key not in self.latest or tried.get(key, 0) > self.latest[key].storage_id
        }
        return unfinished | set(self.outdated(pipeline))

    def _latest_ids(self, kind: dg.DagsterEventType) -> dict[Any, int]:
        return dict(self.instance.get_latest_storage_id_by_partition(self.node.key, kind))
