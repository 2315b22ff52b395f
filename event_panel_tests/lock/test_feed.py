"""A locked study on data as vendors deliver it."""

import gzip

import numpy as np
import pandas as pd
import pytest

from event_panel import Study
from event_panel_tests.support import RULES, TRAINABLE, cli, edited, refusal, study, trainable, walks

PRICES = walks(3, 900).assign(volume=lambda rows: np.random.default_rng(0).integers(10**4, 10**5, len(rows)) * 100)
DAYS = PRICES["date"].unique()
NEWS = pd.DataFrame({"asset": "A0", "known_at": DAYS[5::21], "tone": np.arange(len(DAYS[5::21])) + 0.5})
WITH_NEWS = {
    "streams": {"news": {"path": "news.csv"}},
    "events": RULES | {"news": {"release": "news", "value": "tone"}},
}


def through(day, rows=PRICES, column="date"):
    return rows[rows[column] <= day]


def row_of(rows, asset, day):
    return rows.index[(rows["asset"] == asset) & (rows["date"] == day)].item()


def told(made, kind="revision"):
    return " | ".join(change for entry in made.ledger() if entry["kind"] == kind for change in entry["changes"])


def with_news(prices, news, **changes):
    return study(prices, {"news.csv": news}, **TRAINABLE | WITH_NEWS | changes)


def test_a_partial_bar_and_a_close_of_last_week_may_be_corrected():
    early = through("2013-06-28")
    trainable(edited(edited(early, "A0", "2013-06-28", 0.97), "A1", "2013-06-20", 1.03)).lock()
    made = trainable(through("2013-07-01"))
    assert made.runner.lock() == "extension"
    close = early.query("asset == 'A0'")["close"].iloc[-1]
    assert f"A0: close on 2013-06-28 was {close * 0.97:.10g}, and is now {close:g}" in told(made)
    assert "A1: close on 2013-06-20" in cli("ledger", made.path)
    assert made.prices["close"].tolist() == through("2013-07-01")["close"].tolist()
    assert "through 2013-05-31" in made.verify()


def test_revisions_too_many_for_an_entry_are_all_kept():
    early = through("2013-06-28")
    trainable(early).lock()
    made = trainable(early.assign(volume=early["volume"] + 100 * (early["date"] > "2013-06-01")))
    made.lock()
    lines = gzip.decompress((made.runner.records.folder / made.ledger()[-1]["all_in"]).read_bytes()).splitlines()
    assert (len(lines), made.ledger()[-1]["changes"][-1]) == (60, "and 30 more")


@pytest.mark.parametrize("column", ["close", "volume"])
def test_a_change_to_settled_data_names_asset_date_column_and_both_values(column):
    trainable(PRICES).lock()
    changed, row = PRICES.copy(), row_of(PRICES, "A2", "2011-06-01")
    changed.loc[row, column] = 77
    assert f"{column} on 2011-06-01 was {PRICES.loc[row, column]:.10g}, and is now 77" in refusal(
        trainable(changed).lock
    )
    assert "A2: " in refusal(trainable(PRICES.drop(row)).lock)
    assert "close on 2011-06-01 was" in refusal(trainable(PRICES.drop(row)).lock)


def test_one_cent_on_a_penny_stock_is_a_change_and_no_rescaling():
    pennies = PRICES.assign(close=(PRICES["close"] / 400).round(2))
    row = pennies.query("asset == 'A0' and close == 0.11 and date < '2012'").index[0]
    trainable(pennies).lock()
    pennies.loc[row, "close"] = 0.12
    assert "was 0.11, and is now 0.12" in refusal(trainable(pennies).lock)


def test_without_a_schedule_a_scored_fold_freezes_what_it_rests_on_and_with_one_it_waits():
    just_matured = through("2013-01-09")
    assert "no fold has matured" in refusal(trainable(just_matured, schedule={"cron": "0 6 * * *"}).lock)
    trainable(just_matured).lock()
    assert trainable(edited(just_matured, "A0", "2013-01-09", 1.1)).runner.lock() == "extension"
    assert "close on 2013-01-08 was" in refusal(trainable(edited(just_matured, "A0", "2013-01-08", 1.1)).lock)


def test_a_window_that_drops_its_first_days_and_a_file_a_day_short_change_nothing():
    made = trainable(through("2013-01-08"))  # frozen to its last day
    made.lock()
    before = made.samples, made.sequences
    made = trainable(through("2013-01-07").query("date > '2010-03-01'"))
    assert made.runner.lock() == "unchanged"
    pd.testing.assert_frame_equal(made.samples, before[0])
    pd.testing.assert_frame_equal(made.sequences, before[1])
    assert "The first or last frozen days of A0, A1, A2 are gone, and their locked prices stand" in told(made)
    assert trainable(PRICES.query("date > '2010-04-01'")).runner.lock() == "extension"
    assert trainable(PRICES.query("date > '2010-04-01'")).prices["close"].tolist() == PRICES["close"].tolist()


def yahoo(rows, split, dividends):
    """Rounded to cents after the split, with an adjusted close of six decimals."""
    close = (rows["close"] * 9 / split).round(2)
    ranges = {name: (rows["close"] * 9 * each / split).round(2) for name, each in (("open", 1.003), ("low", 0.98))}
    volume = (rows["volume"] * split).round(-2)
    return rows.assign(close=close, adj_close=(close * dividends).round(6), volume=volume, **ranges)


