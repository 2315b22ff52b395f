import numpy as np
import pandas as pd
import pytest

from event_panel_tests.support import closes, days, refusal, study, trainable, walks

DROP = {"drop": {"when": "ret(close) < -0.1"}}


def raw(values, adjusted=False, **columns):
    return study({"path": "p.csv", "adjusted": adjusted}, {"p.csv": closes(A=values).assign(**columns)}, events=DROP)


@pytest.mark.parametrize("split", [[1, 1, 2, 1], [0, 0, 2, 0], ["", "", "2:1", ""]])
def test_a_split_is_applied_once(split):
    made = raw([100, 102, 51, 52], split=split, volume=[10, 10, 20, 20])
    assert made.prices[["close", "raw_close", "volume"]].T.to_numpy().tolist() == [
        [100, 102, 102, 104],
        [100, 102, 51, 52],
        [10] * 4,
    ]
    assert made.sequences.empty
    assert made.findings.query("audit == 'price_jumps'").empty


def test_a_split_without_a_record_is_a_finding_and_is_not_repaired():
    made = raw([100, 102, 51, 52], split=1)
    found = made.findings.query("audit == 'price_jumps'")
    assert (days(found["date"]), made.prices["close"].tolist()) == (["2021-03-03"], [100, 102, 51, 52])
    assert "2-for-1 split" in found["detail"].iloc[0]


def test_a_file_that_contradicts_adjusted_is_refused():
    assert "p.csv:4: A has a split of 2" in refusal(raw([50, 51, 51, 52], split=[1, 1, 2, 1]).build)
    assert "Set prices.adjusted: false" in refusal(raw([100, 102, 51, 52], True, split=[1, 1, 2, 1]).build)
    assert "moves the other way" in refusal(raw([100, 102, 51, 52], split=[1, 1, 0.5, 1]).build)
    assert "Set prices.adjusted: true" in refusal(raw([100, 102], adj_close=[50, 51]).build)


def test_dividends_are_reinvested_and_a_later_split_changes_nothing_earlier():
    early = raw([100, 98, 99], dividend=[0, 2, 0], split=1).prices["close"]
    assert early.tolist() == pytest.approx([100, 100, 100 * 99 / 98])
    later = raw([100, 98, 99, 33], dividend=[0, 2, 0, 0], split=[1, 1, 1, 3]).prices["close"]
    assert later[:3].tolist() == early.tolist()


def test_a_spin_off_with_a_reverse_split_is_a_finding_and_no_refusal():
    made = raw([40, 40, 64, 64], split=[1, 1, 0.25, 1], dividend=[0, 0, 96, 0])
    assert made.prices["close"].tolist() == [40] * 4
    assert "the price moves -60% in a day" in made.findings.query("audit == 'price_jumps'")["detail"].item()


def test_a_split_on_a_row_without_a_price_is_not_lost():
    text = "date,close,split\n2021-03-01,100,1\n2021-03-02,,2\n2021-03-03,51,1\n"
    assert study({"path": "p.csv", "adjusted": False}, {"p.csv": text}).prices["close"].tolist() == [100, 102]


REUSED = pd.concat([closes("2021-03-01", VELM=[80, 81]), closes("2022-06-01", VELM=[6, 7])])
SPELLS = "asset,start,end\nVELM,2020-01-02,2021-03-02\nVELM,2022-06-01\n"


def test_a_reused_ticker_is_two_histories():
    news = {"news.csv": "asset,known_at,x\nVELM,2021-02-01,1\nVELM,2022-05-20,2\n"}
    events = DROP | {"news": {"release": "news", "value": "x"}}
    made = study(REUSED, news, universe=SPELLS, events=events, streams={"news": {"path": "news.csv"}})
    assert made.prices["asset"].tolist() == ["VELM", "VELM", "VELM#2", "VELM#2"]
    assert made.sequences[["asset", "value"]].to_numpy().tolist() == [["VELM", 1], ["VELM#2", 2]]
    assert made.labels["label"].isna().all()


def test_without_a_universe_nothing_crosses_the_gap_and_it_is_a_finding():
    made = study(REUSED, events=DROP, label={"horizon": 316, "up": 0.05, "down": -0.05})
    assert made.sequences.empty
    assert made.labels["reason"][0] == "long_gap"
    assert made.findings["detail"].str.contains("If the ticker was reused").sum() == 1


def test_an_asset_is_sampled_only_as_a_member_and_its_labels_run_past_its_exit():
    spells = "ticker,start_date,end_date\nA0,,\nA1,2010-06-01,2010-12-31\nA1,2012-06-01,\n"
    made = trainable(walks(3), universe=spells, samples={"every": 1})
    own = made.samples.query("asset == 'A1'")
    assert set(made.samples["asset"]) == {"A0", "A1"}
    assert np.all(own["date"].between("2010-06-01", "2010-12-31") | (own["date"] >= "2012-06-01"))
    assert set(days(own[own["date"] == "2010-12-31"]["end_date"])) == {"2011-01-07"}
    assert "never in the universe (A2)" in repr(made.build())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A,2021-01-05,2020-01-05,", "universe.csv:2: A ends on 2020-01-05, before it starts"),
        ("A,2020-01-05,2021-03-02,-30", "Write a fraction"),
        ("A,2020-01-05,,-0.3", "has a delisting return and no end"),
        ("B,2020-01-05,,", "no asset is a member"),
    ],
)
def test_a_faulty_universe_is_refused(row, message):
    assert message in refusal(study(closes(A=[1, 2]), universe=f"asset,start,end,delisting_return\n{row}\n").build)
