"""CRSP's files, and others that give returns."""

import numpy as np
import pytest

from event_panel_tests.support import days, refusal, study, walks

LEGACY = """PERMNO,date,TICKER,PRC,VOL,RET,DLRET,CFACPR
1,20210301,ALDA,100,10,C,,2
1,20210302,ALDA,-102,10,0.02,,2
1,20210303,ALDA,50,20,0.0,,1
1,20210304,ALDA,,,-99,,1
1,20210305,ALDN,55,20,0.1,,1
2,20210301,ALDN,10,5,B,,1
2,20210302,ALDN,8,5,-0.2,,1
2,20210303,,,,,-0.5,
"""
NEWER = """PERMNO,DlyCalDt,Ticker,DlyPrc,DlyVol,DlyRet,DlyDelFlg
1,2021-03-01,ALDA,100,10,,N
1,2021-03-02,ALDA,102,10,0.02,N
1,2021-03-03,ALDA,51,20,0.0,N
1,2021-03-04,ALDA,,,,N
1,2021-03-05,ALDN,56.1,20,0.1,N
2,2021-03-01,ALDN,10,5,,N
2,2021-03-02,ALDN,8,5,-0.2,N
2,2021-03-03,,4,,-0.5,Y
"""


def read(text, **settings):
    return study({"path": "p.csv", **settings}, {"p.csv": text})


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (LEGACY, {}),
        (LEGACY.lower().replace(",c,", ",C,").replace(",b,", ",B,"), {"adjusted": False}),
        (LEGACY.replace("PERMNO", "id").replace(",RET", ",r"), {"columns": {"asset": "id", "return": "r"}}),
        (NEWER, {}),
        (NEWER.replace(",4,,-0.5,Y", ",0,,-0.5,N"), {}),
    ],
)
def test_crsp_gives_assets_by_permno_with_its_returns_and_delistings(text, settings):
    made = read(text, **settings)
    assert made.prices["asset"].tolist() == ["1"] * 4 + ["2"] * 2
    assert made.prices["close"].tolist() == pytest.approx([100, 102, 102, 112.2, 10, 8])
    assert made.prices["volume"].tolist() == pytest.approx([10] * 4 + [5] * 2)
    assert made.labels.query("asset == '2'")["forward_return"].tolist() == pytest.approx([-0.6, -0.5])


def test_prices_without_returns_follow_their_factor():
    text = "PERMNO,date,PRC,CFACPR\n1,20210301,100,2\n1,20210302,-51,1\n"
    prices = read(text, adjusted=False).prices
    assert (prices["close"].tolist(), prices["raw_close"].tolist()) == ([100, 102], [100, 51])


def test_a_stream_with_both_names_follows_the_prices():
    files = {"p.csv": LEGACY, "s.csv": "ticker,permno,known_at\nALDA,1,2021-03-02\n"}
    made = study({"path": "p.csv"}, files, streams={"s": {"path": "s.csv"}}, events={"e": {"release": "s"}})
    assert made.sequences["asset"].tolist() == ["1"]


def test_a_users_own_column_of_returns_beside_a_close_is_not_read():
    assert read("date,close,ret\n2021-03-01,100,0.5\n2021-03-02,101,0.7\n").prices["close"].tolist() == [100, 101]


def returns(*values, header="ret"):
    dates = ["01", "02", "03", "04", "05", "06", "08", "09"]
    return f"date,{header}\n" + "".join(f"2021-03-{day},{each}\n" for day, each in zip(dates, values, strict=False))


def test_returns_compound_over_a_closed_day_in_any_unit():
    values = np.array([0.1, -0.05, 0.002, 0.04, -0.01, 0.1, 0.0])
    expected = (100 * np.cumprod(1 + values) / 1.1)[[0, 1, 2, 3, 4, 6]]
    for unit, written in {None: values, "percent": 100 * values, "log": np.log1p(values)}.items():
        assert read(returns(*written), returns=unit).prices["close"].tolist() == pytest.approx(expected)
    assert "prices.returns: percent" in refusal(read(returns(*100 * values)).build)
    assert "Set prices.returns: fraction" in refusal(read(returns(*values, header="close")).build)


def test_no_label_spans_a_missing_return():
    made = read(returns(0.01, 0.01, "", 0.01, 0.01, "", 0.01, 0.01))
    assert days(made.labels.dropna(subset="label")["date"]) == ["2021-03-04", "2021-03-05"]


def test_a_total_loss_ends_an_asset_and_nothing_follows_it():
    assert read(returns("", 0.01, -1)).labels["forward_return"].tolist() == [-1, -1]
    assert "p.csv:3: p returns -1 on 2021-03-02" in refusal(read(returns(0.01, -1, 0.01)).build)


def test_returns_with_their_losses_emptied_are_not_prices():
    frame = walks(1, 99)
    frame["close"] = frame["close"].pct_change().where(lambda each: each > 0)
    assert "Their losses are missing" in refusal(study(frame).build)
