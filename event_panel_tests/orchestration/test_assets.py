"""The assets and sensors, against a real instance of Dagster in this process."""

import shlex
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import numpy as np
import pytest

from event_panel import register_function
from event_panel.arms.experiment import Experiment
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.dataset.sequences import combine
from event_panel.orchestration.instance import close_orphans, open_instance
from event_panel.orchestration.location import definitions
from event_panel.pipeline import graph
from event_panel_tests.orchestration.common import Location
from event_panel_tests.processes import free_port, until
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
            monkeypatch.setattr(graph, "combine", faulty)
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
        red = location.red()
        assert (red["lock"], red["results"], red["majority"], red["labels"]) == ([None], [None], ["2012-01-01"], ["A1"])
        assert "close on 2011-06-01 was" in cli("run", changed.path, status=1)
        assert {"lock", "results", "majority"} <= location.red().keys()

        trainable(PRICES, **QUICK).run()
        assert (location.not_current(), location.red()) == ({}, {})

        trainable(PRICES, **QUICK, seeds=[1])
        assert "majority" in location.not_current() and "majority" in location.red()
        trainable(PRICES, **QUICK)  # undone, with no run since
        assert (location.not_current(), location.red()) == ({}, {})

        trainable(PRICES, **QUICK, label=TRAINABLE["label"] | {"horizon": 6})
        pasted = shlex.split(location.not_current()["results"].rpartition("record the change: ")[2])
        assert "Amended after test results were seen" in cli(*pasted[1:])
        assert "Bring it up to date: event-panel run" in location.not_current()["results"]
        assert "majority" in location.red()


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


def test_a_run_that_is_terminated_while_it_trains_stops_and_publishes_no_verdict(monkeypatch):
    def terminate_and_wait(*arguments):
        with open_instance(made.home) as instance:
            (run,) = instance.get_runs()
            instance.run_launcher.terminate(run.run_id)
        time.sleep(60)

    made = trainable(PRICES, **QUICK)
    monkeypatch.setattr(Experiment, "train", terminate_and_wait)
    assert "Stopped" in cli("run", made.path, status=130)
    with open_instance(made.home) as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.CANCELED]
    assert "has no verdicts" in refusal(lambda: made.verdicts)


def test_one_arm_for_one_window_does_not_set_the_sensor_off():
    made = trainable(walks(2, 1100), schedule={"cron": "0 6 * * *"})
    with Location(made) as location:
        location.tick("windows")
        location.materialize("evaluation", ["arms/majority"], "2012-01-01")
        assert "The study is run when later data or an amendment comes" in location.sense()
        assert [entry["kind"] for entry in made.ledger()] == ["lock", "scoring"]
        trainable(walks(2, 1101), schedule={"cron": "0 6 * * *"})
        assert location.sense() == "succeeded"


def test_the_sensor_names_a_window_that_waits_to_settle():
    made = trainable(walks(2, 1020), **QUICK, schedule={"cron": "0 6 * * *"})
    made.run()
    with Location(made) as location:
        assert "The test window 2013-01-01 has matured, and is scored once its data has settled" in location.sense()


def test_mending_a_study_that_has_never_run_clears_its_checks():
    with Location(trainable(PRICES, **QUICK)) as location:
        trainable(PRICES, **QUICK, seds=[1])
        assert len(location.not_current()) == len(location.keys)
        trainable(PRICES, **QUICK)
        assert location.not_current() == {}


def test_a_new_arm_is_no_longer_red_after_its_amendment():
    trainable(PRICES, **QUICK).run()
    made = trainable(PRICES, arms=["majority", "trailing"])
    with Location(made) as location:
        assert "arms.trailing: was added" in location.not_current()["trailing"]
        made.amend("one more arm")
        assert "trailing" not in location.not_current()


@pytest.mark.parametrize("cron", ["61 6 * * *", "0 6 31 2 *", "often"])
def test_check_refuses_a_cron_that_dagster_would(cron):
    assert "schedule.cron: is not a time" in cli("check", trainable(PRICES, schedule={"cron": cron}).path, status=1)


def test_a_reload_that_fails_is_told_and_the_checks_go_on(monkeypatch):
    monkeypatch.setenv("EVENT_PANEL_DAGSTER_URL", f"http://127.0.0.1:{free_port()}/dagster")
    monkeypatch.setattr(dg.SensorEvaluationContext, "code_location_origin", SimpleNamespace(location_name="here"))
    with Location(trainable(PRICES, **QUICK)) as location:
        trainable(PRICES)
        assert "being loaded again" in location.tick("windows").skip_message
        until(lambda: "did not do so when it was asked" in location.tick("windows").skip_message, 60)
        assert "Reload the definitions" in location.not_current()["report"]


def test_a_run_whose_steps_have_processes_of_their_own_is_not_closed_between_them():
    Path("team.py").write_text(
        "import dagster as dg\n"
        "from event_panel.orchestration.location import load_studies, study_definitions\n"
        "def job():\n"
        "    defs = study_definitions(load_studies(['study.yaml'])[0], bool)\n"
        "    job = dg.define_asset_job('own', [dg.AssetKey(['study', 'raw_streams'])])\n"
        "    return dg.Definitions(defs.assets, jobs=[job]).resolve_job_def('own')\n"
    )
    made = trainable(PRICES, **QUICK)
    with Location(made) as location:
        job = dg.build_reconstructable_job("team", "job", reconstructor_working_directory=str(Path.cwd()))
        result = dg.execute_job(job, location.instance)
        assert result.success
        live = location.instance.create_run_for_job(
            location.definitions.resolve_job_def("study_dataset"),
            status=dg.DagsterRunStatus.STARTED,
            tags=location.instance.get_run_by_id(result.run_id).tags,
        )
        close_orphans(location.instance, "study")
        assert not location.instance.get_run_by_id(live.run_id).is_finished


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
        assert "schedule.cron: " in location.not_current()["raw_streams"]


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
