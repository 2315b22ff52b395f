"""Keeps Dagster's history from growing by a record of every ticker each night."""

from pathlib import Path

import dagster as dg

from event_panel.core.files import remove
from event_panel.orchestration.freshness import Records
from event_panel.orchestration.instance import OWN_RUN_TAG
from event_panel.orchestration.outline import Outline

ATTEMPTS = 3  # that the sensor makes for the same files, if runs are killed or fail for a cause outside them


def latest_attempts(study: str, instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The last few runs of the whole study, the latest first."""
    return list(instance.get_runs(dg.RunsFilter(job_name=f"{study}_study"), limit=ATTEMPTS))


def forget_routine_runs(outline: Outline, instance: dg.DagsterInstance) -> None:
    """Delete the successful runs of earlier nights that published nothing, once no asset shows their work.

    Runs that failed stay, and so do those that a person launched in the UI.
    """
    wanted = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags={OWN_RUN_TAG: outline.name})
    results = dg.AssetKey([outline.name, "results"])
    runs = [run for run in instance.get_runs(wanted) if results not in (run.asset_selection or ())]
    shown = {record.run_id for node in outline.nodes() for record in Records(node, instance).latest.values()}
    latest = {run.run_id for run in latest_attempts(outline.name, instance)}
    for run in runs:
        if run.run_id not in shown | latest:
            instance.delete_run(run.run_id)
            # With SQLite each run has a file, which Dagster empties and leaves.
            for folder, name in (("history/runs", f"{run.run_id}.db"), ("storage", run.run_id)):
                remove(Path(instance.root_directory, folder, name))
