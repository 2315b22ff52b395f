import gzip
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel.recipe import Prices
from event_panel.sources.cells.dates import read_stamps
from event_panel.sources.cells.formats import Piece, read_piece
from event_panel_tests.support import RULES, closes, days, refusal, sessions, study, walks

DAYS = pd.DatetimeIndex(sessions(15, "2021-03-08"))
CLOSE = 1200.25 + 10 * np.arange(15)
VOLUME = 1_250_000 + 10_000 * np.arange(15)


def rows(form, header, order=1):
    lines = [
        form.format(d=d, c=c, v=v, m=v / 1e6, raw=2 * c, n=n)
        for n, (d, c, v) in enumerate(zip(DAYS, CLOSE, VOLUME, strict=True))
    ]
    return "\n".join([header, *lines[::order]]) + "\n"


def read(content, name="X.csv", **settings):
    return study({"path": name, **settings}, {name: content}).prices


PLAIN = rows("{d:%Y-%m-%d},{c},{v}", "date,close,volume")
EUROPEAN = rows("{d:%d/%m/%Y};{c:,};{v:,}", "Date;Close;Volume").translate(str.maketrans(",.", ".,"))
FILES = {
    "yahoo": rows("{d:%Y-%m-%d},{raw},{c},{v}", "Date,Close,Adj Close,Volume") + "2021-03-29,null,null,null\n",
    "yfinance": rows("{d:%Y-%m-%d} 00:00:00-05:00,{c},{v},0.0,0.0", "Date,Close,Volume,Dividends,Stock Splits"),
    "yfinance download": rows("{d:%Y-%m-%d},{c},{v}", "Price,Close,Volume\nTicker,X,X\nDate,,"),
    "stooq": rows("X,D,{d:%Y%m%d},000000,{c},{v}", "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>,<VOL>"),
    "nasdaq": rows("{d:%m/%d/%Y}, ${c}, {v}", "Date, Close/Last, Volume", -1),
    "investing": rows('"{d:%m/%d/%Y}","{c:,}","{m}M","0.5%"', '\ufeff"Date","Price","Vol.","Change %"', -1),
    "tiingo": rows("{n},X,{d:%Y-%m-%d} 00:00:00+00:00,{raw},{c},{v}", ",symbol,date,close,adjClose,adjVolume"),
    "alpha vantage": rows(
        "{d:%Y-%m-%d},{raw},{c},{v},1.0", "timestamp,close,adjusted_close,volume,split_coefficient", -1
    ),
    "bloomberg": rows(
        "{d:%m/%d/%Y},{c},{v}",
        "Security,X US Equity,\nStart Date,3/8/2021 0:00,\nPeriod,D,\n,,\nDate,PX_LAST,PX_VOLUME",
    ),
    "title": "Prices of X\n\n" + PLAIN + ",,\n\n   \n",
    "footer": PLAIN + "\nSource: A Vendor\nAll rights reserved,,\n",
    "units": PLAIN.replace("volume\n", "volume\nday,USD,shares\n"),
    "empty columns": rows(",{d:%Y-%m-%d},,{c},{v},", ",DATE,,CLOSE (USD),VOLUME,"),
    "tabs": PLAIN.replace(",", "\t"),
    "old mac": PLAIN.replace("\n", "\r"),
    "european": EUROPEAN,
    "french": EUROPEAN.replace(".", "\xa0"),
    "windows": ("Kurse f\u00fcr X\r\n" + EUROPEAN.replace(",25", ",25 \u20ac")).encode("cp1252"),
    "utf-16": PLAIN.encode("utf-16"),
    "dots": rows("{d:%d.%m.%y},{c},{v}", "date,close,volume"),
    "month names": rows('"{d:%b %d, %Y}",{c},{v}', "date,close,volume"),
    "short month names": rows("{d:%d-%b-%y},{c},{v}", "date,close,volume"),
    "repeated row": PLAIN + PLAIN.splitlines()[3],
    "closed day": PLAIN + "2021-03-13,5,5\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_saved_reads_as_the_clean_one(name):
    pd.testing.assert_frame_equal(read(FILES[name]), read(PLAIN))


def test_the_clean_file_and_other_containers():
    clean, frame = read(PLAIN), pd.DataFrame({"Date": DAYS, "Close": CLOSE, "Volume": VOLUME})
    assert (days(clean["date"]), clean["close"].tolist(), set(clean["asset"])) == (days(DAYS), CLOSE.tolist(), {"X"})
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.DataFrame({"About": ["prices"]}).to_excel(writer, sheet_name="Notes")
        frame.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
    zoned = frame.set_index("Date").tz_localize("Europe/Berlin").to_parquet()
    for name, content in {
        "X.xlsx": book.getvalue(),
        "X.CSV.gz": gzip.compress(PLAIN.encode()),
        "X.parquet": zoned,
    }.items():
        pd.testing.assert_frame_equal(read(content, name), clean)


def test_every_layout_gives_the_same_panel():
    long = walks(3, 30).assign(volume=7.0)
    expected, wide = study(long).prices, long.pivot(index="date", columns="asset", values="close")
    stacked = long.set_index(["date", "asset"]).unstack().rename_axis(index="Date", columns=["Price", "Ticker"])
    for content in (stacked.to_csv(), stacked.swaplevel(axis=1).sort_index(axis=1).to_csv()):
        pd.testing.assert_frame_equal(read(content), expected)
    pd.testing.assert_frame_equal(read(stacked.to_parquet(), "X.parquet"), expected)
    pd.testing.assert_frame_equal(read(wide.to_csv()), expected.drop(columns="volume"))
    by_month = {f"m/{month}.csv": each for month, each in long.groupby(long["date"].dt.month)}
    by_asset = {f"a/{name}.csv": each.drop(columns="asset") for name, each in long.groupby("asset")}
    for folder, files in {"m": by_month, "a/*.csv": by_asset}.items():
        pd.testing.assert_frame_equal(study({"path": folder}, files).prices, expected)


def test_a_long_file_whose_ticker_column_has_another_name():
    long = walks(2, 9)
    assert set(read(long.rename(columns={"asset": "Name"}))["asset"]) == {"A0", "A1"}
    assert "prices.columns: {asset: HEADER}" in refusal(lambda: read(long.rename(columns={"asset": "Papir"})))
    assert set(read(long[:9].rename(columns={"asset": "Name"}))["asset"]) == {"X"}


def test_bloombergs_pairs_of_columns():
    text = "A US Equity,,,B US Equity,\nDate,PX_LAST,,Date,PX_LAST\n3/12/2021,1,,3/15/2021,5\n3/15/2021,2,,,\n"
    assert read(text)[["asset", "close"]].to_numpy().tolist() == [
        ["A US Equity", 1],
        ["A US Equity", 2],
        ["B US Equity", 5],
    ]


def test_open_high_and_low_follow_the_adjusted_close():
    frame = read("Date,Open,High,Low,Close,Adj Close\n2021-03-01,8,12,6,10,5\n")
    assert frame[["open", "high", "low", "close"]].iloc[0].tolist() == [4, 6, 3, 5]


@pytest.mark.parametrize(
    ("content", "message", "settings"),
    [
        ("date,close\n03/01/2021,1\n03/02/2021,2\n", "prices.date_format", {"date_format": "%m/%d/%Y"}),
        (
            "Dato;\u00c5bning;Luk\n2021-03-01;5;1\n2021-03-02;5;2\n",
            "prices.columns",
            {"columns": {"date": "Dato", "close": "Luk"}},
        ),
        ('date,close\n2021-03-01,"1,000"\n2021-03-02,"2,000"\n', "prices.decimal", {"decimal": "comma"}),
        ("date,Microsoft\n2021-03-01,1\n2021-03-02,2\n", "prices.layout: wide", {"layout": "wide"}),
    ],
)
def test_an_ambiguous_file_names_the_key_that_settles_it(content, message, settings):
    assert message in refusal(lambda: read(content))
    frame = read(content, **settings)
    assert (days(frame["date"]), frame["close"].tolist()) == (["2021-03-01", "2021-03-02"], [1, 2])


def test_one_assets_fields_under_unknown_names_are_not_taken_for_assets():
    close, spread = walks(1, 30), np.random.default_rng(0).random(30)
    frame = pd.DataFrame(
        {"DATO": close["date"], "HOJ": close["close"] + spread, "LAV": close["close"] - spread, "LUK": close["close"]}
    )
    assert "is known as the close" in refusal(lambda: read(frame))


def test_many_unknown_headers_are_refused_with_the_keys_that_settle_them():
    close, spread = walks(1, 30), np.random.default_rng(0).random(30)
    fields = {"\u6536": close["close"], "\u9ad8": close["close"] + spread, "\u4f4e": close["close"] - spread}
    frame = pd.DataFrame({"\u65e5": close["date"], **fields, **{f"\u91cf{at}": spread for at in range(12)}})
    content = frame.to_csv(index=False).encode("gbk")
    for settings in ({}, {"encoding": "gbk"}):
        message = refusal(lambda: read(content, **settings))  # noqa: B023
        assert "prices.columns" in message
        assert "prices.encoding" in message
    assert read(content, encoding="gbk", columns={"close": "\u6536"})["close"].tolist() == close["close"].tolist()


def test_dates_without_a_header_between_a_title_and_a_footer():
    text = "Returns, in percent.\n\n  Value weighted\n,Agric,Food\n20210301,  1.0,-99.99\n20210302, -2.0,  3.0\n"
    frame = read(text + "20210303,0.5,1\n\nCopyright 2021 A. Scholar\n", returns="percent")
    assert frame["close"].tolist() == pytest.approx([100, 98, 98.49, 100, 103, 104.03])


@pytest.mark.parametrize("settings", [{}, {"date_format": "%m/%d/%y"}])
def test_a_year_of_two_digits_has_one_reading(settings):
    def years(*cells):
        Path("X.csv").write_text("\n".join(["date", *cells]))
        table = read_piece(Piece(Path("X.csv")), Prices(path="X.csv", **settings), ())
        return [day[:4] for day in days(read_stamps(table, 0).day)]

    assert years("10/29/29", "10/29/49", "10/29/55", "10/29/05") == ["2029", "2049", "1955", "2005"]
    assert years(*(f"10/29/{year % 100:02}" for year in range(1929, 2021))) == [*map(str, range(1929, 2021))]


def test_a_short_file_takes_the_order_of_dates_that_the_others_prove():
    files = {"p/A.csv": "date,close\n01/03/2021,1\n15/03/2021,1\n", "p/B.csv": "date,close\n02/03/2021,1\n"}
    assert days(study({"path": "p"}, files).prices["date"]) == ["2021-03-01", "2021-03-15", "2021-03-02"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "X.csv: is empty"),
        ("date,close\n", "has a header and no rows"),
        ("2021-03-01,1\n2021-03-02,2\n", "has no header"),
        (PLAIN.replace("1210.25", "about 5"), "X.csv:3: close is 'about 5', which is not a number"),
        (PLAIN.replace("1210.25", "inf"), "X.csv:3: close is 'inf'"),
        (PLAIN.replace("1210.25", '"12,5"'), "X.csv:3: close is '12,5'"),
        (PLAIN.replace("1210.25", "1,210.25"), "X.csv:3: '2021-03-09,1,210.25,1260000' has 4 cells"),
        (PLAIN.replace("2021-03-09", "2021-02-30"), "X.csv:3: date is '2021-02-30', which is not a date"),
        (PLAIN + "\nTotal,5,5\n", "X.csv:18: date is 'Total'"),
        (PLAIN.replace("volume", "Close"), "are both called"),
        (
            "date,close\n" + "".join(f"{m:02}/01/{y},5\n" for y in (2020, 2021) for m in range(1, 13)),
            "its rows are monthly",
        ),
        ("date,close\n" + "".join(f"2021-03-01 1{h}:00,5\n" for h in range(6)), "several times a day"),
    ],
)
def test_a_faulty_file_is_refused_by_line(content, message):
    assert message in refusal(lambda: read(content))


