"""Day 0, who is measured, and the files and columns that the event study reads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel.recipe import Factors
from event_panel.sources import read_factors
from event_panel_tests.effects.worlds import told
from event_panel_tests.support import RULES, closes, days, refusal, sessions, study, walks

NEWS = {"streams": {"news": {"path": "news.csv", "session": "flag"}}, "events": {"news": {"release": "news"}}}
NOTES = "This file was made from the 202206 database.\r\nIts returns, in percent, are daily.\r\n\r\n"
ROWS = "20210301,  1.50, 0.010\r\n20210302, -99.99, 0.010\r\n20210303, -2.00, 0.020\r\n"
FRENCH = f"{NOTES},Mkt-RF,RF\r\n{ROWS}\r\nCopyright 2022\r\n"


def with_news(prices, *rows, **settings):
    return study(prices, {"news.csv": "\n".join(["asset,known_at,flag", *rows, ""])}, label=None, **NEWS | settings)


def test_day_0_is_the_events_own_session():
    expected = {
        "A0,2010-01-05,": "2010-01-05",
        "A1,2010-01-05,post": "2010-01-06",
        "A2,2010-01-05,pre": "2010-01-05",
        "A3,2010-01-05,during": "2010-01-05",
        "A4,2010-01-09,": "2010-01-11",  # a Saturday
        "A5,2010-01-05 15:59,": "2010-01-05",
        "A6,2010-01-05 16:00,": "2010-01-06",
    }
    made = with_news(walks(7, 30), *expected, effects={"windows": [[0, 0], [1, 2], [2, 3]]})
    made.effects()
    assert days(made.event_returns.query("day_to == 0").sort_values("asset")["day_0"]) == list(expected.values())
    assert made.window_effects.query("cut == 'all'")["kind"].tolist() == ["reaction", "reaction", "drift"]
    for file in Path(".event_panel/studies").glob("*/inputs.json"):  # so that the lock alone must tell
        file.unlink()
    Path("news.csv").write_text(Path("news.csv").read_text().replace("post", ""))
    assert "A1: other rows of its streams are flagged as after the close" in refusal(made.effects)


def test_a_window_on_the_bars_that_a_rule_reads_has_a_mean_and_no_test():
    prices = walks(4, 600).assign(dividend=lambda rows: (rows.index % 41 == 0) * 0.25, split=1)
    prices.loc[300:599, "close"] /= 2
    prices.loc[300, "split"] = 2
    events = {
        "drop": RULES["drop"],
        "paid": {"when": "dividend > 0", "value": "dividend"},
        "split": {"when": "split > 1"},
    }
    settings = {"prices": {"path": "p.csv", "adjusted": False}, "effects": {"windows": [[0, 0], [1, 1]]}}
    made = study(files={"p.csv": prices}, events=events, **settings)
    made.effects()
    rows = made.window_effects.query("cut == 'all' and event != 'split'")
    assert rows["p_value"].notna().tolist() == [False, True, True, True]
    assert rows["mean_bp"].iloc[0] < -200
    assert set(made.effect_tests.query("event == 'drop'")["day_from"]) == {1}
    each = made.event_returns.query("day_to == 0").set_index("event")
    assert set(each.loc["paid", "value"]) == {0.25}
    assert each.loc["split", "day_0"] == prices["date"][300]


@pytest.mark.parametrize("members_only", [True, False])
def test_an_asset_that_is_no_member_yet_is_left_out_for_that_reason_unless_it_is_asked_for(members_only):
    universe = "asset,start,end\nA,2021-03-05,\nB,,\n"
    effects = {"horizons": [1], "windows": [], "members_only": members_only}
    made = with_news(closes(A=[10, 10, 11, 11, 11], B=[5] * 5), "A,2021-03-02,pre", universe=universe, effects=effects)
    assert made.effects()["mean_bp"][0] == pytest.approx(np.nan if members_only else 1000, nan_ok=True)
    remedy = "1 because the asset is not a member at that time. To measure those, set effects.members_only: false"
    assert (remedy in told(made)) == members_only


@pytest.mark.parametrize("separator", ",;")
def test_factors_are_read_as_downloaded(separator):
    Path("three.CSV").write_text(FRENCH.replace(",", separator))
    Path("mom.CSV").write_text(NOTES + ",Mom   \n20210301,0.5\n20210302,0.6\n20210303,0.7\n20210304,0.8\n")
    found = read_factors(Factors(path=["three.CSV", "mom.CSV"]), Path())
    assert (days(found.date), found.names) == (["2021-03-01", "2021-03-03"], ["Mkt-RF", "Mom"])
    np.testing.assert_allclose(list(found.columns.values()), [[0.015, -0.02], [0.005, 0.007], [0.0001, 0.0002]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("202103", "2021", "holds monthly returns"),
        ("20210303", "20210301", ":7: 2021-03-01 is given twice"),
        ("1.50", "1.5x", ":5: Mkt-RF is '  1.5x', which is not a number"),
        (ROWS, "", "has no returns"),
        (",RF", ",HML", "Give daily returns of RF"),
        (" 1.50", "-1.99", "Set factors.returns: fraction"),
    ],
)
def test_a_wrong_file_of_factors_is_refused(old, new, message):
    Path("f.csv").write_text(FRENCH.replace(old, new))
    assert message in refusal(lambda: read_factors(Factors(path="f.csv"), Path()))


def test_the_lock_guards_the_factors_and_the_prices_of_a_study_without_a_label():
    def made(rows, prices=None):
        settings = {"factors": {"path": "f.csv"}, "label": None}
        return study(walks(2, 300) if prices is None else prices, {"f.csv": rows}, **settings)

    values = np.random.default_rng(0).normal(size=300).round(2)
    factors = pd.DataFrame({"date": sessions(300, "2010-01-04"), "Mkt-RF": values, "RF": 0.01})
    assert "They lack 100 sessions of the prices" in str(made(factors[:200]).check())
    assert [made(factors[:200]).runner.lock(), made(factors).runner.lock()] == ["lock", "extension"]
    assert "factors: the returns differ in 2010" in refusal(made(factors.assign(RF=0.01 + (factors.index == 230))).lock)
    other = walks(2, 300).assign(close=lambda rows: rows["close"] + (rows.index == 9))
    assert "A0: returns differ in 2010" in refusal(made(factors, other).lock)
