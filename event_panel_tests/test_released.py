"""What a release stored must open in every later one. The files under released/ are never rewritten."""

import shutil
from pathlib import Path

import pytest

from event_panel import Study
from event_panel.inspection.tables import RESULT_TABLES


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda each: each.name)
def test_a_stored_recipe_lock_ledger_and_results_open_whole(folder):
    shutil.copytree(folder, "study")
    study = Study("study/study.yaml", home="study/home")
    assert "agrees with its lock" in study.verify()
    assert study.pipeline.lock() == "unchanged"
    assert [entry["kind"] for entry in study.ledger()] == ["lock", "amendment", "scoring", "verdicts"]
    tables = {name: study.table(name) for name in RESULT_TABLES}
    assert tables["verdicts"]["claim"].tolist() == ["events", "sequence", "macro"]
    assert len(tables["predictions"]) == 2 * len(study.samples.query("part == 'test'")) > 0
