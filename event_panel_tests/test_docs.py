import re
from pathlib import Path

import pytest

from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.recipe import load_recipe
from event_panel_tests import stage_table
from event_panel_tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "drawdown", FUNCTIONS["lag"])  # so that it is removed afterwards
    names = {"__name__": "examples"}
    for block in blocks("python.md", "python"):
        exec(block, names)
    assert names["verdicts"]["claim"].tolist() == ["events", "sequence", "macro"]
    assert Path("events.png").read_bytes().startswith(b"\x89PNG")

    names["ep"].register_function("drawdown", lambda values, window: names["drawdown"](values, window + 1))
    with pytest.raises(names["ep"].Refusal, match="events.slump.code"):
        names["extended"].run()


def test_the_tutorial_runs():
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
            assert Path("drift.lock").exists() == ("drifts" in names)
        else:
            with Path("drift.yaml").open("a") as recipe:
                recipe.write(block)
    explored = names["explored"].query("event != 'spread'")
    assert explored["mean_bp"].is_monotonic_increasing
    assert explored["high_bp"].iloc[0] < 0 < explored["low_bp"].iloc[4]
    assert names["verdict"][["verdict", "exploratory"]].tolist() == ["supported", False]
    primary, (low, high) = names["primary"], names["fit"].conf_int().loc["value"]
    assert (primary["p_value"] < 0.001, primary["exploratory"], low < 250 < high) == (True, False, True)
    report = names["study"].report()
    assert "The primary effect was found." in report.read_text()
    for name in re.findall(r"`(\w+\.tex)`", (ROOT / "docs" / "tutorial.md").read_text()):
        assert "spread &" in (report.parent / "tables" / name).read_text()


def test_the_recipes_in_the_docs_are_valid():
    Path("r.yaml").write_text(
        blocks("recipe.md", "yaml")[0] + blocks("streams.md", "yaml")[0] + blocks("operating.md", "yaml")[-1]
    )
    assert load_recipe("r.yaml").streams["rates"].lag == "1b"


def test_the_protocol_map_names_real_code_and_tests():
    text = (ROOT / "docs" / "protocol.md").read_text()
    tests = "".join(file.read_text() for file in (ROOT / "event_panel_tests").rglob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
    assert [name for name in re.findall(r"`([\w/]+\.\w+)`", text) if not (ROOT / "event_panel" / name).exists()] == []


def test_the_architecture_page_lists_the_stages_as_they_are_declared():
    assert stage_table.PAGE.read_text() == stage_table.present_page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            assert anchor in [
                each.lower().replace(" ", "-") for each in re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            ]
