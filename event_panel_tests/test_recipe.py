from pathlib import Path

import pytest

from event_panel.recipe import load_recipe
from event_panel_tests.support import ROOT, cli, closes, refusal, study, trainable

BASE = "name: s\nprices: {path: p.csv}\nlabel: {horizon: 5, up: 0.05, down: -0.05}\n"


def load(text, encoding="utf-8"):
    Path("r.yaml").write_text(text, encoding)
    return load_recipe("r.yaml")


def test_yaml_does_not_rewrite_the_recipe():
    recipe = load(BASE.replace("p.csv}", "p.csv, assets: [0700, ON, null, 1E3]}") + "grid: {lambda_g: [1e-4]}")
    assert recipe.prices.assets == ("0700", "ON", "null", "1E3")
    assert recipe.grid.lambda_g == (0.0001,)
    twice = "name: s\nprices: {path: p}\nlabel:\n  horizon: 5\n  up: 0.1\n  down: -0.1\n  horizon: 10\n"
    assert "r.yaml:7: label.horizon: is given twice, first on line 4" in refusal(lambda: load(twice))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sample: {every: 5}", ":4: sample: unknown key. Did you mean 'samples'?"),
        ("samples: {every: 0}", ":4: samples.every: found '0'"),
        ("folds: {first_test: 2008}", "'2008' is not a date"),
        ("folds: {first_test: 2008-01-01, test: 2w}", "'2w' is not a span"),
        ("seeds: [1, 1]", "1 is listed twice"),
        ("events: {a: {when: x, state: y}}", "exactly one of"),
        ("events: {a: {state: x, edges: [1], names: [low]}}", "1 edges make 2 states"),
        ("macro: {path: m.csv, timezone: Mars}", "'Mars' is not a time zone"),
        ("streams: {s: {path: s.csv, period: DATE, lag: 5d}}", "unrevised: true"),
        (f"seeds: {list(range(2001))}", "the limit is 2,000"),
        ("events: [a\n", "is not valid YAML"),
        (
            "a: &a [x, x, x, x, x, x]\n"
            + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefg", "bcdefgh", strict=True)),
            "50,000 values",
        ),
    ],
)
def test_a_fault_is_named_with_its_place(line, message):
    assert message in refusal(lambda: load(BASE + line))


def test_the_label_is_never_defaulted():
    assert "label.up: is missing" in refusal(lambda: load(BASE.replace("up: 0.05, ", "")))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_saved_on_windows_reads_the_same(encoding):
    assert load(BASE.replace("p.csv", "pr\u00e8s.csv").replace("\n", "\r\n"), encoding).prices.path == "pr\u00e8s.csv"


def test_check_lists_the_faults_of_recipe_and_data_at_once():
    prices = closes(A=[1, 2, -3, 4]).to_csv(index=False) + "A,2021-03-02,9\nA,soon,5\n"
    events = {"a": {"when": "clse > 1"}, "b": {"wen": "close > 1"}}
    study(prices, events=events, label={"horizon": 0, "up": 1, "down": -1}, arms=["gur"])
    message = cli("check", "study.yaml", status=1)
    for expected in ("prices.csv:4", "prices.csv:6", "prices.csv:7", "'close'?", "'when'?", "'gru'?", "label.horizon"):
        assert expected in message


def test_the_shipped_recipes_are_valid():
    example, full = (load_recipe(ROOT / "data_recipes" / f"{name}.yaml") for name in ("example", "full_grid"))
    assert len(full.grid.d) * len(full.grid.layers) * len(full.grid.lambda_g) == 27
    assert full.events == example.events
    assert "folds     6: 2010-01-01" in cli("build", "example")


def test_check_names_an_unknown_arm_and_a_fold_that_cannot_be_trained_together():
    made = trainable(arms=["gur"], folds={"first_test": "2030-01-01"})
    message = cli("check", made.path, status=1)
    assert message.count("'gru'?") == message.count("no fold has matured") == 1
