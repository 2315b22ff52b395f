"""The assets and sensors, against a real instance of Dagster in this process."""

import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import numpy as np
import pytest

from event_panel import register_function
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.dataset.sequences import combine
from event_panel.orchestration.execution import execute
from event_panel.orchestration.instance import open_instance
from event_panel.orchestration.location import definitions
from event_panel.stages.catalog import sequences
from event_panel_tests.orchestration.common import Location
from event_panel_tests.support import RULES, TRAINABLE, cli, edited, refusal, trainable, walks

PRICES = walks(2, 800)
QUICK = {"arms": ["majority"]}


def stored(folder):
    return len(list(Path(".event_panel/store/v2", folder).glob("*")))


def test_loading_definitions_reads_no_price():
    dg.Definitions.validate_loadable(definitions([trainable(PRICES).path]))
    assert [folder.name for folder in Path(".event_panel/store/v2").iterdir()] == ["outline"]


def test_each_asset_does_its_own_step_for_the_selected_partitions():
    with Location(trainable(PRICES)) as location:
        location.instance.add_dynamic_partitions("study_tickers", ["A0", "A1"])
        location.materialize("dataset", ["asset_events"], "A1")
        assert (stored("asset_events"), stored("sequences"), stored("labels")) == (1, 0, 0)
        location.materialize("dataset", ["labels"], "A0")
        assert (stored("asset_events"), stored("sequences"), stored("labels")) == (1, 0, 1)
    assert not Path("study.lock").exists()


def test_each_check_of_the_panel_can_fail_and_then_the_study_cannot_be_locked(monkeypatch):
    def faulty(own, macro):
        merged = combine(own, macro.take(slice(1, None)))
        return replace(merged, known_at=merged.known_at[::-1] + np.timedelta64(400, "D"))

    monkeypatch.setitem(FUNCTIONS, "peek", FUNCTIONS["lag"])  # so that it is removed afterwards
    register_function("peek", lambda values, window: values / np.nanmean(values))
    rules = {"sly": {"when": "peek(close, 1) > 1"}, "level": {"when": "close > 50"}}
    for settings, failing in (
        ({"events": rules}, {"cut", "rewrite", "rescale"}),
        ({}, {"time_order", "same_macro", "no_retroactive"}),
    ):
        if not settings:
            monkeypatch.setattr(sequences, "combine", faulty)
        made = trainable(PRICES, **settings)
        with Location(made) as location:
            checks = location.materialize("dataset", ["panel"]).get_asset_check_evaluations()
        assert failing <= {check.check_name for check in checks if not check.passed}
        assert refusal(made.lock)
    assert not Path("study.lock").exists()


def test_a_study_that_no_longer_matches_says_why_and_is_green_again_once_that_is_undone():
    trainable(PRICES, **QUICK).run()
    with Location(trainable(PRICES, **QUICK)) as location:
        assert location.not_current() == {}

        trainable(PRICES, **QUICK, folds=TRAINABLE["folds"] | {"test": "3m"})
        assert "folds.test: is locked as" in location.not_current()["results"]
        assert location.instance.get_dynamic_partitions("study_windows") == ["2012-01-01"]

        changed = trainable(edited(PRICES, "A1", "2011-06-01", 1.2), **QUICK)
        why = location.not_current()
        assert {"labels", "lock", "folds", "majority", "results", "report"} <= set(why)
        assert "for A1 was made from other data" in why["labels"]
        assert "close on 2011-06-01 was" in cli("run", changed.path, status=1)
        assert {"lock", "results"} <= location.red()

        trainable(PRICES, **QUICK).run()
        assert (location.not_current(), location.red()) == ({}, set())

        trainable(PRICES, **QUICK, label=TRAINABLE["label"] | {"horizon": 6})
        pasted = shlex.split(location.not_current()["results"].rpartition("record the change: ")[2])
        assert "Amended after test results were seen" in cli(*pasted[1:])
        assert "Bring it up to date: event-panel run" in location.not_current()["results"]


