"""A file that gives a day's return in two ways must agree with itself."""

import numpy as np
import pandas as pd
import pytest

from event_panel_tests.support import closes, days, refusal, study, walks

ROW = np.arange(120)
TRUE = walks(1, 120).assign(close=lambda rows: 20 * rows["close"])
SHARES, PAID = np.where(ROW >= 40, 1.3, 1), np.where(ROW >= 80, 1.04, 1)  # a bonus issue, and a dividend
RAW = TRUE.assign(close=(TRUE["close"] / SHARES / PAID).round(2), volume=(1000 + ROW) * SHARES)
GAIN = TRUE["close"].pct_change()
BEFORE = (RAW["close"] / (1 + GAIN)).round(2)
SPLIT = np.where(ROW == 40, 1.3, 1)


def read(frame, **settings):
    return study({"path": "p.csv", **settings}, {"p.csv": frame})


def assert_is_true(made):
    assert made.prices["close"].tolist() == pytest.approx(TRUE["close"].tolist(), rel=2e-4)
    assert "No faults" in repr(made.check())


@pytest.mark.parametrize(
    "columns",
    [
        {"pre_close": BEFORE, "pct_chg": (100 * GAIN).round(4), "adj_factor": 7 * SHARES * PAID},
        {"ajexdi": 1.3 / SHARES, "trfd": np.where(ROW == 79, np.nan, PAID), "split": SPLIT},
        {"ajexdi": 1.3 / SHARES, "divd": np.where(ROW == 80, 0.04 * RAW["close"], np.nan)},
        {"Prev Close": BEFORE},
        {"Change %": GAIN.map("{:.2%}".format).mask(ROW == 0, "-")},
        {"pctChg": 100 * np.log1p(GAIN)},
        {"Total Return Index": TRUE["close"], "adj_volume": 1000 + ROW},
        {"change": RAW["close"] - BEFORE},
        {"prev_close": RAW["close"].shift(), "factor": SHARES * PAID},
    ],
    ids=["tushare", "compustat", "with dividends", "previous close", "percent", "logs", "index", "money", "factor"],
)
def test_raw_closes_take_the_total_return_that_the_file_gives(columns):
    made = read(RAW.assign(**columns))
    assert_is_true(made)
    assert made.prices["volume"].tolist() == pytest.approx(1000 + ROW, rel=1e-3)


def test_a_later_step_changes_no_earlier_close():
    frame = RAW.assign(pre_close=BEFORE, adj_factor=SHARES * PAID)
    whole = read(frame, adjusted=False).prices
    assert whole["raw_close"].tolist() == RAW["close"].tolist()
    pd.testing.assert_frame_equal(read(frame[:60], adjusted=False).prices, whole[:60])


@pytest.mark.parametrize(
    "columns",
    [
        {"adj_factor": SHARES * PAID},
        {"adj_factor": PAID, "pre_close": TRUE["close"].shift()},
        {"split": SPLIT, "dividend": np.where(ROW == 80, 40, 0)},
        {"prev_close": TRUE["close"], "ret": GAIN.shift(-1), "change": "n.a."},
        {"pct_change": np.where(ROW == 80, GAIN - 0.04, GAIN)},
    ],
    ids=["a factor", "a small factor", "records", "shifted columns", "a price return"],
)
def test_adjusted_closes_are_not_adjusted_again(columns):
    assert_is_true(read(TRUE.assign(**columns)))


def test_a_column_that_does_not_follow_the_closes_is_named():
    assert "the column PREVCLOSE, which does not follow" in repr(read(TRUE.assign(PREVCLOSE=TRUE["close"])).build())


def test_a_missing_row_is_not_taken_for_a_dividend():
    frame = TRUE.assign(prev_close=TRUE["close"].shift())[ROW % 9 != 8]
    assert read(frame).prices["close"].tolist() == pytest.approx(frame["close"].tolist())


SMALL = 1.02 ** (ROW // 8)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (RAW.assign(adj_factor=1 / SHARES), "in adj_factor on 2010-03-03"),
        (RAW.assign(cfacpr=SHARES), "moves the other way"),
        (TRUE.assign(close=TRUE["close"] / SMALL, trfd=1 / SMALL), "in trfd"),
        (RAW.assign(Splits=SPLIT), "split of 1.3 in Splits"),
        (RAW.assign(Splits=1 / SPLIT), "Write new shares for each old one"),
        (RAW.assign(adj_close=RAW["close"], adj_factor=SHARES), "so the prices are raw"),
        (TRUE.assign(adj_factor=np.where(ROW >= 20, 1.01, 1) * SHARES), "prices.columns: {return_factor: null}"),
        (RAW.assign(adj_close=RAW["close"], pre_close=BEFORE), "and pre_close"),
        (RAW.assign(total_return=GAIN), "and total_return"),
        (RAW.assign(pre_close=BEFORE)[ROW != 39], "and pre_close"),
        (RAW.assign(dividend=np.where(ROW == 40, 0.3 * RAW["close"], 0)), "and the close with its dividend"),
    ],
)
def test_columns_that_disagree_are_refused_by_name(frame, message):
    assert message in refusal(read(frame).build)


