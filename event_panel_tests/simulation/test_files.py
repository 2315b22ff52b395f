import json

import pandas as pd
import pytest

from event_panel.core.errors import Refusal
from event_panel.recipe import load_recipe
from event_panel.simulation.files import simulate

SMALL = {"assets": 3, "years": 4}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_world_is_a_recipe_with_its_files_and_its_truth(tmp_path):
    recipe = load_recipe(simulate("sequence", tmp_path / "new" / "world", 1, **SMALL))
    prices = pd.read_csv(recipe.folder / recipe.prices.path)
    assert prices["asset"].nunique() == 3
    assert (prices["date"].min(), prices["date"].max()) == ("2017-01-03", "2021-02-12")
    assert "2018-12-05" not in set(prices["date"])  # a national day of mourning
    assert str(recipe.folds.first_test) == "2020-01-01"
    truth = json.loads((recipe.folder / "truth.json").read_text())
    assert truth["claims"] == {"sequence": True, "macro": False}
    assert truth["oracle_gain"] > 0


def test_a_seed_gives_the_same_bytes_and_nothing_is_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    simulate("macro", tmp_path, 1, **SMALL)
    before = contents(tmp_path)
    simulate("macro", tmp_path, 1, **SMALL)
    with pytest.raises(Refusal, match="already holds a different prices.csv"):
        simulate("macro", tmp_path, 2, **SMALL)
    with pytest.raises(Refusal, match="Name another folder"):
        simulate("macro", tmp_path / "notes.txt", 2, **SMALL)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("world", "seed", "options", "words"),
    [
        ("nul", 0, {}, "Did you mean 'null'"),
        ("null", -1, {}, "seed is -1"),
        ("macro", 0, {"effect": 5}, "effect is 5"),
        ("macro", 0, {"effect": float("nan")}, "effect is nan"),
        ("null", 0, {"assets": 0}, "assets is 0"),
        ("null", 0, {"years": 2}, "years is 2"),
        ("sequence", 0, {"market_wide": True}, "Use the macro world"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, world, seed, options, words):
    with pytest.raises(Refusal, match=words):
        simulate(world, tmp_path, seed, **options)
    assert not contents(tmp_path)