NAMES = ["0042", "1E3", "NA", "NULL", "TRUE"]


def test_tickers_stay_text():
    prices = closes(**{name: [at + 1.0] for at, name in enumerate(NAMES)})
    files = {f"p/{name}.csv": each.drop(columns="asset") for name, each in prices.groupby("asset")}
    for frame in (
        study(prices).prices,
        study({"path": "p"}, files).prices,
        read(prices.pivot(index="date", columns="asset", values="close").to_csv()),
    ):
        assert frame[["asset", "close"]].to_numpy().tolist() == [[name, at + 1] for at, name in enumerate(NAMES)]


def test_no_ticker_becomes_a_path(tmp_path):
    prices = dict(zip(["../x", "QRX.A", "QRX.B", "QRX/C", "qrx.a"], [1, 2, 3, 4, 5], strict=True))
    made = study(closes(**{name: [close] for name, close in prices.items()}))
    made.build()
    assert dict(made.prices[["asset", "close"]].to_numpy().tolist()) == prices
    assert {path.name for path in Path().iterdir()} == {"study.yaml", "prices.csv", ".event_panel"}
    assert not [path for path in tmp_path.rglob("*") if "x" in path.stem.lower()]


def test_a_date_is_not_an_instant():
    berlin = read("date,close\n2024-03-27T23:00Z,1\n2024-04-01T22:00Z,2\n", exchange="XETR")
    assert days(berlin["date"]) == ["2024-03-28", "2024-04-02"]
    prices = walks(1, 99)
    made = study(prices.assign(date=prices["date"].dt.strftime("%Y-%m-%d 00:00+00:00")), events=RULES)
    assert days(made.prices["date"]) == days(prices["date"])
    command = [sys.executable, "-m", "event_panel", "query", "study.yaml", "SELECT sequence_hash FROM hashes"]
    far = subprocess.run(
        command,
        env=os.environ | {"TZ": "Pacific/Auckland", "EVENT_PANEL_HOME": "far"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert far.stdout.split() == ["sequence_hash", *made.hashes["sequence_hash"]]


def test_two_rows_for_one_day_name_both_lines():
    message = refusal(lambda: read("date,close\n2021-03-04,20.5\n2021-03-05,20.5\n2021-03-08,1\n2021-03-05,20.7\n"))
    assert "X.csv:5: X has two different rows for 2021-03-05: this one (close 20.7) and line 3 (close 20.5)" in message
    assert len(read("date,close\n2021-03-04,20.5\n2021-03-05,20.5\n")) == 2


def test_prices_that_give_no_return_are_refused_by_line():
    message = refusal(study(closes(A=[0.8, 0, -0.4, -0.2])).build)
    assert [line.split(":")[1] for line in message.splitlines()] == ["3", "4", "5"]


def test_what_is_left_out_is_counted():
    text = PLAIN.replace("1210.25", "") + "2021-03-13,5,5\n" + PLAIN.splitlines()[5]
    told = repr(study(text).check())
    for reason in ("no price", "the exchange was closed", "an exact repeat"):
        assert f"left out  1 from the prices: {reason}" in told


def test_markets():
    daily = pd.DataFrame({"date": pd.date_range("2021-03-01", periods=60), "close": 100.0 + np.arange(60) % 7})
    assert "this is the wrong exchange" in refusal(lambda: read(daily))
    assert "Did you mean 'XLON'?" in refusal(lambda: read(daily, exchange="XLOM"))
    rule = {"e": {"when": "ret(close) < 0"}}
    always = study({"path": "X.csv", "exchange": "24/7"}, events=rule)
    assert (len(always.prices), str(always.sequences["known_at"][0])) == (60, "2021-03-09 00:00:00+00:00")
    text = "date,close\n2021-03-24,1\n2021-03-25,2\n2021-03-26,1\n2021-03-29,2\n2021-03-30,1\n"
    london = study({"path": "X.csv", "exchange": "XLON"}, {"X.csv": text}, events=rule)
    assert london.sequences["known_at"].dt.strftime("%d %H:%M").tolist() == ["26 16:30", "30 15:30"]


def test_the_panel_can_be_cut():
    settings = {"assets": ["A1"], "start": "2010-01-06", "end": "2010-01-07"}
    frame = read(walks(3, 9), **settings)
    assert (set(frame["asset"]), days(frame["date"])) == ({"A1"}, ["2010-01-06", "2010-01-07"])
    assert "'A11' is not in the price files. Did you mean 'A1'?" in refusal(lambda: read(walks(3, 9), assets=["A11"]))