def test_a_key_settles_which_column_is_right():
    assert_is_true(read(RAW.assign(adj_factor=1 / SHARES / PAID), columns={"price_factor": "adj_factor"}))
    assert_is_true(read(RAW.assign(total_return=GAIN), columns={"return": "total_return"}))
    assert_is_true(read(TRUE.assign(adj_factor=SMALL * SHARES), columns={"return_factor": None}))
    assert_is_true(read(TRUE.assign(split=SPLIT), adjusted=False, jumps={"A0": {"2010-03-03": 1 / 1.3}}))


def test_a_small_split_that_adjusted_closes_seem_to_show_is_a_doubt():
    frame = TRUE.assign(close=TRUE["close"] / np.where(ROW >= 40, 1.06, 1), split=np.where(ROW == 40, 1.06, 1))
    assert "which split does not fit" in repr(read(frame).check())


@pytest.mark.parametrize(("rush", "low"), [(9, 1), (4, 0.6)], ids=["a rush of trading", "a wide range"])
def test_a_crash_by_a_splits_ratio_is_only_a_doubtful_jump(rush, low):
    frame = TRUE.assign(close=TRUE["close"] / np.where(ROW >= 40, 2, 1), volume=np.where(ROW > 40, 3500.0, 1000))
    frame = frame.assign(high=frame["close"] / np.where(ROW == 40, low, 1), low=frame["close"])
    frame.loc[40, "volume"] *= rush
    assert days(read(frame).findings.query("audit == 'price_jumps'")["date"]) == ["2010-03-03"]


def test_a_spin_off_leaves_the_volume_alone():
    frame = closes(A=[100, 50, 25]).assign(PERMNO=1, RET=0, VOL=[10, 10, 20], CFACPR=[4, 2, 1], CFACSHR=[2, 2, 1])
    assert read(frame).prices[["close", "volume"]].to_numpy().ravel().tolist() == pytest.approx([100, 10] * 3)


def test_closes_with_their_dividends_subtracted_are_to_be_exported_again():
    message = refusal(study(closes(A=[-0.4, -0.2, 0, 0.3, 0.9, 1])).build)
    assert "subtracts dividends from past closes" in message
    assert "empty" not in message


def test_subtracted_dividends_are_refused_also_where_every_close_stays_positive():
    frame = TRUE.assign(adj_close=TRUE["close"] - 40 * (4 - ROW // 30))
    assert "subtracts dividends from past closes" in refusal(read(frame).build)
    assert_is_true(read(frame, columns={"adj_close": None}))


def crsp(*rows, header="DlyRet,DelRet", **settings):
    lines = [f"1,2021-03-0{at + 1},{row}" for at, row in enumerate(rows)]
    lines += [f"2,2021-03-0{day},9.{day}," + "," * header.count(",") for day in (1, 2, 3, 4, 5)]
    made = study("\n".join([f"PERMNO,DlyCalDt,DlyClose,{header}", *lines, ""]), **settings)
    return made.labels.query("asset == '1'")["forward_return"].tolist()


def test_a_delisting_return_counts_once():
    once = pytest.approx([-0.6, -0.5])
    assert crsp("10,,", "8,-0.2,", "4,-0.5,-0.5") == once
    assert crsp("10,,", "8,-0.2,", ",-0.5,-0.5") == once
    assert crsp("10,,-0.5", "8,-0.2,-0.5", "4,-0.5,-0.5") == once
    assert crsp("10,,-0.5,N", "8,-0.2,-0.5,N", ",,-0.5,Y", header="DlyRet,DelRet,DlyDelFlg") == once
    assert crsp("10,,", "8,-0.6,-0.5") == once
    assert crsp("10,,", "8,-0.2,", "4,-0.50004,-0.5") == once
    assert crsp("10,", "8,", "4,-0.5", header="DelRet") == once
    spells = "asset,start,end,delisting_return\n1,,2021-03-03,-0.5\n"
    assert crsp("10,,", "8,-0.2,", "4,-0.5,", universe=spells) == once


def test_a_last_day_without_a_trade_is_no_delisting():
    made = study("PERMNO,DlyCalDt,DlyClose,DlyRet\n1,2021-03-01,10,\n1,2021-03-02,8,-0.2\n1,2021-03-03,,0.01\n")
    assert made.prices["close"].tolist() == pytest.approx([10, 8, 8.08])
    assert made.labels["reason"].tolist()[1:] == ["past_end_of_data"] * 2
