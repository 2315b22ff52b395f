"""What a release stored must open in every later one. The files under released/ are never rewritten."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Study, register_function
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.lock.ledger import count_looks, makes_exploratory
from event_panel_tests.support import cli, refusal, walks

RELEASED = Path(__file__).parent / "released"
TABLES = sorted(file.stem for file in RELEASED.glob("version_1/home/results/*/*/tables/*.parquet"))


def change(values, window):
    return values / np.append(np.full(window, np.nan), values[:-window]) - 1


@pytest.fixture
def opened(monkeypatch):
    def open_study(name):
        shutil.copytree(RELEASED / name, "study")
        monkeypatch.setenv("EVENT_PANEL_HOME", "study/home")
        return Study("study/study.yaml", progress=False)

    monkeypatch.setitem(FUNCTIONS, "change", FUNCTIONS["lag"])  # so that it is removed afterwards
    register_function("change", change)
    return open_study


def contents(*patterns):
    return {file: file.read_bytes() for each in patterns for file in Path("study").glob(each) if file.is_file()}


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("version_1", ["lock", "amendment", "scoring", "verdicts"]),
        ("version_1_rescaled", ["lock", "rescaling", "extension", "scoring", "verdicts"]),
        ("version_2", ["lock", "revision", "extension", "effects", "scoring", "verdicts"]),
    ],
)
def test_a_stored_recipe_lock_ledger_and_results_open_whole(opened, name, kinds):
    study = opened(name)
    stored = contents("study.*", "home/results/**/*")
    assert "agrees with its lock" in study.verify()
    assert study.runner.lock() == "unchanged"
    assert [entry["kind"] for entry in study.ledger()] == kinds
    tables = {name: study.table(name) for name in TABLES}
    assert tables["verdicts"]["claim"].tolist() == ["events", "sequence", "macro"]
    assert (
        len(tables["predictions"]) == tables["scores"]["arm"].nunique() * len(study.samples.query("part == 'test'")) > 0
    )

    shutil.rmtree("study/home/store", ignore_errors=True)  # the locked prices have been copied out of it
    report = cli("run", study.path).split("Report: ")[1].strip()
    assert report in cli("ledger", study.path)
    pd.testing.assert_frame_equal(study.verdicts, tables["verdicts"])
    assert stored.items() <= contents("study.*", "home/results/**/*").items()
    assert not Path("study/home/store/v2/outcome").exists()
    assert "agrees with its lock" in study.verify()


def test_going_on_takes_one_upgrade_amendment_which_leaves_it_confirmatory(opened):
    study = opened("version_1_rescaled")
    stored, first = contents("home/results/**/*"), study.prices
    later = walks(2, 300)
    later.assign(close=(later["close"] * 0.9871).round(2)).to_csv("study/prices.csv", index=False)
    assert "event-panel lock" in refusal(lambda: study.runner.make("results"))
    assert "for a new release" in cli("lock", study.path, "--amend", "--reason", "A new release")
    study.runner.make("results")
    assert (any(map(makes_exploratory, study.ledger())), count_looks(study.ledger())) == (False, 2)  # for the new fold
    assert study.predictions["fold"].unique().tolist() == ["2010-07-01", "2010-10-01"]
    assert stored.items() <= contents("home/results/**/*").items()
    pd.testing.assert_frame_equal(study.prices.merge(first[["asset", "date"]]), first)


def test_a_study_of_format_2_goes_on_with_its_late_row_and_its_attributes(opened):
    study = opened("version_2")
    stored = contents("home/results/**/*")
    walks(3, 300).to_csv("study/prices.csv", index=False)
    assert "the method was version 3" in refusal(study.lock)
    study.amend("A new release")
    study.run()
    # The new method fits the first test window again, and then the new one.
    assert [entry["kind"] for entry in study.ledger()][6:] == ["amendment", "effects", "scoring", "scoring", "verdicts"]
    assert (any(map(makes_exploratory, study.ledger())), count_looks(study.ledger())) == (False, 2)
    assert stored.items() <= contents("home/results/**/*").items()
    assert str(study.sequences.query("event == 'news' and value == 3.5")["session"].item().date()) == "2010-11-10"
    assert "agrees with its lock" in study.verify(refit=True)
    assert study.verdicts.query("is_primary")["claim"].tolist() == ["macro"]  # although only `events` is asked


def test_a_study_of_format_2_is_guarded_by_its_locked_inputs_where_its_lock_has_no_hash(opened):
    study = opened("version_2")
    Path("study/universe.csv").write_text(Path("study/universe.csv").read_text().replace("08-13", "08-12"))
    assert "A2: " in refusal(study.lock)


def test_stored_tables_open_without_the_plug_in_that_made_them(opened):
    study = opened("version_1_rescaled")
    del FUNCTIONS["change"]
    for file in ("study.yaml", "prices.csv"):
        os.utime(Path("study", file), (0, 0))  # as they were when locked, which a checkout does not keep
    assert len(study.verdicts) == 3
    os.utime("study/prices.csv", (2**32, 2**32))
    assert "there is no function 'change'" in refusal(lambda: study.verdicts)
