"""When a stream's row became known, however its file says so."""

import io
from datetime import time

import pandas as pd
import pytest

from event_panel_tests.sources.test_streams import NEW_YORK, PRICES, stream, times
from event_panel_tests.support import refusal, study


def stamped(*cells, **settings):
    return stream("asset,at,x\n" + "".join(f"A,{each},1\n" for each in cells), known_at="at", **settings)


def stored(frame, name, **settings):
    content = io.BytesIO()
    (frame.to_parquet if name.endswith("parquet") else frame.to_excel)(content, index=False)
    streams = {"s": {"path": name, "asset": "A", "known_at": "at", **settings}}
    return study(PRICES, {name: content.getvalue()}, streams=streams, events={"e": {"release": "s"}})


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("at,x\n2021-01-01,1\n2021-02-01,1\n2021-03-01,1\n", "lag: 45d"),
        ("at,x\n2021-03-31 23:59:59,1\n2021-04-30 23:59:59,1\n2021-05-28 23:59:59,1\n", "lag: 45d"),
        ("at,out,x\n20201231,20210201,1\n20210331,20210425,1\n", "known_at: out"),
        ("at,filed,x\n2020-12-26,2021-01-28,1\n2021-03-27,2021-04-29,1\n", "known_at: filed"),
        ("at,X_20210405,X_20210503\n2021-01-01,1,1\n2021-02-01,1,1\n2021-03-01,1,1\n", "give period: at in the place"),
    ],
)
def test_dates_that_describe_periods_are_refused_unless_trusted(text, remedy):
    settings = {"rule": {"release": "s"}, "known_at": "at", "asset": "A"}
    message = refusal(stream(text, **settings).build)
    assert "not when it became known" in message
    assert remedy in message
    assert len(stream(text, **settings, trust_known_at=True).sequences) == text.count("\n") - 1


@pytest.mark.parametrize(
    "header", ["declared,ex_date", "date,pay_date", "reported,filed", "realtime_start,realtime_end"]
)
def test_an_announcement_may_be_followed_by_other_dates(header):
    text = f"{header},x\n2021-03-02,2021-03-30,1\n2021-06-02,2021-06-29,1\n"
    assert len(stream(text, known_at=header.split(",")[0], asset="A").sequences) == 2


@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        ("202103181621", {}),
        ("20210318162100", {}),
        ("202103181621.0", {}),
        ("20210318T1621", {}),
        ("20210318 16:21", {}),
        ("1616098860", {}),
        ("1616098860000", {}),
        ("44273.68125", {}),
        ("18.03.2021 16:21:00.000 -0400", {}),
        ("2103181621", {"date_format": "%y%m%d%H%M"}),
        ("18/03/2021 16h21 -0400", {"date_format": "%d/%m/%Y %Hh%M %z"}),
        ("18/03/2021 16:21", {"date_format": "%d/%m/%Y %H:%M"}),
    ],
)
def test_every_spelling_of_an_instant_gives_that_instant(cell, settings):
    assert times(stamped(cell, **settings)) == ["03-18 20:21"]


def test_digits_that_read_both_ways_or_lie_outside_the_prices_are_refused():
    assert "date_format to '%y%m%d%H%M' or to unix" in refusal(stamped("1612031621").build)
    assert times(stamped("1612031621", date_format="unix")) == ["01-30 18:33"]
    assert "all its rows are from 1976 to 1976, and the prices from 2021" in refusal(stamped("1976-05-31").build)
    assert times(stored(pd.DataFrame({"at": [202103181621.0]}), "s.parquet")) == ["03-18 20:21"]


@pytest.mark.parametrize("name", ["s.parquet", "s.xlsx"])
def test_midnight_among_times_is_a_date(name):
    frame = pd.DataFrame({"at": pd.to_datetime(["2021-03-02 16:05", "2021-04-20 00:00"])})
    assert times(stored(frame, name)) == ["03-02 21:05", "04-21 03:59"]


@pytest.mark.parametrize(
    "cells",
    [
        ("2021-03-01 19:00:00-05:00", "2021-04-19 20:00:00-04:00"),
        ("2021-03-01 19:00", "2021-04-19 20:00"),
        ("2021-03-02T05:00Z", "2021-04-20T04:00Z"),
        ("2021-03-02T09:00+09:00", "2021-04-20T09:00+09:00"),
    ],
)
def test_a_midnight_shown_in_another_zone_is_a_date(cells):
    assert times(stamped(*cells)) == ["03-03 04:59", "04-21 03:59"]


def test_times_that_only_happen_to_be_midnight_elsewhere_stay():
    assert times(stamped("2021-03-01 19:00", "2021-03-02 16:05")) == ["03-02 00:00", "03-02 21:05"]
    assert times(stamped("2021-03-02 09:00", timezone="Asia/Tokyo")) == ["03-02 00:00"]
    zoned = "known_at,x\n2021-03-02T08:30-05:00,1\n2021-03-03T00:00-05:00,1\n"
    assert times(stream(zoned)) == ["03-02 13:30", "03-04 04:59"]