def test_a_split_then_a_revised_volume_and_an_amendment_each_change_only_what_they_name():
    first = trainable(yahoo(through("2013-05-20"), 1, 0.93))
    first.lock()
    before = first.prices
    trainable(yahoo(through("2013-06-10"), 7, 0.925)).lock()
    later = yahoo(through("2013-06-11"), 7, 0.925)
    later.loc[row_of(later, "A0", "2013-06-10"), "volume"] += 70_000
    made = trainable(later)
    made.lock()
    assert [entry["kind"] for entry in made.ledger()] == ["lock", "rescaling", "extension", "revision", "extension"]
    assert told(made).startswith("A0: volume on 2013-06-10 was")
    pd.testing.assert_frame_equal(through("2013-05-20", made.prices).reset_index(drop=True), before)
    np.testing.assert_allclose(made.prices["volume"][-9:], through("2013-06-11")["volume"][-9:], rtol=1e-6)

    before = made.prices
    later.loc[row_of(later, "A1", "2011-06-01"), "adj_close"] += 0.05
    made = trainable(later)
    assert [change[:3] for change in made.amend("a bad tick")] == ["A1:"]
    assert made.prices.compare(before).index.tolist() == [row_of(before, "A1", "2011-06-01")]


def test_a_late_row_is_known_at_its_time_while_that_settles_and_else_from_its_arrival():
    def news_days(made):
        rows = made.sequences.query("event == 'news'")
        return dict(
            zip(rows["value"], rows["known_at"].dt.tz_convert("America/New_York").dt.strftime("%F"), strict=True)
        )

    news = through("2013-06-28", NEWS, "known_at")
    old, recent = news.index[-6], news.index[-1]
    with_news(through("2013-06-28"), news.drop([old, recent])).lock()
    made = with_news(through("2013-07-02"), news)
    assert made.runner.lock() == "extension"
    assert "the row came late, and is known from the close of 2013-07-02" in told(made)
    assert "the row is new" in told(made)
    made = with_news(PRICES, news)
    made.lock()
    days = news_days(made)
    assert (days[old + 0.5], days[recent + 0.5]) == ("2013-07-02", f"{news.loc[recent, 'known_at']:%F}")
    assert news_days(Study(made.path, home="referee")) == days
    assert "agrees with its lock" in Study(made.path, home="referee").verify()

    assert with_news(PRICES, news[3:]).runner.lock() == "unchanged"  # the vendor's window
    ledger = made.ledger()
    assert (made.runner.lock(), made.ledger(), news_days(made)) == ("unchanged", ledger, days)
    news.loc[9, "tone"] = -1
    assert "tone was 9.5, and is now -1.0" in refusal(with_news(PRICES, news).lock)
    assert "the row is gone" in refusal(with_news(PRICES, news.drop(9)).lock)


def test_a_late_row_of_a_series_that_has_moved_on_fires_nothing():
    rules = {"events": {"high": {"when": "news.tone < 30"}}}
    with_news(through("2013-06-28"), NEWS.drop(9), **rules).lock()
    made = with_news(through("2013-07-02"), NEWS, **rules)
    made.lock()
    assert "is left out, as a later one has replaced it" in told(made)
    assert with_news(PRICES, NEWS, **rules).sequences.query("event == 'high'").empty


@pytest.mark.parametrize(("end", "has_label"), [("2013-06-14", True), ("2013-03-14", False)])
def test_a_late_delisting_return_counts_unless_its_labels_are_frozen(end, has_label):
    def made(last, loss):
        prices = through(last).query("asset != 'A2' or date < @end", local_dict={"end": end})
        return trainable(prices, universe=f"asset,start,end,delisting_return\nA0,,,\nA1,,,\nA2,,{end},{loss}\n")

    made("2013-06-17", "").lock()
    later = made("2013-06-28", -0.5)
    later.lock()
    assert "A2: the delisting return was unknown, and is now -0.5" in told(later)
    assert later.labels.query("asset == 'A2'")["label"].notna().iloc[-1] == has_label


def test_frozen_closes_stand_when_later_rows_show_that_they_were_padding():
    prices = PRICES.drop(columns="volume")
    halted = prices["close"].mask((prices["asset"] == "A1") & prices["date"].between("2012-12-27", "2013-02-15"))
    prices = prices.assign(close=halted.ffill())
    trainable(through("2013-01-10", prices)).lock()  # the fold has just matured, so nearly all of it is frozen
    for day in ("2013-03-01", "2013-04-01"):
        made = trainable(through(day, prices))
        assert made.runner.lock() == "extension"
        own = made.prices.query("asset == 'A1' and '2013-01-07' < date < '2013-02-20'")
        assert own["date"].dt.day.tolist() == [8, 19]


def test_first_links_are_a_change_to_the_past_and_no_late_rows():
    news = NEWS.assign(asset=np.resize(["A0", "OLD"], len(NEWS)))
    with_news(PRICES, news).lock()
    files = {"links.csv": "id,asset\nOLD,A1\n"}
    made = study(PRICES, files, **TRAINABLE | WITH_NEWS, identifiers={"path": "links.csv"})
    assert "A1 2010-02-11T04:59 UTC: the row is new" in refusal(made.lock)
    made.amend("The old ticker")
    assert made.sequences.query("event == 'news'")["known_at"].nunique() == len(NEWS)
