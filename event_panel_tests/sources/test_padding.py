"""A price at which nobody traded is no price."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Study
from event_panel.recipe import load_recipe
from event_panel_tests.support import cli, closes, days, refusal, sessions, study, walks

ROW = np.arange(160)
TRADED = walks(1, 160).assign(volume=np.random.default_rng(0).integers(1000, 9000, 160).astype(float))
RANGED = walks(1, 160).assign(high=lambda rows: rows["close"] + TRADED["volume"] / 1e4, low=lambda rows: rows["close"])
HALT = (ROW >= 100) & (ROW < 103)


def carried(frame, rows, *columns):
    return frame.assign(**{name: frame[name].mask(rows).ffill() for name in columns})


def zeroed(frame, rows, *columns, value=0):
    return frame.assign(**{name: frame[name].mask(rows, value) for name in columns})


@pytest.mark.parametrize(
    ("padded", "rows"),
    [
        (zeroed(carried(TRADED, HALT, "close"), HALT, "volume"), HALT),
        (zeroed(carried(TRADED, HALT, "close"), HALT, "volume", value=np.nan), HALT),
        (carried(TRADED, HALT, "close", "volume"), HALT),
        (zeroed(TRADED, HALT, "close", "volume"), HALT),
        (zeroed(zeroed(TRADED, ROW < 9, "volume"), ROW < 9, "close", value=50), ROW < 9),
        (carried(TRADED, (ROW > 99) & (ROW < 130), "close").drop(columns="volume"), (ROW > 99) & (ROW < 130)),
        (carried(RANGED, HALT, "close", "high", "low"), HALT),
    ],
    ids=[
        "zero volume",
        "empty volume",
        "a copied row",
        "zero price",
        "before the listing",
        "a month",
        "a copied range",
    ],
)
def test_a_halt_reads_as_if_its_rows_were_absent(padded, rows):
    made = study(padded)
    read, told = made.prices, repr(made.build())
    pd.testing.assert_frame_equal(read, study(padded[~rows]).prices)
    assert f"left out  {rows.sum()} from the prices" in told


def test_the_jump_after_a_halt_is_no_effect_of_the_news_before_it():
    prices = walks(3, 160).assign(volume=lambda rows: 1000.0 + rows.index)
    prices.loc[103:159, "close"] *= 1.5
    halt = prices.index.isin([100, 101, 102])
    news = {"s.csv": f"asset,known_at\nA0,{prices['date'][99]:%F} 18:00\nA0,{prices['date'][20]:%F} 18:00\n"}
    settings = {"streams": {"s": {"path": "s.csv"}}, "events": {"e": {"release": "s"}}, "effects": {"horizons": [5]}}
    made = study(zeroed(carried(prices, halt, "close"), halt, "volume"), news, **settings)
    assert made.effects().iloc[0][["events", "left_out"]].tolist() == [1, 1]


THIN = 5 + (np.random.default_rng(0).choice([-1, 0, 1], 160, p=[0.1, 0.8, 0.1]).cumsum() / 8)


@pytest.mark.parametrize(
    "frame",
    [
        TRADED.assign(close=THIN, volume=0),
        TRADED.assign(close=np.where(ROW > 135, THIN[135], THIN)).drop(columns="volume"),
        TRADED.assign(close=THIN, volume=np.random.default_rng(1).choice([100, 200, 500], 160)),
        TRADED.assign(close=np.where(ROW == 30, 0.9999, 1)).drop(columns="volume"),
        zeroed(TRADED, HALT, "volume"),
        carried(TRADED, ROW > 99, "close"),
        carried(RANGED, ROW > 99, "close"),
    ],
    ids=[
        "never has volume",
        "thin",
        "round lots",
        "a constant fund",
        "a moving midpoint",
        "at a bid",
        "a moving range",
    ],
)
def test_true_prices_that_look_like_padding_stay(frame):
    assert study(frame).prices["close"].tolist() == pytest.approx(frame["close"].tolist())


WIDE = walks(2, 160).pivot(index="date", columns="asset", values="close")


@pytest.mark.parametrize(
    "content",
    [
        carried(WIDE, ROW > 99, "A1"),
        carried(WIDE.pct_change(), ROW > 99, "A1"),
        zeroed(WIDE.pct_change(), ROW > 99, "A1"),
    ],
    ids=["the last close", "the last return", "returns of 0"],
)
def test_a_dead_stock_ends_at_its_last_trade_and_is_an_exit(content):
    made = study({"path": "p.parquet"}, {"p.parquet": content.to_parquet()})
    assert made.prices.groupby("asset").size().tolist() == [160, 100]
    assert made.findings.query("audit == 'survivorship'")["asset"].tolist() == ["A1"]


def test_a_return_that_is_repeated_for_two_weeks_is_padding():
    made = study({"path": "p.parquet"}, {"p.parquet": carried(WIDE.pct_change(), ROW > 149, "A1").to_parquet()})
    assert made.prices.groupby("asset").size().tolist() == [160, 150]


def test_later_rows_change_no_day_that_has_settled():
    frame = closes(A=np.append(THIN, [THIN[-1]] * 160))
    whole = days(study(frame).prices["date"])
    assert 180 < len(whole) < 280
    for cut in (175, len(whole) + 10, len(whole) + 20):
        assert days(study(frame[:cut]).prices["date"])[: cut - 20] == whole[: cut - 20]


def london(assets):
    traded = pd.DatetimeIndex(sessions(500, "2019-01-07", "XLON"), name="date")
    steps = np.random.default_rng(0).normal(0, 0.01, (500, assets))
    frame = pd.DataFrame(500 * np.exp(steps.cumsum(0)), traded, list("ABCD")[:assets]).round(2)
    return frame, frame.asfreq("B").ffill()


def test_padded_holidays_do_not_pass_for_a_market_that_never_closes():
    true, padded = london(4)
    padded.to_csv("p.csv")
    cli("init", "p.csv")
    assert load_recipe("study.yaml").prices.exchange == "XLON"
    assert days(Study("study.yaml").prices.query("asset == 'A'")["date"]) == days(true.index)
    assert "as on holidays, so this is the wrong exchange" in refusal(
        study({"path": "p.csv", "exchange": "24/5"}).build
    )


def test_a_session_on_which_every_price_is_repeated_is_left_out():
    prices = walks(4, 60)
    is_closed = prices["date"] == "2010-03-10"
    pd.testing.assert_frame_equal(study(carried(prices, is_closed, "close")).prices, study(prices[~is_closed]).prices)


def test_init_follows_the_largest_group_of_a_mixed_file():
    exchanges = {"A": "XNYS", "B": "XNYS", "C": "XNYS", "D.L": "XLON", "E.L": "XLON", "F-USD": "24/7"}
    columns = {name: pd.Series(50.0 + np.arange(500), sessions(500, exchange=each)) for name, each in exchanges.items()}
    pd.DataFrame(columns).to_csv("p.csv", index_label="date")
    cli("init", "p.csv")
    prices = load_recipe("study.yaml").prices
    assert (prices.exchange, prices.exclude) == ("XNYS", ("D.L", "E.L", "F-USD"))
    Path("study.yaml").unlink()
    assert "`event-panel init`" not in cli("init", "p.csv", "--exchange", "XTKS", status=1)


def test_the_saturdays_of_early_years_are_left_out_and_counted():
    dates = pd.bdate_range("1950-03-01", periods=30, freq="C", weekmask="Mon Tue Wed Thu Fri Sat")
    early = pd.DataFrame({"date": dates.union(dates + pd.Timedelta(weeks=20)), "close": 20.0 + np.arange(60)})
    assert "left out  10 from the prices: the exchange was closed" in repr(study(early).build())
    late = closes("1980-03-03", A=20.0 + np.arange(60))
    assert "the wrong exchange" in refusal(study(late.assign(date=late["date"] + pd.Timedelta(days=1))).build)
