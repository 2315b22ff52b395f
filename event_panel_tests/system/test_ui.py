"""`event-panel ui` with its real daemon, in a real browser."""

import json
import re
import signal
from pathlib import Path

import dagster as dg
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from event_panel import Study
from event_panel.orchestration.instance import SETTINGS, open_instance
from event_panel.orchestration.location import definitions
from event_panel_tests.browser import page_in_chromium
from event_panel_tests.processes import EVENT_PANEL, alive, family, free_port, graphql, request, started, until
from event_panel_tests.support import ROOT, TRAINABLE, cli, closes, edited, walks
from event_panel_tests.system.common import PRICES, assert_as_from_scratch, small, statuses

pytestmark = pytest.mark.system
LONG = {"timeout": 120_000}
QUICK = {"arms": ["majority"]}
FOUR_FAULTS = "name: mine\nprices: {path: nowhere}\nlabel: {horizon: 0, up: 1, down: -1}\nseds: [1]\narms: [nope]\n"


def ui(port, mlflow_port, *recipes):
    return started([*EVENT_PANEL, "ui", *recipes, "--port", port, "--mlflow-port", mlflow_port], "ui.log")


def is_up(process):
    assert process.poll() is None
    return "Ctrl-C stops both" in Path("ui.log").read_text()


def node(port, path, fields):
    query = f"{{assetNodeOrError(assetKey: {{path: {json.dumps(path.split('/'))}}}) {{... on AssetNode {{{fields}}}}}}}"
    return graphql(port, query)["assetNodeOrError"]


def currency(port, path):
    """What the graph shows of the check is_current: its status, and what it says."""
    execution = "executionForLatestMaterialization {status evaluation {description}}"
    checks = node(port, path, f"assetChecksOrError {{... on AssetChecks {{checks {{name {execution}}}}}}}")
    (check,) = (each for each in checks["assetChecksOrError"]["checks"] if each["name"] == "is_current")
    shown = check["executionForLatestMaterialization"] or {}
    return f"{shown.get('status')} {(shown.get('evaluation') or {}).get('description')}"


def partitions(port, path):
    """What the Catalog and the Partitions tab count as green and as red."""
    return node(port, path, "partitionStats {numMaterialized numFailed}")["partitionStats"]


def skips(port, name):
    selector = f'repositoryLocationName: "event_panel", repositoryName: "__repository__", name: "{name}"'
    query = "{instigationStateOrError(instigationSelector: {SELECTOR}) {... on InstigationState {ticks {skipReason}}}}"
    ticks = graphql(port, query.replace("SELECTOR", selector))["instigationStateOrError"].get("ticks", [])
    return " ".join(tick["skipReason"] or "" for tick in ticks)


def deliver(prices, folder):
    Path(folder, "next").write_text(prices if isinstance(prices, str) else prices.to_csv(index=False))
    Path(folder, "next").replace(Path(folder, "prices.csv"))


