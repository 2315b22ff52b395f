import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from event_panel import Study
from event_panel.orchestration.outline import ticker_groups
from event_panel.simulation.calibration import rates
from event_panel_tests.support import TRAINABLE, cli, refusal, trainable, walks

HEAVY = {"dagster", "mlflow", "torch", "sklearn", "matplotlib"}


@pytest.mark.parametrize(("arguments", "unwanted"), [(["--help"], HEAVY | {"numpy"}), (["check", "study.yaml"], HEAVY)])
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    trainable(arms=["transformer", "logistic"])
    command = [sys.executable, "-X", "importtime", "-m", "event_panel", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "argparse" in imported
    assert not imported & unwanted


def test_a_plug_in_module_adds_an_arm_to_the_command_line_and_its_workers(monkeypatch):
    Path("mine.py").write_text(
        "import event_panel, sklearn.naive_bayes\n"
        "event_panel.register_classifier('bayes', sklearn.naive_bayes.GaussianNB())\n"
    )
    assert "'bayes' is neither a built-in arm nor a registered one" in refusal(trainable(arms=["bayes"]).check)
    monkeypatch.setenv("EVENT_PANEL_PLUGINS", "mine")
    command = [sys.executable, "-m", "event_panel", "run", "study.yaml", "--validation-only", "--workers", "2"]
    assert "\nbayes " in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_wide_and_long_frames_give_one_study_and_overwrite_nothing_of_the_users():
    long = walks(2, 90)
    settings = {key: TRAINABLE[key] for key in ("events", "label")}
    wide = long.pivot(index="date", columns="asset", values="close")
    first, second = (
        Study.from_frames(each, name="s", folder=str(at), **settings) for at, each in enumerate((long, wide))
    )
    pd.testing.assert_frame_equal(first.sequences, second.sequences)
    before = trainable().path.read_text()
    assert "did not write" in refusal(lambda: Study.from_frames(long, name="s", folder=".", **settings))
    assert Path("study.yaml").read_text() == before


def test_a_home_that_sqlite_would_misread_is_refused(monkeypatch):
    monkeypatch.setenv("EVENT_PANEL_HOME", "why?")
    assert "Set EVENT_PANEL_HOME to another" in cli("run", trainable().path, status=1)
    assert "Set EVENT_PANEL_HOME to another" in refusal(trainable().run)
    assert not Path("why").exists()


def test_above_a_thousand_tickers_partitions_are_buckets():
    tickers = [f"T{number}" for number in range(1001)]
    assert len(ticker_groups(tickers[:1000])) == 1000
    buckets = ticker_groups(tickers)
    assert (len(buckets), sorted(each for group in buckets.values() for each in group)) == (100, sorted(tickers))


def test_calibrate_runs_the_pipeline_on_each_world_and_resumes():
    def calibrate(worlds):
        size = ["--assets", 6, "--years", 6, "--kinds", "null", "--seed", 1]
        printed = cli("calibrate", *size, "--worlds", worlds, "--csv", "worlds.csv")
        return printed, {(file, file.stat().st_mtime_ns) for file in Path(".event_panel").rglob("*.arrow")}

    (_, first), (printed, second) = calibrate(1), calibrate(2)
    assert (len(first), len(second), first < second) == (1, 2, True)
    assert [line.split()[2:5] for line in printed.splitlines()[2:]] == [
        [each, "null", "2"] for each in ("events", "macro", "sequence")
    ]
    assert pd.read_csv("worlds.csv")["seed"].tolist() == [1, 1, 1, 2, 2, 2]


def test_rates_count_only_claims_whose_answer_is_known():
    rows = [
        ("null", False, "supported"),
        ("null", False, "not_detected"),
        ("macro", True, "supported"),
        ("x", None, "supported"),
    ]
    worlds = pd.DataFrame(rows, columns=["world", "truth", "verdict"]).assign(
        claim="macro", effect=0.05, unit="nats", seed=range(4), is_primary=True, route="", placebos_run=0
    )
    table = rates(worlds)
    assert table[["measure", "worlds", "rate"]].to_numpy().tolist() == [["false positives", 2, 0.5], ["power", 1, 1]]
    assert table["low"].tolist() == pytest.approx([1 - 0.975**0.5, 0.025])
