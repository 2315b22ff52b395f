"""What the lock accepts does not depend on the cache, the sample days or the moment of a crash."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Study, register_function
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel_tests.lock.test_feed import NEWS, PRICES, through, told, with_news
from event_panel_tests.support import TRAINABLE, cli, edited, refusal, study, trainable

SECTORS = "asset,start,sector\nA0,2009-01-02,oil\nA1,2009-01-02,gas\nA2,2009-01-02,oil\n"


def with_sectors(rows="", prices=PRICES, **changes):
    settings = {"attributes": {"path": "kinds.csv"}, "effects": {"by": ["sector"]}} | changes
    return study(prices, {"kinds.csv": SECTORS + rows}, **TRAINABLE | settings)


def with_end(end, prices=PRICES, **changes):
    return trainable(prices, universe=f"asset,start,end\nA0,,\nA1,,\nA2,,{end}\n", **changes)


def only_the_ledger_written(action):
    """Leave the files as a crash does that comes just after the ledger beside the recipe was written."""
    shutil.copytree(".event_panel/studies", "kept") if Path("study.lock").exists() else Path("kept").mkdir()
    lock = Path("study.lock").read_bytes() if Path("study.lock").exists() else None
    action()
    shutil.rmtree(".event_panel/studies")
    Path("kept").rename(".event_panel/studies")
    Path("study.lock").write_bytes(lock) if lock else Path("study.lock").unlink()


def late_news_day(made):
    rows = made.sequences.query("event == 'news' and value == 9.5")
    return rows["known_at"].dt.tz_convert("America/New_York").dt.strftime("%F").item()


@pytest.mark.parametrize("lost", ["extension", "amendment"])
def test_a_lock_that_is_one_entry_behind_its_ledger_is_completed(lost):
    with_news(through("2013-05-01"), NEWS.drop(9)).lock()
    with_news(through("2013-05-02"), NEWS).effects()
    prices, settings = PRICES, {}
    if lost == "amendment":
        prices, settings = edited(PRICES, "A1", "2011-06-01", 1.2), {"seeds": [1]}
        only_the_ledger_written(lambda: with_news(through("2013-05-03", prices), NEWS, **settings).amend("why"))
    else:
        only_the_ledger_written(with_news(through("2013-05-03"), NEWS).lock)
    assert "close on 2011-03-01" in refusal(with_news(edited(prices, "A0", "2011-03-01", 1.2), NEWS, **settings).lock)
    assert "the study is locked" in refusal(with_news(prices, NEWS, seeds=[2]).lock)
    made = with_news(prices, NEWS, **settings)
    made.lock()
    assert [entry["kind"] for entry in made.ledger()][-3:] == [lost, "recovery", "extension"]
    assert late_news_day(made) == "2013-05-02"
    assert "agrees with its lock" in made.verify()


def test_a_first_lock_that_was_never_written_is_completed():
    only_the_ledger_written(trainable(through("2013-05-01")).lock)
    assert "is missing" in refusal(trainable(PRICES, seeds=[1]).lock)
    made = trainable(PRICES)
    made.lock()
    assert "agrees with its lock" in made.verify()


def test_an_amendment_after_the_lock_was_lost_leaves_late_rows_at_their_arrival():
    with_news(through("2013-05-01"), NEWS.drop(9)).lock()
    with_news(through("2013-05-02"), NEWS).effects()
    for file in (Path("study.lock"), *Path(".event_panel/studies").glob("*/lock")):
        file.unlink()
    made = with_news(PRICES, NEWS, seeds=[1])
    made.amend("the lock is gone")
    assert late_news_day(made) == "2013-05-02"


@pytest.mark.parametrize("store", ["warm", "cold"])
def test_an_attribute_that_an_amendment_brings_into_use_is_frozen(store):
    with_sectors(effects={}).lock()
    with_sectors().amend("cut by sector")
    if store == "cold":
        shutil.rmtree(".event_panel/store")
    assert "A0: its sector differs" in refusal(with_sectors("A0,2011-01-03,gas\n").lock)


def test_an_attribute_row_that_repeats_the_value_in_force_is_no_change():
    with_sectors().lock()
    made = with_sectors("A0,2011-01-03,oil\n")
    made.lock()
    assert [entry["kind"] for entry in made.ledger()] == ["lock"]


def test_a_universe_that_ends_on_another_day_between_two_samples_is_a_change():
    with_end("2011-06-09", samples={"every": 20}).effects()
    made = with_end("2011-06-10", samples={"every": 20})
    assert "A2: its membership of the universe differs; it was not a member on 2011-06-10, and now is" in refusal(
        made.lock
    )
    assert "A2: its membership" in refusal(Study(made.path, home="referee").verify)
    made.amend("a day later")
    made.effects()
    assert "which equal the published ones" in made.verify()


def test_back_dated_attributes_and_members_of_the_last_month_are_revisions():
    early = through("2013-06-28")
    with_sectors(prices=early, universe="asset,start,end\nA0,,\nA1,,\nA2,,\n").effects()
    made = with_sectors("A0,2013-06-17,gas\n", early, universe="asset,start,end\nA0,,\nA1,,\nA2,,2013-06-20\n")
    made.lock()
    assert "attributes: A0 2013-06-17" in told(made)
    assert "A2: it was a member on 2013-06-21, and now is not" in told(made)
    assert "agrees with its lock" in made.verify()


WEIGHTS, MEMO = {}, {}


def weighted(values, window):
    return values * WEIGHTS.get("all", 1)


def remembering(values, window):
    def weight(cache):
        return cache.setdefault(window, np.sqrt(window))

    return values * weight(MEMO)


def test_a_dict_that_is_filled_after_registering_is_part_of_a_function_unless_it_is_its_memo(monkeypatch):
    for function in (weighted, remembering):
        monkeypatch.setitem(FUNCTIONS, function.__name__, FUNCTIONS["lag"])  # so that it is removed afterwards
        register_function(function.__name__, function)
    made = trainable(PRICES, events={"up": {"when": "weighted(remembering(ret(close), 4), 1) > 0.05"}})
    made.lock()
    events = len(made.sequences)
    remembering(np.ones(3), 9)
    assert (len(MEMO), "lock      holds" in str(made.check())) == (2, True)
    monkeypatch.setitem(WEIGHTS, "all", 2)
    assert len(made.sequences) > events
    assert "events.up.code" in refusal(made.lock)


def test_switching_effects_on_gives_a_report_with_them_and_keeps_the_first():
    first = trainable(PRICES, arms=["majority"], effects={"in_run": False}).report()
    before = first.read_bytes()
    made = trainable(PRICES, arms=["majority"])
    second = made.report()
    assert (second.parent / "tables" / "effects.csv").exists()
    assert (first.read_bytes(), made.report()) == (before, second)
    assert str(first) in cli("ledger", made.path) and str(second) in cli("ledger", made.path)


def test_many_late_rows_are_each_known_from_their_arrival():
    times = pd.date_range("2010-02-01", "2013-02-01", periods=3000).floor("min")
    news = pd.DataFrame({"asset": np.resize(["A0", "A1"], 3000), "known_at": times, "tone": np.arange(3000.0)})
    late = news.index[100::7]
    with_news(through("2013-05-01"), news.drop(late)).lock()
    with_news(through("2013-05-02"), news).lock()
    made = with_news(through("2013-05-03"), news)
    moved = made.sequences.query("event == 'news' and known_at > '2013-05-02T00:00Z'")
    assert sorted(moved["value"]) == late.tolist()