def test_studies_are_run_from_the_browser_and_the_graph_follows_their_recipes():
    clicked, plain = small("a", name="clicked"), small("b", name="plain", **QUICK)
    Study(plain, progress=False).run()
    Path("bad.yaml").write_text(FOUR_FAULTS)
    port, mlflow_port = free_port(), free_port()
    site = f"http://127.0.0.1:{port}"

    def launch_in(page):
        page.goto(f"{site}/locations/event_panel/jobs/plain_study/playground")
        page.get_by_role("button", name="Launch Run").click(**LONG)

    with ui(port, mlflow_port, clicked, "bad.yaml", plain) as process, page_in_chromium() as page:
        until(lambda: is_up(process))
        assert f"MLflow:  http://127.0.0.1:{mlflow_port}/#/experiments/" in Path("ui.log").read_text()
        page.goto(f"{site}/locations/event_panel/asset-groups/clicked/lineage")
        page.get_by_role("button", name=re.compile("Materialize all")).click(**LONG)
        page.get_by_role("button", name="Launch backfill").click(**LONG)

        # While that goes on: a broken recipe, and a study that was run before MLflow had this port.
        assert currency(port, "mine/report").startswith("FAILED")
        assert currency(port, "mine/report").count("bad.yaml:") == 4
        assert currency(port, "plain/results").startswith("SUCCEEDED")
        page.goto(f"{site}/assets/plain/arms/majority?view=partitions&partition=2013-01-01")
        link = page.locator(f"a[href^='http://127.0.0.1:{mlflow_port}']").first.get_attribute("href", **LONG)
        status, content = request(mlflow_port, f"/api/2.0/mlflow/runs/get?run_id={link.rpartition('/')[2]}")
        assert (status, json.loads(content)["run"]["info"]["run_name"]) == (200, "2013-01-01 majority")

        small("b", name="plain", **QUICK, label=TRAINABLE["label"] | {"horizon": 6})
        until(lambda: currency(port, "plain/results").startswith("FAILED"), 60, 1)
        until(lambda: partitions(port, "plain/arms/majority") == {"numMaterialized": 0, "numFailed": 2}, 60, 1)
        page.goto(f"{site}/assets/plain/results?view=checks")
        expect(page.get_by_text("label.horizon: is locked as 5").first).to_be_visible(**LONG)
        expect(page.get_by_text(f"event-panel lock {plain} --amend").first).to_be_visible()

        plain.write_text("name: [")
        launch_in(page)
        expect(page.get_by_text("is not valid YAML").first).to_be_visible(**LONG)
        assert "framework error" not in page.content().lower()
        page.goto("about:blank")

        small("b", name="plain", arms=["majority", "trailing"])
        Study(plain).amend("one more arm")
        until(lambda: node(port, "plain/arms/trailing", "id"), pause=1)  # with no reload by hand
        launch_in(page)
        until(lambda: len(statuses(port, "plain_study")) == 3, pause=1)
        page.goto("about:blank")
        until(lambda: statuses(port, "plain_study") == ["SUCCESS", "FAILURE", "SUCCESS"], pause=1)
        until(lambda: currency(port, "plain/results").startswith("SUCCEEDED"), 60, 1)
        assert partitions(port, "plain/arms/majority") == {"numMaterialized": 2, "numFailed": 0}

        until(lambda: node(port, "clicked/report", "assetMaterializations {runId}")["assetMaterializations"], 400, 1)
        for path, count in (("clicked/arms/transformer", 2), ("clicked/sequences", 5)):
            until(lambda path=path, count=count: partitions(port, path)["numMaterialized"] == count, 200, 1)
        assert "FAILURE" not in statuses(port, "__ASSET_JOB")
        assert len(statuses(port, "__ASSET_JOB")) == 3  # in two rounds: all without partitions, and then the rest
        expected = cli("query", clicked, "SELECT sequence_hash FROM hashes WHERE asset = 'A3'").split()[1]
        page.goto(f"{site}/assets/clicked/sequences?view=partitions&partition=A3")
        expect(page.get_by_text(expected)).to_be_visible(**LONG)
        page.goto("about:blank")

        members = family(process)
        listening = [
            each for member in members for each in member.net_connections() if each.status == psutil.CONN_LISTEN
        ]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert not alive(members)
    assert_as_from_scratch(Study(clicked))
    assert "trailing" in set(Study(plain).scores["arm"])


