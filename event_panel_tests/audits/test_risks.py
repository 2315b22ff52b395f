import numpy as np
import pandas as pd
import pytest

from event_panel.audits.regimes import episode_dependence
from event_panel_tests.support import RULES, cli, days, study, walks

PRICES = walks(5)
MEETINGS = "".join(
    f"{day:%Y-%m-%d},meeting,Minutes of {day.year}\n" for day in pd.date_range("2010-01-20", "2014-02-05", freq="42D")
)
REPORTS = pd.DataFrame(
    [(f"A{at}", day, 1) for at in range(5) for day in pd.date_range("2010-01-20", "2014-02-05", freq="91D")],
    columns=["asset", "known_at", "x"],
)


def make(prices=PRICES, macro=MEETINGS, reports=REPORTS, rules=None, **more):
    return study(
        prices,
        {"m.csv": f"announced_at,event,source\n{macro}", "r.csv": reports},
        streams={"reports": {"path": "r.csv"}},
        events=RULES | {"report": {"release": "reports"}} | (rules or {}),
        macro={"path": "m.csv", "timezone": "America/New_York"},
        **more,
    )


def scaled(first, factor, last="2020"):
    chosen = (PRICES["asset"] == "A1") & PRICES["date"].between(first, last)
    return PRICES.assign(close=PRICES["close"] * np.where(chosen, factor, 1))


def without(first, last):
    return PRICES[(PRICES["asset"] != "A1") | ~PRICES["date"].between(first, last)]


def test_every_audit_is_quiet_on_clean_data():
    assert make().audit(training=False).empty
    assert cli("audit", "study.yaml", "--no-training").count("no findings") == 7


STALE = PRICES.assign(
    close=PRICES["close"].mask((PRICES["asset"] == "A1") & PRICES["date"].between("2011-03-02", "2011-03-25")).ffill()
)
TWIN = pd.concat(
    [
        PRICES,
        PRICES.query("asset == 'A1' and date > '2011'").assign(
            asset="Z", close=lambda rows: (rows["close"] * 3.3).round(2)
        ),
    ]
)
EVERYONE = "asset,start,end\n" + "".join(f"A{at},,\n" for at in range(5))
PLANTED = {
    "named with hindsight": (
        {"macro": MEETINGS + "2011-10-04,market_bottom,A chart\n"},
        "regimes",
        None,
        "2011-10-04",
        "known only later",
    ),
    "later source": (
        {"macro": MEETINGS + "2011-10-04,stress,Annual report 2013\n"},
        "regimes",
        None,
        "2011-10-04",
        "a later year",
    ),
    "calendar gap": ({"macro": MEETINGS[: MEETINGS.index("2012-06")]}, "regimes", None, "2012-05-09", "is silent"),
    "survivors": ({"prices": walks(20)}, "survivorship", None, "NaT", "all of them are survivors"),
    "no prices": (
        {"universe": EVERYONE + "GONE,2011-01-03,2012-01-03\n"},
        "survivorship",
        "GONE",
        "2011-01-03",
        "has no prices",
    ),
    "delisted": ({"prices": without("2012-01-01", "2020")}, "survivorship", "A1", "2011-12-30", "2 labels are lost"),
    "split": (
        {"prices": scaled("2011-03-02", 1 / 3)},
        "price_jumps",
        "A1",
        "2011-03-02",
        "3-for-1 split would; 2 labels",
    ),
    "100x": ({"prices": scaled("2011-03-02", 100, "2011-03-02")}, "price_jumps", "A1", "2011-03-02", "decimal point"),
    "stale": ({"prices": STALE}, "price_jumps", "A1", "2011-03-02", "the same for 19 days"),
    "price gap": (
        {"prices": without("2011-03-02", "2011-03-15")},
        "missing_events",
        "A1",
        "2011-03-01",
        "no price for 10 sessions",
    ),
    "stream gap": ({"reports": REPORTS.drop(index=3)}, "missing_events", "A0", "2010-07-21", "no row for 182 days"),
    "never fires": ({"rules": {"moon": {"when": "ret(close) > 9"}}}, "missing_events", None, "NaT", "moon never fires"),
    "twin rules": (
        {"rules": {"dip": {"when": "ret(close) < -0.0201"}}},
        "redundancy",
        None,
        "NaT",
        "dip and drop fire together",
    ),
    "twin assets": ({"prices": TWIN}, "redundancy", "Z", "NaT", "the same returns as A1"),
}


@pytest.mark.parametrize("name", PLANTED)
def test_each_planted_fault_is_found(name):
    change, audit, asset, day, detail = PLANTED[name]
    found = make(**change).findings.query(f"audit == '{audit}'")
    assert detail in found["detail"].iloc[0]
    assert (found["asset"].fillna("").iloc[0], days(found["date"])[0]) == (asset or "", day)


def test_a_rule_that_falls_silent():
    calm = PRICES.assign(close=PRICES["close"].mask(PRICES["date"] > "2011-06", 500 + PRICES.index / 100))
    assert make(calm).findings["detail"].str.contains("drop falls silent").any()


def test_a_gain_that_hangs_on_one_episode_is_told_from_a_steady_one():
    dates = pd.date_range("2010-06-01", "2014-01-01", freq="7D")
    spike = np.where((dates > "2012-01-10") & (dates < "2012-04-01"), 0.3, 0)
    steady, lumpy = (
        episode_dependence(make().runner.dataset, pd.DataFrame({"claim": "macro", "date": dates, "gain": gain}))
        for gain in (0.02, spike)
    )
    assert (len(steady.findings), len(lumpy.findings)) == (0, 1)