def test_bars_at_utc_midnight_shown_local_keep_their_utc_day():
    text = "date,close\n2021-02-28 19:00-05:00,1\n2021-03-01 19:00-05:00,2\n"
    assert study(text).prices["date"].astype(str).tolist() == ["2021-03-01", "2021-03-02"]


@pytest.mark.parametrize("key", [{"session": "t"}, {"columns": {"time": "t"}}])
@pytest.mark.parametrize(
    "cells",
    [("7:00:00", "16:05:00"), ("7:00 AM", "4:05pm"), ("700", "1605"), ("70000", "160500"), ("12:00Z", "21:05Z")],
)
def test_a_column_of_times_beside_the_dates_is_read(key, cells):
    text = "asset,at,t,x\nA,20210302,{},1\nA,20210303,{},1\nA,20210304,,1\nA,20210308,0:00:00,1\n".format(*cells)
    assert times(stream(text, known_at="at", **key)) == ["03-02 12:00", "03-03 21:05", "03-05 04:59", "03-09 04:59"]


@pytest.mark.parametrize("name", ["s.parquet", "s.xlsx"])
def test_typed_times_in_parquet_and_workbooks_are_read(name):
    frame = pd.DataFrame({"at": pd.to_datetime(["2021-03-02"]), "t": [time(16, 5)]})
    assert times(stored(frame, name, columns={"time": "t"})) == ["03-02 21:05"]


def test_vendors_flags_are_read_and_others_can_be_mapped():
    flags = ["BTO", "time-pre-market", "TAS", "time-after-hours", "V"]
    text = "asset,at,t,x\n" + "".join(f"A,2021-03-0{at + 1},{flag},1\n" for at, flag in enumerate(flags))
    assert "streams.s.flags: {'V': after_close}" in refusal(stream(text, known_at="at", session="t").build)
    made = stream(text, known_at="at", session="t", flags={"v": "before_open"})
    assert times(made) == ["03-01 14:30", "03-02 14:30", "03-04 04:59", "03-05 04:59", "03-05 14:30"]


REVISED = "out,date,x\n2021-03-05,2021-02-01,5\n2021-04-02,2021-03-01,6\n2021-04-20,2020-06-01,2\n"
VINTAGES = (
    "out,date,x\n2021-03-05,2021-01-01,9\n2021-03-05,2021-02-01,5\n2021-04-06,2021-02-01,8\n2021-04-06,2021-03-01,3\n"
)
CROSS = {"cross": ["s.x", 4], "value": "s.x"}


def values(made):
    return made.sequences.query("asset == 'A'")["value"].tolist()


def test_a_revised_old_period_is_not_the_latest_value():
    assert "s.csv:4: this row revises an older period" in refusal(
        stream(REVISED, CROSS, known_at="out", **NEW_YORK).build
    )
    assert values(stream(REVISED, CROSS, known_at="out", period="date", **NEW_YORK)) == []
    assert values(stream(REVISED, known_at="out", period="date", **NEW_YORK)) == [5, 6]


@pytest.mark.parametrize("form", ["2021-0{}-01", "2021-0{}", "20210{}", "2021M0{}", "Q{} 2021"])
def test_a_release_of_several_periods_is_one_event_about_the_latest(form):
    text = VINTAGES
    for month in (1, 2, 3):
        text = text.replace(f"2021-0{month}-01", form.format(month))
    assert values(stream(text, known_at="out", period="date", **NEW_YORK)) == [5, 3]
    assert values(stream(text, CROSS, known_at="out", period="date", **NEW_YORK)) == [3]


def test_vintages_need_period_and_may_be_columns():
    assert "Set streams.s.period: date" in refusal(stream(VINTAGES, known_at="out", **NEW_YORK).build)
    wide = "DATE,X_20210305,X_20210406\n2021-01-01,9,9\n2021-02-01,5,8\n2021-03-01,.,3\n"
    made = stream(wide, period="DATE", **NEW_YORK)
    assert (times(made), values(made)) == (["03-06 04:59", "04-07 03:59"], [5, 3])


TWICE = "asset,known_at,year,x\nA,2021-03-02,2020,7\nA,2021-03-02,2020,5\nA,2021-03-09,2021,1\n"


def test_rows_of_one_instant_each_fire():
    assert values(stream(TWICE)) == [5, 7, 1]


@pytest.mark.parametrize("settings", [{"period": "year"}, {"rule": CROSS}])
def test_a_conflict_for_one_period_or_a_latest_value_is_refused_by_line(settings):
    assert "s.csv:3: x is 5 here and 7 on line 2" in refusal(stream(TWICE, **settings).build)
    assert stream(TWICE, **settings, keep="first").build().events


def test_a_key_says_which_row_to_keep():
    assert [values(stream(TWICE, period="year", keep=keep)) for keep in ("first", "last", "all")] == [
        [7, 1],
        [5, 1],
        [5, 7, 1],
    ]
