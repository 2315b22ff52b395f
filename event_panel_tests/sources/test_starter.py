from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Study
from event_panel.recipe import load_recipe
from event_panel_tests.support import cli, days, sessions, walks


@pytest.mark.parametrize("count", [250, 600, 1030, 2600, 4000])
def test_init_writes_a_recipe_that_can_be_locked_as_it_is(count):
    walks(2, count).to_csv("my prices #1.csv", index=False)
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


def test_init_leaves_out_folds_that_do_not_fit():
    walks(1, 30, "2025-12-15").to_csv("p.csv", index=False)
    cli("init", "p.csv")
    assert load_recipe("study.yaml").folds is None
    assert "prices    30" in cli("check", "study.yaml")


def test_init_on_an_ambiguous_file_names_the_key_and_leaves_a_recipe_to_put_it_in():
    Path("p.csv").write_text("Dato;Lukkekurs\n2021-03-01;1,5\n")
    assert "prices.columns" in cli("init", "p.csv", status=1)
    assert load_recipe("study.yaml").prices.path == "p.csv"


def init(*arguments):
    return cli("init", *arguments), load_recipe("study.yaml")


@pytest.mark.parametrize(("scale", "unit"), [(1, "fraction"), (100, "percent")])
@pytest.mark.parametrize("header", ["wide", "return", "close"])
def test_init_recognises_returns(scale, unit, header):
    prices = walks(2, 60).pivot(index="date", columns="asset", values="close")
    returns = prices.pct_change() * scale
    (returns if header == "wide" else returns.stack().rename(header)).to_csv("r.csv")
    said, recipe = init("r.csv")
    assert "compounded from returns" in said
    assert recipe.prices.returns == unit
    close = Study("study.yaml").prices.query("asset == 'A1'")["close"]
    assert close.tolist() == pytest.approx((100 * prices["A1"] / prices["A1"].iloc[0]).tolist())


@pytest.mark.parametrize("stocks", [2, 30])
def test_init_follows_most_assets_and_names_the_rest(stocks):
    coin = pd.DataFrame({"asset": "COIN", "date": pd.date_range("2010-01-04", periods=90)})
    pd.concat([walks(stocks, 60), coin.assign(close=50 + coin.index % 9)]).to_csv("p.csv", index=False)
    said, recipe = init("p.csv")
    assert (recipe.prices.exchange, recipe.prices.exclude) == ("XNYS", ("COIN",))
    assert "do not keep the sessions of XNYS: COIN" in said
    assert Study("study.yaml").check().assets == stocks


@pytest.mark.parametrize(
    ("name", "exchange", "zone", "written", "calendar"),
    [
        ("1234.T", "XTKS", "Asia/Tokyo", "dates", "us"),
        ("X", "XTKS", "Asia/Tokyo", "local", "us"),
        ("X", "XTKS", "Asia/Tokyo", "utc", "us"),
        ("X", "XETR", "Europe/Berlin", "utc", "euro_area"),
        ("X", "XETR", "Europe/Berlin", "utc without offset", "euro_area"),
        ("X", "XASX", "Australia/Sydney", "utc", "us"),
        ("VOD LN Equity", "XLON", "Europe/London", "dates", "uk"),
    ],
)
def test_init_finds_the_exchange_by_suffix_and_offset(name, exchange, zone, written, calendar):
    traded = pd.DatetimeIndex(sessions(22, "2023-03-15", exchange))
    local = traded.tz_localize(zone)
    dates = {"dates": traded, "local": local, "utc": local.tz_convert("UTC")}.get(written, local.tz_convert(None))
    pd.DataFrame({"Date": dates, "Close": 50 + np.arange(22)}).to_csv(f"{name}.csv", index=False)
    _, recipe = init(f"{name}.csv")
    assert (recipe.prices.exchange, recipe.macro.calendar) == (exchange, (calendar,))
    assert days(Study("study.yaml").prices["date"]) == days(traded)


@pytest.mark.parametrize(
    ("names", "assets"),
    [
        (["ALDA Historical Data", "BRK.B Historical Data"], ["ALDA", "BRK.B"]),
        (["ALDA Historical Data"], ["ALDA"]),
        (["ALDA Historical Data (1)", "BRIX Stock Price History", "CORV"], ["ALDA", "BRIX", "CORV"]),
        (["daily_adjusted_ALDA", "daily_adjusted_BRIX"], ["ALDA", "BRIX"]),
        (["alda_us_d", "brix_us_d"], ["alda", "brix"]),
        (["BRK A", "BRK B"], ["BRK A", "BRK B"]),
        (["stock_1", "stock_2"], ["stock_1", "stock_2"]),
    ],
)
def test_init_takes_a_vendors_words_off_file_names(names, assets):
    Path("p").mkdir()
    for name in names:
        walks(1, 9).drop(columns="asset").to_csv(f"p/{name}.csv", index=False)
    init("p")
    assert sorted(set(Study("study.yaml").prices["asset"])) == assets


def test_files_without_rows_are_left_out_and_named():
    Path("p").mkdir()
    walks(1, 9).to_csv("p/A.csv", index=False)
    Path("p/B.csv").write_text("date,close\n")
    Path("p/C.csv").touch()
    assert "they have no rows: B.csv, C.csv" in init("p")[0]
    assert "a file without rows (B.csv, C.csv)" in cli("check", "study.yaml")
