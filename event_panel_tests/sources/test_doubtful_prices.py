"""Prices that contradict themselves, each other or their exchange."""

import numpy as np
import pandas as pd
import pytest

from event_panel.sources.exchanges import sessions
from event_panel_tests.support import closes, days, refusal, study, walks

LATER = np.arange(140) >= 70
DAY = "2010-04-15"  # the 71st session
DROP = {"drop": {"when": "ret(close) < -0.2"}}
WALK = walks(1, 140).assign(volume=1000.0)


def jumped(ratio, volume, **settings):
    frame = WALK.assign(close=WALK["close"] / np.where(LATER, ratio, 1), volume=WALK["volume"] * volume)
    return study({"path": "p.csv", **settings}, {"p.csv": frame}, events=DROP)


@pytest.mark.parametrize("ratio", [4, 2, 1.5, 0.1])
def test_a_split_with_lasting_volume_and_no_record_is_refused(ratio):
    message = refusal(jumped(ratio, np.where(LATER, ratio, 1)).build)
    assert "p.csv:72: A0 goes from" in message
    assert f"prices.jumps: {{A0: {{{DAY}: {ratio}}}}}" in message


def test_a_jump_can_be_declared_a_split_real_or_left_out():
    def settled(meaning, day=DAY):
        return jumped(4, np.where(LATER, 4, 1), jumps={"A0": {day: meaning}})

    for split in (4, "4:1"):
        assert settled(split).prices[["close", "volume"]].to_numpy() == pytest.approx(WALK[["close", "volume"]])
    assert days(settled("real").sequences["known_at"]) == [DAY]
    left = settled("leave_out")
    assert left.sequences.empty
    assert days(left.labels.query("reason == 'long_gap'")["date"]) == ["2010-04-13", "2010-04-14"]
    assert "shows no split of 0.25" in refusal(settled(0.25).build)
    assert "has no price on this day" in refusal(settled(4, "2010-04-17").build)


@pytest.mark.parametrize(
    ("ratio", "volume"),
    [
        (2.08, np.where(LATER, 2, 1) + 25 * (np.arange(140) == 70)),
        (4, 1),
        (2.5, np.where(LATER, 2.5, 1)),
        (1.5, np.where(LATER, 1.3, 1) * np.resize([0.3, 1, 3], 140)),
    ],
    ids=[
        "a crash with a rush of trading",
        "volume that does not match",
        "no split's ratio",
        "volume within its own noise",
    ],
)
def test_a_jump_that_does_not_look_like_a_split_is_only_a_finding(ratio, volume):
    assert days(jumped(ratio, volume).findings.query("audit == 'price_jumps'")["date"]) == [DAY]


def test_opens_highs_and_lows_that_cannot_belong_to_the_close_are_unknown():
    made = study(
        "date,open,high,low,close,adj close\n2021-03-01,50,51,49,350,50\n2021-03-02,5,51,49,50,50\n"
        "2021-03-03,51.2,51,49,50,50\n"
    )
    assert made.prices[["open", "high", "low"]].fillna(0).to_numpy().tolist() == [
        [0, 0, 0],
        [0, 51, 49],
        [51.2, 51, 49],
    ]
    assert "left out  2 from the prices: its open, high or low alone" in repr(made.build())
    assert study("date,open,close,adj close\n2021-03-01,50,350,50\n").prices["open"].isna().all()


@pytest.mark.parametrize(
    ("before", "found"), [(49, "moves +43% in a day, and the close with its dividend +0%"), (70, "")]
)
def test_a_payout_counted_twice_is_a_finding(before, found):
    prices = closes(A=[100, 100, 70, 70]).assign(adj_close=[before, before, 70, 70], dividend=[0, 0, 30, 0])
    details = study(prices).findings.query("audit == 'price_jumps'")["detail"]
    assert [found in each for each in details] == ([True] if found else [])


def test_stocks_are_not_put_on_a_calendar_without_weekends():
    assert "have no price on any weekend" in refusal(jumped(1, 1, exchange="24/7").build)


@pytest.mark.parametrize("exchange", ["XBOM", "XSHG"])
def test_prices_past_the_known_holidays_are_left_out_until_the_recipe_lists_more(exchange):
    end = sessions(exchange, *np.array(["2020-01-01", "2020-01-01"], "M8[D]")).last
    dates = pd.bdate_range(end - 10, end + 20)
    holiday, frame = dates[-3], pd.DataFrame({"date": dates.delete(-3), "close": 5.0})
    made = study({"path": "p.csv", "exchange": exchange}, {"p.csv": frame})
    assert made.prices["date"].max() <= pd.Timestamp(end)
    assert f"are known to {end}. List later ones in prices.holidays" in repr(made.check())
    made = study({"path": "p.csv", "exchange": exchange, "holidays": [str(holiday.date())]})
    assert days(made.labels.dropna(subset="label")[["date", "end_date"]].iloc[-1]) == days(dates[[-4, -1]])


def test_a_revised_overlap_names_the_column_and_a_key_lets_the_later_file_win():
    whole = walks(8, 6).assign(volume=1)
    first, later = whole[whole["date"] < "2010-01-08"], whole[whole["date"] > "2010-01-05"].assign(volume=2)
    files = {"p/march.csv": first, "p/april.csv": later}
    lines = refusal(study({"path": "p"}, files).build).splitlines()
    assert (len(lines), lines[-1].endswith("(and 11 more like it)")) == (5, True)
    assert "this one (volume 2) and line 4 of" in lines[0]
    made = study({"path": "p", "overlap": "later_file"})
    assert made.prices.query("asset == 'A0'")["volume"].tolist() == [1, 1, 2, 2, 2, 2]
    assert "left out  16 from the prices: a later file revises it" in repr(made.build())
