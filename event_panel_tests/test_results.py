"""One small study, run once through Dagster, seen through each of its records."""

import io
import json
import os
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from event_panel import Study
from event_panel.core.tracking import open_client
from event_panel.inspection.tables import TABLES
from event_panel.orchestration.execution import execute
from event_panel.orchestration.instance import open_instance
from event_panel.orchestration.location import definitions
from event_panel.pipeline.graph import STAGES
from event_panel.report.page import latex_escaped
from event_panel_tests.browser import page_in_chromium
from event_panel_tests.support import RULES, TRAINABLE, cli, rebounding, refusal, trainable, walks, write

pytestmark = pytest.mark.xdist_group("results")

TICKERS = ["0042", "NA", "../x", "a...b", "=1+1", "<script>alert(1)</script>"]
EVENT = r"<img src=x onerror=alert(1)> $\frac$ 5%_&"
ARMS = ["majority", "random", "trailing", "logistic", "gru", "transformer", "transformer_macro"]
SETTINGS = TRAINABLE | {
    "prices": rebounding(walks()).replace({"asset": {f"A{at}": name for at, name in enumerate(TICKERS)}}),
    "events": {"trend": RULES["trend"], EVENT: {"when": "ret(close) < -0.02"}},
    "arms": ARMS,
    "grid": {"d": [8], "layers": [1, 2]},
    "seeds": [0, 1],
    "inference": {"placebos": 0},
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ran")
    made = Study(write(folder, **SETTINGS), home=folder / "home", progress=False)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "study.yaml"], ["commit", "-m", "Add the recipe"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    made.path.write_text(made.path.read_text() + "# not committed\n")
    execute(made.runner)
    return made


@pytest.fixture
def at_home(ran, monkeypatch):
    monkeypatch.setenv("EVENT_PANEL_HOME", str(ran.home))
    return ran


def test_a_second_run_prints_the_results_and_does_no_work(at_home):
    files = [file for name in ("store", "results", "mlflow") for file in (at_home.home / name).rglob("*")]
    before, ledger = [file.stat().st_mtime_ns for file in files], at_home.ledger()
    printed = cli("run", at_home.path)
    assert [line.split()[0] for line in printed.splitlines()[3:10]] == ARMS
    assert "macro: not detected" in printed
    assert "Effects: Returns through 2014-02-05" in printed
    assert Path(printed.split("Report: ")[1].strip()).is_file()
    assert ([file.stat().st_mtime_ns for file in files], at_home.ledger()) == (before, ledger)
    with open_instance(at_home.home) as instance:
        assert [run.job_name for run in instance.get_runs()] == ["study_study"]


def test_every_grid_point_is_tried_and_all_arms_score_the_same_rows(ran):
    trials, test = ran.trials.query("arm == 'gru'"), ran.samples.query("part == 'test'")
    assert len(trials) == 2 * 2 * 2
    for _, rows in trials.groupby("fold"):
        assert set(rows[rows["selected"]]["params"]) == {rows.groupby("params")["validation_loss"].mean().idxmin()}
    keys = ["fold", "asset", "date", "label"]
    for _, rows in ran.predictions.groupby("arm"):
        assert sorted(rows[keys].itertuples(index=False)) == sorted(test[keys].itertuples(index=False))
    sql = (
        "SELECT -avg(ln([p_down, p_flat, p_up][label + 2])) FROM predictions WHERE arm = 'gru' AND fold = '2013-01-01'"
    )
    score = ran.scores.query("arm == 'gru' and fold == '2013-01-01' and metric == 'log_loss'")["value"].item()
    assert ran.query(sql).iloc[0, 0] == pytest.approx(score)


def test_two_workers_and_an_arm_alone_give_the_same_bits(ran):
    alone = Study(write(Path("other"), **SETTINGS | {"arms": ["transformer_macro"]}), workers=2, progress=False)
    alone.runner.make("results")
    own, expected = (
        each.predictions.query("arm == 'transformer_macro'").reset_index(drop=True) for each in (alone, ran)
    )
    pd.testing.assert_frame_equal(own, expected, check_exact=True)


def test_mlflow_has_a_run_for_each_fit(ran):
    client, trials = open_client(ran.home), ran.trials
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    assert len(runs) == len(trials) + 1 == trials["mlflow_run_id"].nunique() + 1
    for trial in trials.query("arm == 'transformer' and fold == '2012-01-01' and seed == 1").itertuples():
        run = client.get_run(trial.mlflow_run_id)
        files = Path(client.download_artifacts(trial.mlflow_run_id, ""))
        assert {name: run.data.params[name] for name in ("fold", "seed", "d")} == {
            "fold": "2012-01-01",
            "seed": "1",
            "d": "8",
        }
        assert run.data.tags["version.torch"] == version("torch")
        assert len(run.data.tags["git.recipe.commit"]) == 40
        assert len(client.get_metric_history(trial.mlflow_run_id, "curve/validation_loss")) == 3
        assert run.data.metrics["kept_epoch"] == trial.kept_epoch > 0
        assert "+# not committed" in (files / "uncommitted_recipe.patch").read_text()
        assert (files / "recipe.yaml").read_text() == ran.path.read_text()
        assert json.loads((files / "sequence_hashes.json").read_text()) == dict(ran.hashes.to_numpy().tolist())
        assert (files / "network.pt").exists() == trial.selected
    for fold, own in trials.query("selected and seed == 0").groupby("fold"):
        plain, macro = (own.query(f"arm == '{arm}'").iloc[0] for arm in ("transformer", "transformer_macro"))
        inherited = {name: str(value) for name, value in json.loads(plain["params"]).items()} | {"fold": fold}
        assert inherited.items() <= client.get_run(macro["mlflow_run_id"]).data.params.items()
    report = next(run for run in runs if re.fullmatch(r"report \w{8} to fold 2013-01-01", run.info.run_name))
    assert Path(client.download_artifacts(report.info.run_id, "report.html")).read_bytes() == ran.report().read_bytes()


def test_dagster_shows_hashes_run_ids_and_checks(ran):
    def shown(instance, *key, partition):
        wanted = dg.AssetRecordsFilter(dg.AssetKey(["study", *key]), asset_partitions=[partition])
        return instance.fetch_materializations(wanted, 1).records[0].asset_materialization.metadata

    with open_instance(ran.home) as instance:
        for ticker, expected in ran.hashes.to_numpy():
            assert (
                shown(instance, "sequences", partition=ticker.replace("...", "%2E%2E%2E"))["sequence_hash"].value
                == expected
            )
        window = shown(instance, "arms", "gru", partition="2013-01-01")
        assert (
            window["mlflow_run_ids"].value
            == ran.trials.query("arm == 'gru' and fold == '2013-01-01'")["mlflow_run_id"].tolist()
        )
        scores = ran.scores.set_index(["arm", "fold", "metric"])["value"]
        assert window["log_loss"].value == scores["gru", "2013-01-01", "log_loss"]
        checks = (dg.AssetCheckKey(dg.AssetKey(["study", "panel"]), name) for name in STAGES["panel"].checks)
        records = map(instance.get_latest_asset_check_evaluation_record, checks)
        assert [record.event.asset_check_evaluation.passed for record in records] == [True] * 6


def test_the_graph_leads_from_the_raw_files_to_the_report_and_a_broken_recipe_stands_apart(at_home):
    Path("bad.yaml").write_text("name: [")
    defs = definitions([Path("bad.yaml"), at_home.path])
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    upstream = dg.AssetSelection.assets(["study", "report"]).upstream().resolve(graph)
    assert {key.path[0] for key in set(graph.get_all_asset_keys()) - upstream} == {"bad"}
    assert {key.path[1] for key in upstream} == set(STAGES)
    assert {key.path[2] for key in upstream if key.path[1] == "arms"} >= set(ARMS)
    assert dg.AssetKey(["study", "sequences"]) in dg.AssetSelection.assets(["study", "folds"]).upstream().resolve(graph)


def test_dagster_cannot_train_past_a_broken_lock():
    trainable().lock()
    job = definitions([trainable(seeds=[5]).path]).resolve_job_def("study_evaluation")
    with dg.instance_for_test() as instance, pytest.raises(dg.Failure, match="seeds: is locked as"):
        instance.add_dynamic_partitions("study_windows", ["2012-01-01"])
        job.execute_in_process(
            instance=instance, partition_key="2012-01-01", asset_selection=[dg.AssetKey(["study", "arms", "majority"])]
        )


def test_query_prints_csv_in_which_text_stays_text(at_home):
    printed = cli(
        "query", at_home.path, "SELECT asset, -1.5 AS n, 'a,\"b\"' AS t, NULL AS e FROM Hashes ORDER BY asset"
    )
    frame = pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False)
    assert frame["asset"].tolist() == [name.replace("=", "'=") for name in sorted(TICKERS)]
    assert frame.iloc[0].tolist()[1:] == ["-1.5", 'a,"b"', ""]
    assert cli("query", at_home.path, "SHOW TABLES").split()[1:] == sorted(TABLES)
    types = at_home.query("SELECT typeof(date), typeof(known_at) FROM predictions, sequences LIMIT 1").iloc[0].tolist()
    assert types == ["DATE", "TIMESTAMP WITH TIME ZONE"]
    assert "Did you mean 'labels'?" in cli("query", at_home.path, "FROM lables", status=1)
    assert "the query fails" in cli("query", at_home.path, "SELEC 1", status=1)


