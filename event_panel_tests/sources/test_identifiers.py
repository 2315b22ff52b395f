"""Every row finds its asset, or is named."""

import pandas as pd
import pytest

from event_panel_tests.support import cli, closes, days, refusal, study

PRICES = closes(ALDA=range(10, 40), BRIX=range(20, 50), **{"000001": range(30, 60), "BRK.B": range(40, 70)})
LINKS = (
    "id,asset,start,end\nOLDA,ALDA,,2021-03-10\nOLDA,BRIX,2021-03-10\n01234A105,alda\n1,000001\nBRIX,GONE,,2021-03-02\n"
)


def news(header, *names, links=None, settings=None, **more):
    rows = [f"{name},2021-03-{2 + 4 * at:02} 10:00-05:00\n" for at, name in enumerate(names)]
    files = {"s.csv": "".join([f"{header},known_at\n", *rows]), "l.csv": links or ""}
    sections = {"streams": {"s": {"path": "s.csv", **(settings or {})}}, "identifiers": links and {"path": "l.csv"}}
    return study(PRICES, files, **{"events": {"e": {"release": "s"}}} | sections | more)


def fired(made):
    return made.sequences.sort_values("known_at", kind="stable")["asset"].tolist()


@pytest.mark.parametrize("header", ["company", "security_ticker", "StockSymbol", "RIC", "cusip8", "firm_id", "Name"])
def test_a_column_of_identifiers_under_any_usual_header_names_the_assets(header):
    assert fired(news(header, "ALDA", "brix", "ALDA")) == ["ALDA", "BRIX", "ALDA"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("cik", ["320193", "789019"]),
        ("ISIN", ["US0000000001"]),
        ("RIC", ["ALDA.O", "BRIX.N"]),
        ("Papier", ["ALDA", "BRIX", "X", "Y", "Z"]),
        ("Papier", ["DE000A1B2C34", "DE0001234567"]),
        ("Unternehmen", ["Alda Corp", "Brix Holdings Inc"]),
        ("Stkcd", ["600519", "601318"]),
        ("secid", ["101594"]),
        ("buyer", ["Zorn Inc.", "Yarrow Mills plc"]),
        ("lei", ["5493001ZZZZZ2YYYYY17"]),
        ("cusip", [""]),
        ("acquirer_ticker,target_ticker", ["ALDA,BRIX"]),
    ],
)
def test_a_column_that_names_things_is_never_market_wide_by_default(header, names):
    assert f"streams.s.columns: {{asset: {header.split(',')[0]}}}" in refusal(news(header, *names).build)
    assert len(fired(news(header, *names, settings={"columns": {"asset": None}}))) == 4 * len(names)


def test_a_market_wide_stream_may_hold_words_and_numbers():
    made = news("event_name,tone,level,advertising", "CPI,hawkish,1,5", "NFP,dovish,2,6")
    assert len(fired(made)) == 8


def test_identifiers_without_prices_are_named_with_likely_matches():
    made = news("ticker", "1", "OLDA", "BRK-B", "ZZZZ", "ALDA")
    assert "1 (perhaps 000001), BRK-B (perhaps BRK.B), OLDA (perhaps ALDA), ZZZZ" in repr(made.check())
    assert made.findings["detail"].str.contains("4 of the 5 rows of s").any()


def test_a_large_loss_of_rows_is_said_on_every_command():
    news("ticker", "OLDA", "ALDA")
    for command in (["build"], ["effects"], ["lock"], ["query", "SELECT * FROM hashes"]):
        said = cli(command[0], "study.yaml", *command[1:], notes=True)
        assert said.count("1 of the 2 rows of s") == said.count("OLDA (perhaps ALDA)") == 1
    assert "No faults in the recipe or the data, unless" in cli("check", "study.yaml")


def test_rows_of_other_years_and_of_assets_that_the_recipe_cuts_are_no_loss():
    files = {"s.csv": "ticker,known_at\nALDA,2021-03-02\nBRIX,2021-03-02\nOLDA,2015-03-02\n", "p.csv": PRICES}
    made = study({"path": "p.csv", "exclude": ["BRIX"]}, files, streams={"s": {"path": "s.csv"}})
    assert not made.findings["detail"].str.contains("name no asset").any()


def test_links_give_each_row_the_asset_of_its_day():
    made = news("code", "BRIX", "OLDA", "OLDA", "01234a105", "1", "BRIX", links=LINKS)
    assert fired(made) == ["ALDA", "BRIX", "ALDA", "000001", "BRIX"]
    assert "identifiers of s: GONE" in repr(made.build())