def test_the_sensor_launches_a_refused_study_once_and_goes_on_after_the_amendment():
    settings = QUICK | {"schedule": {"cron": "0 6 * * *"}}
    trainable(PRICES, **settings).run()
    with Location(trainable(PRICES, **settings)) as location:
        assert location.sense().startswith("Nothing new")
        made = trainable(edited(PRICES, "A1", "2011-06-01", 1.2), **settings)
        assert location.sense() == "failed"
        assert "met these same files, and was refused" in location.sense()
        made.amend("a bad tick")
        for _ in range(3):
            assert location.sense(terminate=True) == "terminated"
        assert "3 runs on these files did not finish" in location.sense()
        Path("study.yaml").write_text(Path("study.yaml").read_text() + "# try again\n")
        assert location.sense() == "succeeded"
        assert location.sense().startswith("Nothing new")


def test_a_terminated_run_stops_even_if_it_misses_the_signal():
    made = trainable(PRICES, **QUICK)
    with Location(made) as location:
        job = location.definitions.resolve_job_def("study_study")
        run = location.instance.create_run_for_job(job, status=dg.DagsterRunStatus.CANCELING)
        with pytest.raises(dg.DagsterExecutionInterruptedError):
            execute(made.pipeline, SimpleNamespace(instance=location.instance, run=run))
    assert not Path("study.lock").exists()


@pytest.mark.parametrize(
    "text",
    ["name: [", "name: study\nprices: {path: nowhere}\nlabel: {horizon: 0, up: 1, down: -1}\nseds: []\narms: [x]"],
)
def test_a_recipe_that_breaks_keeps_its_graph_and_shows_every_fault(text):
    made = trainable(PRICES, events=RULES)
    before = definitions([made.path]).resolve_asset_graph().get_all_asset_keys()
    made.path.write_text(text)
    faults = cli("check", made.path, status=1).splitlines()
    with Location(made) as location:
        assert location.definitions.resolve_asset_graph().get_all_asset_keys() == before
        why = location.not_current()
        assert len(why) == len(before)
        with pytest.raises(dg.Failure) as failure:
            location.materialize("dataset", ["raw_streams"])
    assert len(faults) in (1, 4)
    assert all(fault in why["report"] and fault in failure.value.description for fault in faults)


def test_two_recipes_of_one_name_and_a_bad_cron_take_no_other_study_down():
    first = trainable(PRICES).path.rename("first.yaml")
    with Location(trainable(PRICES), first, name="study_2") as location:
        assert "has this name too" in location.not_current()["raw_streams"]
    with Location(trainable(PRICES, schedule={"cron": "often"})) as location:
        assert "schedule: " in location.not_current()["raw_streams"]


def test_a_component_adds_a_study_to_a_teams_own_project():
    folder = Path("team/defs/drift")
    folder.mkdir(parents=True)
    trainable(PRICES, **QUICK)
    for package in ("team", "team/defs"):
        Path(package, "__init__.py").touch()
    (folder / "defs.yaml").write_text("type: event_panel.StudyComponent\nattributes:\n  recipe: ../../../study.yaml\n")
    script = """
import pathlib, dagster as dg, team.defs
from event_panel.orchestration.instance import open_instance
defs = dg.load_defs(team.defs, project_root=pathlib.Path.cwd())
with open_instance(pathlib.Path(".event_panel").absolute()) as instance:
    assert defs.resolve_job_def("study_study").execute_in_process(instance=instance).success
print(sorted(each.name for each in defs.sensors))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "['study_new_data', 'study_windows']", done.stderr[-3000:]
    assert len(trainable(PRICES, **QUICK).verdicts) == 3
    with open_instance(Path(".event_panel").absolute()) as instance:
        assert instance.get_latest_materialization_event(dg.AssetKey(["study", "report"]))