def test_results_of_other_settings_are_never_given(ran):
    other = Study(write(Path("other"), **SETTINGS | {"seeds": [4]}), home=ran.home)
    assert "has no verdicts for its present settings" in refusal(lambda: other.verdicts)


def test_a_damaged_result_is_made_again(ran):
    shutil.copytree(ran.path.parent, "copy")
    copy = Study("copy/study.yaml", home="copy/home")
    (copy.runner.published("results").path / "scores.parquet").write_bytes(b"PAR1")
    assert "has no scores" in refusal(lambda: copy.scores)
    copy.runner.make("results")
    pd.testing.assert_frame_equal(copy.scores, ran.scores)


def test_explain_tells_one_sample(at_home):
    row = at_home.predictions.query("asset == 'NA' and arm == 'logistic'").iloc[9]
    prices = at_home.prices.query("asset == 'NA' and date >= @row.date")["close"].tolist()
    told = cli("explain", at_home.path, "NA", f"{row.date:%Y-%m-%d}")
    assert f"close {prices[0]:g} on {row.date:%Y-%m-%d}, and {prices[5]:g} on" in told
    assert re.search(r"ret\(close\) < -0.02 turned true\n +ret\(close, 1\) went from \S+ to -0.0", told)
    assert "2012-01-01  test\n  2013-01-01  train" in told
    assert re.search(rf"logistic +{row.p_down:.3f}  {row.p_flat:.3f}", told)
    assert "Try 2012-03-02 or 2012-03-05" in cli("explain", at_home.path, "NA", "2012-03-03", status=1)