def test_links_serve_the_universe_and_the_attributes():
    made = news("cusip", "01234A105", links=LINKS, universe="asset,start,end\nOLDA,2021-03-08,2021-03-11\n")
    assert made.runner.inputs.bars("ALDA").member.sum() == 3
    assert made.runner.inputs.bars("BRIX").member.sum() == 2
    files = {"a.csv": "cusip,size\n01234A105,3\n"}
    made = study(PRICES, files, identifiers={"path": "l.csv"}, attributes={"path": "a.csv", "unchanging": True})
    assert set(made.evaluate("size").dropna()["asset"]) == {"ALDA"}


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ("id,asset\nOLDA,ALDA\nOLDA,BRIX\n", "s.csv:2: identifiers links OLDA to both ALDA and BRIX"),
        ("id,asset\nOLDA,\n", "l.csv:2: OLDA has no asset"),
        ("id,asset,start,end\nOLDA,ALDA,2021-01-05,2020-01-05\n", "l.csv:2: OLDA ends on 2020-01-05"),
        ("cusip,asset\nOLDA,ALDA\n", "identifiers.columns: {id: HEADER}"),
    ],
)
def test_faulty_links_are_refused_by_line(links, message):
    (fault,) = refusal(news("cusip", "OLDA", links=links).build).splitlines()
    assert message in fault


@pytest.mark.parametrize("slip", ["alda", "ALDA.", "\uff21LDA"])
def test_a_mistyped_ticker_finds_its_asset_or_is_refused(slip):
    assert fired(news("ticker", slip)) == ["ALDA"]
    prices = PRICES.assign(asset=PRICES["asset"].mask(PRICES.index == 7, slip))
    assert f"{slip!r}, which looks like a slip for 'ALDA'" in refusal(study(prices).build)


def test_a_member_in_another_letter_case_keeps_its_spell():
    made = study(PRICES, universe="asset,start,end\nBRIX,,2021-03-02\nbrix,2021-04-09,\nALDE,,\n")
    bars = made.runner.inputs.bars("BRIX")
    assert days(bars.date[bars.member]) == ["2021-03-01", "2021-03-02", "2021-04-09", "2021-04-12"]
    assert "members of the universe: ALDE (perhaps ALDA)" in repr(made.build())


def test_a_text_in_another_letter_case_is_refused_where_a_rule_reads_it():
    rows = "ticker,kind", "ALDA,BEAT", "ALDA,beat", "BRIX,beat"
    rule = {"e": {"release": "s", "when": "kind == 'beat'"}}
    assert len(fired(news(*rows))) == 3
    assert "s.csv:2: kind is 'BEAT' here, and 'beat' in other rows" in refusal(news(*rows, events=rule).build)
    assert len(fired(news(*rows, events=rule, settings={"match_case": True}))) == 2


def test_a_list_of_tickers_and_dates_has_only_its_true_repeats():
    assert "repeat" not in repr(news("ticker", "ALDA", "BRIX").build())
    text = "ticker,known_at\n" + "ALDA,2021-03-02\n" * 3
    assert "2 from s: an exact repeat" in repr(study(PRICES, {"s.csv": text}, streams={"s": {"path": "s.csv"}}).build())


def test_where_keeps_some_rows_of_a_stream():
    rows = "ticker,fpi", "ALDA,06", "BRIX,1", "BRIX,6.0"
    made = news(*rows, settings={"where": {"FPI": 6}})
    assert fired(made) == ["ALDA", "BRIX"]
    assert "left out  1 from s: `where` does not keep it" in repr(made.build())
    assert "keeps no row. The rows have fpi '06'" in refusal(news(*rows, settings={"where": {"fpi": 7}}).build)


def test_two_series_of_a_symbol_are_refused_by_their_column_and_where_chooses():
    header = "SYMBOL,SERIES,CLOSE,TOTTRDQTY,TOTALTRADES,TIMESTAMP\n"
    files = {
        "p/1.csv": header + "ALDA,EQ,20,5,1,01-MAR-2021\nALDA,N1,1050,7,2,01-MAR-2021\nBRIX,EQ,9,1,3,01-MAR-2021\n",
        "p/2.csv": header + "ALDA,BE,21,6,1,02-MAR-2021\n",
        "p/3.csv": header + "ALDA,N1,1051,6,1,03-MAR-2021\n",
    }
    assert "They differ in SERIES. Choose rows with prices.where" in refusal(study({"path": "p"}, files).build)
    made = study({"path": "p", "where": {"SERIES": ["EQ", "BE"]}})
    assert made.prices[["close", "volume"]].to_numpy().tolist() == [[20, 5], [21, 6], [9, 1]]
    assert "left out  2 from the prices: `where` does not keep it (SERIES 'N1')" in repr(made.build())


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_an_identifier_may_be_made_of_several_columns(name):
    issues = closes(**{"01": [5, 6, 7], "02": [8, 9, 10]}).set_axis(["iid", "datadate", "prccd"], axis=1)
    issues = pd.concat([issues.assign(gvkey=1004), issues[:3].assign(gvkey=1005)])
    files = {
        name: issues.to_parquet() if "parquet" in name else issues,
        "s.csv": "gvkey,iid,known_at\n1004,02,2021-03-01",
    }
    assert "prices.columns: {asset: [HEADER, iid]}" in refusal(study({"path": name}, files).build)
    joint = {"columns": {"asset": ["gvkey", "iid"]}}
    made = study({"path": name, **joint}, streams={"s": {"path": "s.csv", **joint}}, events={"e": {"release": "s"}})
    assert (sorted(set(made.prices["asset"])), fired(made)) == (["1004_01", "1004_02", "1005_01"], ["1004_02"])
