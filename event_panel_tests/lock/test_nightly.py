"""Sixty nights of an ordinary feed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel.pipeline.prune import sizes
from event_panel_tests.orchestration.common import Location
from event_panel_tests.support import RULES, TRAINABLE, study, walks

TRUE = walks(4, 900).assign(volume=lambda rows: np.random.default_rng(0).integers(10**3, 10**4, len(rows)) * 100)
DAYS = TRUE["date"].unique()
START = int(
    np.searchsorted(DAYS, pd.Timestamp("2013-03-15"))
)  # the quarter's fold matures in April, and settles in May
SPLIT, DELISTING = DAYS[START + 20], DAYS[START + 9]
EARNINGS = pd.DataFrame({"asset": "A1", "known_at": DAYS[3::11], "surprise": np.sin(np.arange(len(DAYS[3::11])))})
SETTINGS = TRAINABLE | {
    "streams": {"earnings": {"path": "earnings.csv"}},
    "events": RULES | {"earnings": {"release": "earnings", "value": "surprise"}},
    "folds": {"first_test": "2012-10-01", "test": "3m", "validation": "6m"},
    "schedule": {"cron": "0 6 * * *"},
}


def delivered(night):
    """The files of one night, with all that vendors ordinarily get wrong."""
    today = START + night
    rows = TRUE[TRUE["date"].between(DAYS[night], DAYS[today])].copy()  # the window drops its first day
    rows = rows[(rows["asset"] != "A3") | (rows["date"] < DELISTING)]
    if night % 7 == 3:  # a file is a day short
        rows = rows[(rows["asset"] != "A2") | (rows["date"] < DAYS[today - 1])]
    rows.loc[rows["date"] == DAYS[today], "close"] *= 0.99  # the last bar is partial
    rows.loc[rows["date"] >= DAYS[today - 1], "volume"] -= 700  # and yesterday's volume is revised tomorrow
    if night % 9 < 4:  # a wrong close stands for some nights
        rows.loc[(rows["asset"] == "A1") & (rows["date"] == DAYS[today - night % 9 - 2]), "close"] *= 1.05
    if DAYS[today] >= SPLIT:
        rows.loc[rows["asset"] == "A0", "close"] /= 7
        rows.loc[rows["asset"] == "A0", "volume"] *= 7
    end = f"{DELISTING:%F}" if DAYS[today] >= DELISTING else ""
    loss = -0.3 if DAYS[today - 10] >= DELISTING else ""  # two weeks late
    universe = f"asset,start,end,delisting_return\nA0,,,\nA1,,,\nA2,,,\nA3,,{end},{loss}\n"
    files = {"earnings.csv": EARNINGS[EARNINGS["known_at"] <= DAYS[today - 2]]}  # two nights late
    return study(rows.round({"close": 2}), files, universe=universe, **SETTINGS)


def test_a_nightly_feed_needs_no_amendment_and_moves_no_earlier_prediction():
    made = delivered(0)
    made.run()
    first, size, scored = made.predictions, sum(sizes(made.home).values()), {}
    with Location(made) as location:
        for night in range(1, 61):
            made = delivered(night)
            if night in (1, 20, 38, 60):
                assert location.sense() == "succeeded"
                assert location.not_current() == {}
            else:
                made.runner.log_to_mlflow()
            scored.setdefault(len(made.folds), DAYS[START + night])
    # The second fold's last label ended on 5 April, on a partial bar, and was scored when that had settled.
    assert scored == {1: DAYS[START + 1], 2: pd.Timestamp("2013-05-06")}
    kinds = [entry["kind"] for entry in made.ledger()]
    assert (kinds.count("amendment"), kinds.count("verdicts"), kinds.count("revision")) == (0, 2, 60)
    assert len(list(Path(".event_panel/results/study").iterdir())) == 2
    pd.testing.assert_frame_equal(made.predictions.query("fold == '2012-10-01'").reset_index(drop=True), first)
    tested = made.samples.query("fold == '2013-01-01' and part == 'test' and asset == 'A1'").merge(made.labels)
    true = TRUE.query("asset == 'A1'").set_index("date")["close"]
    np.testing.assert_allclose(tested["forward_return"], true[tested["end_date"]].to_numpy() / true[tested["date"]] - 1)
    assert made.labels.query("asset == 'A3'")["forward_return"].iloc[-1] == pytest.approx(-0.3)
    assert "agrees with its lock" in made.verify()
    assert sum(sizes(made.home).values()) < 2 * size
