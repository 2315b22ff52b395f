"""`event-panel ui` with its real daemon, in a real browser."""

import json
import re
import signal
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from event_panel import Study
from event_panel_tests.browser import page_in_chromium
from event_panel_tests.processes import EVENT_PANEL, alive, family, free_port, graphql, request, started, until
from event_panel_tests.support import ROOT, cli
from event_panel_tests.system.common import PRICES, assert_as_from_scratch, has_succeeded, small, statuses

pytestmark = pytest.mark.system
LONG = {"timeout": 120_000}


def ui(port, mlflow_port, *recipes):
    return started([*EVENT_PANEL, "ui", *recipes, "--port", port, "--mlflow-port", mlflow_port], "ui.log")


def is_up(process):
    assert process.poll() is None
    return "Ctrl-C stops both" in Path("ui.log").read_text()


def test_materialize_all_and_one_job_launch_each_run_a_study_from_an_empty_store():
    clicked, launched = small("a", name="clicked"), small("b", name="launched", seeds=[3])
    Path("bad.yaml").write_text("name: [")
    port, mlflow_port = free_port(), free_port()
    site = f"http://127.0.0.1:{port}"
    with ui(port, mlflow_port, clicked, "bad.yaml", launched) as process, page_in_chromium() as page:
        until(lambda: is_up(process))
        page.goto(f"{site}/locations/event_panel/asset-groups/clicked/lineage")
        page.get_by_role("button", name=re.compile("Materialize all")).click(**LONG)
        page.get_by_role("button", name="Launch backfill").click(**LONG)
        latest = (
            '{assetOrError(assetKey: {path: ["clicked", "report"]}) {... on Asset {assetMaterializations {runId}}}}'
        )
        until(lambda: graphql(port, latest)["assetOrError"].get("assetMaterializations"), 300, 1)
        assert "FAILURE" not in statuses(port, "__ASSET_JOB")

        expected = cli("query", clicked, "SELECT sequence_hash FROM hashes WHERE asset = 'A3'").split()[1]
        page.goto(f"{site}/assets/clicked/sequences?view=partitions&partition=A3")
        expect(page.get_by_text(expected)).to_be_visible(**LONG)
        page.goto(f"{site}/assets/clicked/arms/transformer?view=partitions&partition=2013-01-01")
        link = page.locator(f"a[href^='http://127.0.0.1:{mlflow_port}']").first.get_attribute("href", **LONG)
        status, content = request(mlflow_port, f"/api/2.0/mlflow/runs/get?run_id={link.rpartition('/')[2]}")
        assert status == 200
        assert json.loads(content)["run"]["info"]["run_name"].startswith("2013-01-01 transformer")

        page.goto(f"{site}/locations/event_panel/jobs/launched_study/playground")
        page.get_by_role("button", name="Launch Run").click(**LONG)
        until(lambda: statuses(port, "launched_study"))
        page.goto(f"{site}/assets/broken_2_bad/recipe")
        expect(page.get_by_text("is not valid YAML").first).to_be_visible(**LONG)
        page.goto("about:blank")
        until(lambda: has_succeeded(port, "launched_study"), pause=1)

        members = family(process)
        listening = [
            each for member in members for each in member.net_connections() if each.status == psutil.CONN_LISTEN
        ]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert not alive(members)
    assert_as_from_scratch(Study(clicked))
    assert len(Study(launched).verdicts) == 3


def test_the_daemon_rolls_a_study_forward_and_then_finds_nothing_new():
    recipe = small("a", PRICES[PRICES["date"] < "2013-07-01"], schedule={"cron": "* * * * *"})
    study = Study(recipe, progress=False)
    study.run()
    before = {file: file.stat().st_mtime_ns for file in Path(".event_panel/store/v2/outcome").iterdir()}
    port = free_port()

    def skips(name):
        selector = f'repositoryLocationName: "event_panel", repositoryName: "__repository__", name: "{name}"'
        query = (
            "{instigationStateOrError(instigationSelector: {SELECTOR}) {... on InstigationState {ticks {skipReason}}}}"
        )
        ticks = graphql(port, query.replace("SELECTOR", selector))["instigationStateOrError"].get("ticks", [])
        return " ".join(tick["skipReason"] or "" for tick in ticks)

    with ui(port, free_port(), recipe) as process:
        until(lambda: is_up(process))
        until(lambda: "Nothing new: the data ends on 2013-06-28" in skips("study_new_data"), pause=1)
        PRICES.to_csv("a/next", index=False)
        Path("a/next").replace("a/prices.csv")
        until(lambda: has_succeeded(port, "study_study"), pause=1)
        until(lambda: "Nothing new: the data ends on 2014-02-05" in skips("study_rolling"), pause=1)
        assert statuses(port, "study_study") == ["SUCCESS"]
    after = {file: file.stat().st_mtime_ns for file in Path(".event_panel/store/v2/outcome").iterdir()}
    assert (len(after), before.items() <= after.items()) == (2 * len(before), True)
    assert [entry["kind"] for entry in study.ledger()] == [
        "lock",
        "scoring",
        "verdicts",
        "extension",
        "scoring",
        "verdicts",
    ]
    assert "has been asked 2 times" in study.report().read_text()
    assert_as_from_scratch(study)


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
