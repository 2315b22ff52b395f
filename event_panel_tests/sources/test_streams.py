import pytest

from event_panel_tests.support import closes, days, refusal, study

NEW_YORK = {"timezone": "America/New_York"}
PRICES = closes(A=[10] * 150, B=[10] * 150)


def stream(text, rule=None, **settings):
    events = {"e": rule or {"release": "s", "value": "x"}}
    return study(PRICES, {"s.csv": text}, streams={"s": {"path": "s.csv", **settings}}, events=events)


def times(made):
    return made.sequences.query("asset == 'A'")["known_at"].dt.strftime("%m-%d %H:%M").tolist()


@pytest.mark.parametrize(
    ("written", "known"),
    [
        (["2021-03-02", "2021-04-20"], ["03-03 04:59", "04-21 03:59"]),
        (["2021-03-02 00:00", "2021-04-20T00:00:00Z"], ["03-03 04:59", "04-21 03:59"]),
        (["2021-03-02 00:00", "2021-04-20 08:30"], ["03-03 04:59", "04-20 12:30"]),
        (["2021-03-02T08:30+01:00", "2021-04-20"], ["03-02 07:30", "04-21 03:59"]),
        (["3/2/2021 4:05 PM", "4/20/2021 12:30 AM"], ["03-02 21:05", "04-20 04:30"]),
    ],
)
def test_when_a_row_is_known(written, known):
    assert times(stream("asset,at,x\n" + "".join(f"A,{each},1\n" for each in written), known_at="at")) == known


def test_a_session_flag_places_a_release_before_the_open_or_after_the_close():
    text = "asset,day,when,x\nA,2021-03-02,pre-market,1\nA,2021-03-03,AMC,1\nA,2021-03-04,,1\n"
    assert times(stream(text, known_at="day", session="when")) == ["03-02 14:30", "03-04 04:59", "03-05 04:59"]
    assert "s.csv:3: when is 'soon'" in refusal(
        stream(text.replace("AMC", "soon"), known_at="day", session="when").build
    )


@pytest.mark.parametrize(
    ("header", "settings"),
    [("period_end", {}), ("period_end", {"known_at": "period_end"}), ("DATE", {"known_at": "DATE"})],
)
def test_a_period_is_not_a_time_of_knowledge(header, settings):
    assert "streams.s.known_at" in refusal(stream(f"{header},x\n2021-03-31,1\n", **settings, **NEW_YORK).build)


@pytest.mark.parametrize(("lag", "known"), [("2d", "04-03"), ("2b", "04-06"), ("1m", "05-01")])
def test_a_lag_on_an_unrevised_series_is_applied_and_listed_as_a_risk(lag, known):
    made = stream("DATE,X\n2021-03-30,.\n2021-03-31,4.5\n", period="DATE", lag=lag, unrevised=True, **NEW_YORK)
    assert (times(made)[-1], made.sequences["value"].iloc[-1]) == (f"{known} 03:59", 4.5)
    assert made.findings["detail"].str.contains(f"lag of {lag}").any()


def test_a_market_wide_stream_needs_a_zone_and_reaches_every_asset():
    text = "known_at,x\n2021-03-02 10:00,1\n"
    assert "streams.s.timezone" in refusal(stream(text).build)
    assert stream(text, timezone="Asia/Tokyo").sequences["asset"].tolist() == ["A", "B"]
    assert stream(text, asset="B").sequences["asset"].tolist() == ["B"]


def test_a_restatement_changes_no_earlier_sample():
    first = "asset,period_end,known_at,x\nA,2021-03-31,2021-04-25,1.0\n"
    before = stream(first).explain("A", "2021-05-14")
    made = stream(first + "A,2021-03-31,2021-08-10,-0.5\n")
    assert "e = 1\n" in before
    assert made.explain("A", "2021-05-14") == before
    assert (days(made.sequences["known_at"]), made.sequences["value"].tolist()) == (
        ["2021-04-26", "2021-08-11"],
        [1, -0.5],
    )


def test_an_expression_reads_the_latest_known_value_and_text_can_be_a_state():
    text = "Asset,Known At,X,Credit Rating\nA,2021-03-02,1,AA\nA,2021-03-09 12:00,3,B\nA,2021-03-16 17:00,,AA\n"
    assert times(stream(text, {"when": "s.x > 2"})) == ["03-09 21:00"]
    assert stream(text, {"state": "s.credit_rating"}).sequences["event"].tolist() == ["e.B", "e.AA"]


def test_the_order_of_rows_does_not_count():
    lines = ["A,2021-03-02,2020-09-30,5\n", "A,2021-03-02,2020-12-31,1\n", "A,2021-03-09,2020-12-31,7\n"]
    for order in (1, -1):
        made = stream("asset,known_at,period_end,x\n" + "".join(lines[::order]), {"when": "s.x > 2"})
        assert times(made) == ["03-10 21:00"]


def test_a_bad_cell_is_refused_only_where_a_rule_uses_its_column():
    text = "asset,known_at,x,y\nA,2021-03-02,(1.5),1\nA,2021-03-03,2%,#DIV/0!\nZ,2021-03-04,3,3\n"
    assert stream(text).sequences["value"].tolist() == pytest.approx([-1.5, 0.02])
    assert "left out  1 from s: its asset has no prices" in repr(stream(text).build())
    assert "s.csv:3: y is '#DIV/0!'" in refusal(stream(text, {"release": "s", "value": "y"}).build)


def macro(rows, prices=PRICES, **settings):
    files = {"m.csv": f"announced_at,event,source,value\n{rows}"}
    return study(prices, files, macro={"path": "m.csv", **NEW_YORK, **settings})


def test_a_macro_row_needs_a_source_and_one_value():
    assert "m.csv:3: b has no source" in refusal(macro("2021-03-02,a,s,\n2021-03-03,b,,\n").build)
    assert "line 2 of m.csv gives 1" in refusal(macro("2021-03-02,a,s,1\n2021-03-02,a,s,2\n").build)
    assert "macro.timezone" in refusal(macro("2021-03-02,a,s,\n", timezone=None).build)


def test_macro_events_can_be_derived_from_a_market_wide_stream():
    files = {"vix.csv": "known_at,level\n2021-03-01 16:15,20\n2021-03-02 16:15,35\n2021-03-03 16:15,25\n"}
    rules = {"events": {"fear": {"cross": ["vix.level", 30]}}}
    made = study(PRICES, files, streams={"vix": {"path": "vix.csv", **NEW_YORK}}, macro=rules)
    assert times(made) == ["03-02 21:15", "03-03 21:15"]
    assert made.sequences[["event", "scope"]].to_numpy().tolist() == [["fear.up", "macro"], ["fear.down", "macro"]] * 2


def test_when_filters_a_release_and_each_passing_row_fires():
    text = "asset,known_at,kind,x\nA,2021-03-02,Earnings,1\nA,2021-03-09,Call,\nA,2021-03-16,Earnings,2\n"
    text += "A,2021-03-23,Earnings,-1\nA,2021-03-30,Earnings,\n"
    for condition, values in {"x > 0": [1, 2], "kind == 'Earnings' and x < lag(x)": [-1]}.items():
        assert stream(text, {"release": "s", "when": condition, "value": "x"}).sequences["value"].tolist() == values
    assert "events.e.when: s.x + 1" in refusal(stream(text, {"release": "s", "when": "x + 1"}).build).replace("(", "")