def test_a_fold_as_arrays_and_tensors(ran):
    arrays, tensors = ran.arrays("2012-01-01", "test"), ran.tensors("2012-01-01", "test", length=4)
    expected = ran.samples.query("fold == '2012-01-01' and part == 'test'")
    assert (arrays.asset.tolist(), arrays.label.tolist()) == (expected["asset"].tolist(), expected["label"].tolist())
    assert (arrays.features.shape, tensors["code"].shape) == ((len(expected), len(arrays.names)), (len(expected), 4))
    np.testing.assert_array_equal(tensors["target"], arrays.label + 1)
    assert tensors["age"][tensors["mask"]].min() > 0


def test_the_exports_keep_names_as_text(ran):
    folder = ran.report().parent
    assert "'=1+1," in (folder / "tables" / "hashes.csv").read_text()
    assert (
        latex_escaped(EVENT) == r"\textless{}img src=x onerror=alert(1)\textgreater{} \$\textbackslash{}frac\$ 5\%\_\&"
    )
    assert latex_escaped(EVENT) in (folder / "tables" / "importance.tex").read_text()
    assert "&lt;img src=x" in (folder / "figures" / "importance.svg").read_text()
    assert (folder / "figures" / "calibration.pdf").read_bytes().startswith(b"%PDF")
    assert "next 5 trading days is +2% or more" in (folder / "methods.txt").read_text()
    regimes = pd.read_csv(folder / "tables" / "regimes.csv").set_index("macro regime")
    assert regimes["dates"].sum() == ran.predictions["date"].nunique()
    assert "after qe_start" in regimes.index


@pytest.mark.parametrize("width", [1280, 380])
def test_the_report_opens_offline_in_a_browser(ran, width):
    with page_in_chromium(width) as page:
        events = []
        page.on("dialog", events.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or events.append(request))
        page.goto(ran.report().as_uri())
        assert page.locator("#claim-macro strong").inner_text() == "Not detected"
        assert page.locator("#table-hashes td:first-child").all_text_contents() == sorted(TICKERS)
        assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 9
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert events == []


def test_an_unreachable_mlflow_is_found_before_any_training(monkeypatch):
    from event_panel_tests.processes import free_port

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    assert f"MLflow at {os.environ['MLFLOW_TRACKING_URI']} cannot be written to" in cli(
        "run", trainable().path, status=1
    )
    assert not Path(".event_panel/store/v2/outcome").exists()