def test_the_daemon_shows_each_fault_of_a_feed_and_rolls_on_once_it_is_mended():
    early, every_minute = PRICES[PRICES["date"] < "2013-07-01"], {"cron": "* * * * *"}
    later = pd.concat([walks(5, 1060), closes("2014-03-03", NEW=[5, 6, 7])])
    recipe = small("a", early, schedule=every_minute)
    other = small("b", early, name="other", **QUICK, schedule={"cron": "0 0 1 1 *"})
    Path(".event_panel/dagster").mkdir(parents=True)
    Path(".event_panel/dagster/dagster.yaml").write_text(
        SETTINGS.read_text() + "run_monitoring: {start_timeout_seconds: 45}"
    )
    study, port = Study(recipe, progress=False), free_port()
    study.run()
    Study(other, progress=False).run()
    before = {file: file.stat().st_mtime_ns for file in Path(".event_panel/store/v2/outcome").iterdir()}
    with open_instance(study.home) as instance:  # as a kill leaves a run that has not reached its first step
        job = definitions([recipe]).resolve_job_def("study_study")
        instance.create_run_for_job(job, status=dg.DagsterRunStatus.NOT_STARTED)

    with ui(port, free_port(), recipe, other) as process:
        until(lambda: is_up(process))
        deliver(early.to_csv(index=False) + "A0,2013-07-01,-3\n", "a")
        deliver(edited(early, "A1", "2011-06-01", 1.2), "b")
        until(lambda: "from which no return follows" in currency(port, "study/report"), 60, 1)
        until(lambda: "A1: events differ in 2011" in currency(port, "other/results"), 60, 1)
        deliver(later, "a")

        until(lambda: "met these same files, and was refused" in skips(port, "other_new_data"), pause=1)
        assert statuses(port, "other_study") == ["FAILURE", "SUCCESS"]
        Study(other).amend("a bad tick")
        query = '{runsOrError(filter: {pipelineName: "other_study", statuses: STARTED}) {... on Runs {results {id}}}}'
        (run,) = until(lambda: graphql(port, query)["runsOrError"]["results"])
        graphql(port, f'mutation {{terminateRun(runId: "{run["id"]}") {{__typename}}}}')
        until(lambda: statuses(port, "other_study") == ["SUCCESS", "CANCELED", "FAILURE", "SUCCESS"], pause=1)

        until(lambda: statuses(port, "study_study")[0] == "SUCCESS", pause=1)
        until(lambda: "Nothing new: the data ends on 2014-03-20" in skips(port, "study_rolling"), pause=1)
        *by_the_daemon, killed, by_hand = statuses(port, "study_study")
        assert (by_the_daemon.count("SUCCESS"), killed, by_hand) == (1, "FAILURE", "SUCCESS")
        assert "NEW" in node(port, "study/labels", "partitionKeys")["partitionKeys"]
        for path in ("study/folds", "study/report", "other/results"):
            until(lambda path=path: currency(port, path).startswith("SUCCEEDED"), 60, 1)
    after = {file: file.stat().st_mtime_ns for file in Path(".event_panel/store/v2/outcome").iterdir()}
    assert before.items() < after.items()
    assert [entry["kind"] for entry in study.ledger() if entry["kind"] != "effects"] == [
        "lock",
        "scoring",
        "verdicts",
        "extension",
        "scoring",
        "verdicts",
    ]
    assert "That was look 2 of 6" in study.report().read_text()
    # A study that is locked only now has spent nothing on an earlier look.
    of_the_look = ["alpha", "level", "low", "high", "look", "looks", "final_look"]
    assert_as_from_scratch(study, of_the_look, prices=later, schedule=every_minute)


def test_plain_dagster_dev_loads_the_recipes_and_registers_their_windows():
    small("data_recipes")
    for name in ("workspace.yaml", "dagster.yaml"):
        Path(name).write_text((ROOT / name).read_text())
    port = free_port()
    with started(["dagster", "dev", "--port", port], "dev.log"):
        until(lambda: request(port, "/server_info")[0] == 200, pause=0.5)
        query = '{assetNodeOrError(assetKey: {path: ["study", "folds"]}) {... on AssetNode {partitionKeys}}}'
        assert until(lambda: graphql(port, query)["assetNodeOrError"].get("partitionKeys"), pause=1) == [
            "2012-01-01",
            "2013-01-01",
        ]
