"""A study's definitions and Dagster's instance, with the daemon's part played by direct calls."""

from contextlib import ExitStack

import dagster as dg

from event_panel.orchestration.instance import QUIET, open_instance
from event_panel.orchestration.location import definitions


class Location(ExitStack):
    def __init__(self, study, *before, name="study"):
        super().__init__()
        self.name, self.definitions, self.cursors = name, definitions([*before, study.path]), {}
        self.instance = self.enter_context(open_instance(study.home))
        self.keys = [key for key in self.definitions.resolve_asset_graph().get_all_asset_keys() if key.path[0] == name]

    def tick(self, sensor):
        context = dg.build_sensor_context(self.instance, self.cursors.get(sensor), definitions=self.definitions)
        result = self.definitions.resolve_sensor_def(f"{self.name}_{sensor}").evaluate_tick(context)
        self.cursors[sensor] = result.cursor
        return result

    def sense(self, terminate=False):
        """What became of the run that the sensor for new data asks for, or why it asks for none."""
        result, job = self.tick("new_data"), self.definitions.resolve_job_def(f"{self.name}_study")
        if not result.run_requests:
            return result.skip_message
        tags = result.run_requests[0].tags
        if terminate:
            self.instance.report_run_canceled(self.instance.create_run_for_job(job, tags=tags))
            return "terminated"
        run = job.execute_in_process(QUIET, self.instance, tags=tags, raise_on_error=False)
        return "succeeded" if run.success else "failed"

    def not_current(self):
        """By asset, what its failed check says after the next tick."""
        self.tick("windows")
        checks = (dg.AssetCheckKey(key, "is_current") for key in self.keys)
        records = filter(None, map(self.instance.get_latest_asset_check_evaluation_record, checks))
        found = (record.event.asset_check_evaluation for record in records)
        return {each.asset_key.path[-1]: each.description for each in found if not each.passed}

    def red(self):
        """By asset, the partitions whose last run did not make them. None stands for an asset without partitions."""

        def red_partitions(key):
            split = self.definitions.resolve_asset_graph().get(key).partitions_def
            for partition in self.instance.get_dynamic_partitions(split.name) if split else [None]:
                wanted = dg.AssetRecordsFilter(key, asset_partitions=split and [partition])
                made = self.instance.fetch_materializations(wanted, limit=1).records
                planned = self.instance.get_latest_planned_materialization_info(key, partition)
                if made and planned and planned.storage_id > made[0].storage_id:
                    yield partition

        return {key.path[-1]: found for key in self.keys if (found := list(red_partitions(key)))}

    def materialize(self, job, names, partition=None):
        job, keys = (
            self.definitions.resolve_job_def(f"{self.name}_{job}"),
            [dg.AssetKey([self.name, *each.split("/")]) for each in names],
        )
        return job.execute_in_process(QUIET, self.instance, partition_key=partition, asset_selection=keys)
