"""A study as a code location holds it: the graph that was loaded, and the files as they are now."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from event_panel.core.digest import SOURCE, digest
from event_panel.core.errors import Refusal
from event_panel.core.files import stamp
from event_panel.core.tracking import ui_url
from event_panel.inspection.overview import check
from event_panel.orchestration.outline import Outline
from event_panel.stages.pipeline import Pipeline, StudyFiles

SENSOR_SECONDS = 10


@dataclass(frozen=True)
class LoadedStudy:
    files: StudyFiles
    outline: Outline

    def pipeline(self) -> Pipeline:
        if self.outline.fault:
            raise Refusal(self.outline.fault)
        try:
            pipeline = self.files.pipeline()
        except Refusal as refusal:
            raise self.all_faults(refusal) from None
        now = Outline.of(pipeline.recipe)
        if (now.name, now.members) != (self.outline.name, self.outline.members):
            raise Refusal("the recipe has another name or other arms than were loaded. Reload the definitions")
        return pipeline

    def all_faults(self, first: Refusal) -> Refusal:
        """The faults that `event-panel check` lists, of which a run may have met only the first."""
        try:
            check(self.files.path, self.files.home, self.files.workers)
        except Refusal as refusal:
            return refusal
        return first

    def unless_unchanged(self, context: dg.SensorEvaluationContext, decide: Callable[[], Any]) -> Any:
        """A sensor's last reason to skip, for as long as no file has changed and no run has moved."""
        runs, stamps = context.instance.get_run_records(limit=1, order_by="update_timestamp"), self._stamps()
        seen = digest(SOURCE, ui_url(), stamps, [(each.storage_id, str(each.update_timestamp)) for each in runs])
        last_seen, reason = json.loads(context.cursor or "[null, null]")
        if seen == last_seen:
            return dg.SkipReason(reason)
        decision = decide()
        if isinstance(decision, dg.SkipReason):
            context.update_cursor(json.dumps([seen, decision.skip_message]))
        elif self._stamps() != stamps:
            return dg.SkipReason("The files changed while they were read.")
        return decision

    def _stamps(self) -> Any:
        try:
            pipeline = self.files.pipeline()
        except Refusal as refusal:
            return str(refusal), stamp(self.files.path)
        records = pipeline.record.ledger_file, *(each.folder for each in pipeline.record.result_sets())
        return pipeline.stamps(), list(map(stamp, records)), self.outline
