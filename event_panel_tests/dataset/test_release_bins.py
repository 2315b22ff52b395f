import numpy as np
import pandas as pd
import pytest

from event_panel_tests.support import refusal, sessions, study, walks

PRICES, DAYS = walks(4, 120), sessions(120, "2010-01-04")


def released(rows, rule, **settings):
    streams = {"earnings": {"path": "e.csv", "timezone": "America/New_York"}}
    return study(PRICES, {"e.csv": rows}, streams=streams, events={"s": {"release": "earnings", **rule}}, **settings)


def test_edges_bin_each_row_that_passes():
    values = [-1, -1, 0, 2, None, 9]
    rows = pd.DataFrame({"asset": "A0", "known_at": DAYS[5:11], "surprise": values})
    rule = {"value": "surprise", "edges": [0, 1], "names": ["miss", "met", "beat"], "when": "surprise < 5"}
    assert released(rows, rule).sequences["event"].tolist() == ["s.miss", "s.miss", "s.met", "s.beat"]


@pytest.mark.parametrize("market_wide", [False, True])
def test_quantiles_are_cut_on_the_strictly_earlier_rows_of_members(market_wide):
    random = np.random.default_rng(0)
    rows = pd.DataFrame([(f"A{at}", day) for day in DAYS[3:-3:3] for at in range(4)], columns=["asset", "known_at"])
    rows["surprise"] = random.integers(-5, 6, len(rows)) / 10
    pool = rows[rows["asset"] == "A0" if market_wide else rows["asset"] != "A3"]
    expected = set()
    for asset, day, value in pool.itertuples(index=False):
        if len(earlier := pool.loc[pool["known_at"] < day, "surprise"]) >= 20:
            place = 2 * (earlier < value).sum() + (earlier == value).sum()
            expected.add((asset, day, f"s.q{min(5 * place // (2 * len(earlier)), 4) + 1}"))
    universe = "asset,start,end\nA0,,\nA1,,\nA2,,\nA3,,2010-01-05\n"
    given = pool.drop(columns="asset") if market_wide else rows
    found = released(given, {"value": "surprise", "quantiles": 5}, universe=universe).sequences
    found = found[found["asset"] == "A0"] if market_wide else found
    days = found["known_at"].dt.tz_convert("America/New_York").dt.tz_localize(None).dt.normalize()
    assert set(zip(found["asset"], days, found["event"], strict=True)) == expected
    assert len({event for *_, event in expected}) == 5


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"quantiles": 5}, "Add value: COLUMN"),
        ({"value": "surprise", "quantiles": 5, "edges": [0], "names": ["a", "b"]}, "in the place of edges"),
        ({"when": "cs_rank(surprise) > 0.8"}, "before this row was out"),
    ],
)
def test_bins_that_cannot_mean_what_they_seem_to_are_refused(rule, message):
    assert message in refusal(released("asset,known_at,surprise\nA0,2010-02-02,1\n", rule).build)
