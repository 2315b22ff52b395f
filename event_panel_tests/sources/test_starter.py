from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Study
from event_panel.recipe import load_recipe
from event_panel_tests.support import cli, sessions, walks


@pytest.mark.parametrize("days", [250, 600, 1030, 2600, 4000])
def test_init_writes_a_recipe_that_can_be_locked_as_it_is(days):
    walks(2, days).to_csv("my prices #1.csv", index=False)
    cli("init", "my prices #1.csv", "-o", "studies/2 first.yaml")
    assert "REVIEW the label" in Path("studies/2 first.yaml").read_text()
    assert "Locked" in cli("lock", "studies/2 first.yaml")
    assert "already exists" in cli("init", "my prices #1.csv", "-o", "studies/2 first.yaml", status=1)


def test_init_finds_raw_prices_the_exchange_and_the_universe():
    Path("data/prices").mkdir(parents=True)
    split = np.where(np.arange(700) == 300, 2, 0)
    close = walks(1, 700)["close"] / np.where(np.arange(700) < 300, 1, 2)
    frame = pd.DataFrame(
        {"Date": sessions(700, "2015-01-05", "XLON"), "Close": close, "Volume": 5, "Stock Splits": split}
    )
    frame.to_csv("data/prices/VOD.csv", index=False)
    Path("data/membership.csv").write_text("ticker,start,end\nVOD,2015-01-01,\n")
    cli("init", "data")
    recipe = load_recipe("study.yaml")
    assert (recipe.prices.exchange, recipe.prices.adjusted, recipe.universe.path) == (
        "XLON",
        False,
        "data/membership.csv",
    )
    assert Study("study.yaml").check().days == 700


def test_init_leaves_out_a_calendar_that_ends_too_soon_and_folds_that_do_not_fit():
    walks(1, 30, "2026-09-15").to_csv("p.csv", index=False)
    cli("init", "p.csv")
    recipe = load_recipe("study.yaml")
    assert (recipe.macro, recipe.folds) == (None, None)
    assert "prices    30" in cli("check", "study.yaml")


def test_init_on_an_ambiguous_file_names_the_key_and_leaves_a_recipe_to_put_it_in():
    Path("p.csv").write_text("Dato;Lukkekurs\n2021-03-01;1,5\n")
    assert "prices.columns" in cli("init", "p.csv", status=1)
    assert load_recipe("study.yaml").prices.path == "p.csv"
