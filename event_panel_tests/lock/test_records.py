"""What a study has locked or published outlives new keys, new releases and the cache."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pydantic import create_model

from event_panel import Study, sources
from event_panel.core.method import METHOD
from event_panel.dataset import input_files
from event_panel.lock import diff, format
from event_panel.lock.ledger import count_looks, makes_exploratory
from event_panel.recipe import Recipe, Samples, load
from event_panel.recipe import defaults as defaults_module
from event_panel.sources import streams as streams_module
from event_panel_tests.support import TRAINABLE, cli, edited, refusal, study, trainable, walks

PRICES = walks(2, 800)  # one fold


def published():
    files = (file for file in Path(".event_panel/results").rglob("*") if file.is_file())
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


@pytest.fixture
def next_release(monkeypatch):
    """Gives `samples` other fields."""

    def install(**fields):
        samples = create_model("Samples", __base__=Samples, **fields)
        recipe = create_model("Recipe", __base__=Recipe, samples=(samples, samples()))
        for module in (load, defaults_module):
            monkeypatch.setattr(module, "Recipe", recipe)

    return install


def test_a_new_key_and_a_changed_default_leave_a_lock_standing(next_release, monkeypatch):
    trainable(PRICES).lock()
    next_release(every=(int, 3), plain=(int, 1), bold=(bool, True))
    monkeypatch.setitem(format.BEFORE_THE_KEY, "samples.bold", False)
    runner = trainable(PRICES).runner
    assert runner.lock() == "unchanged"
    assert (runner.recipe.samples.every, runner.recipe.samples.plain, runner.recipe.samples.bold) == (5, 1, False)
    assert trainable(PRICES, samples={"every": 5, "bold": False}).runner.lock() == "unchanged"
    assert "samples.bold: was added" in refusal(trainable(PRICES, samples={"bold": True}).lock)
    assert "samples.every: is locked as 5, and is now 3" in refusal(trainable(PRICES, samples={"every": 3}).lock)

    amended = trainable(PRICES, seeds=[4])
    assert len(amended.amend("another seed")) == 1
    assert (amended.runner.recipe.samples.every, amended.runner.recipe.samples.bold) == (5, False)


def test_removing_a_written_key_is_a_change():
    trainable(PRICES, samples={"every": 4}).lock()
    assert "samples.every: is locked as 4, and is now 5" in refusal(trainable(PRICES).lock)


def test_results_are_only_ever_added_and_the_ledger_lists_each_set():
    made = trainable(PRICES)
    first, before = made.runner.make("report").page, published()
    shutil.rmtree(".event_panel/store")
    made.path.write_text("# a note\n" + made.path.read_text())
    assert made.runner.make("report").page == first
    assert trainable(walks(2, 810)).runner.make("report").page == first  # later data, and no new fold
    assert (published(), Path(".event_panel/store/v2/outcome").exists()) == (before, False)

    reports = [first]
    for seeds in ([1], [0]):  # and back again
        made = trainable(walks(2, 810), seeds=seeds)
        made.amend("another seed")
        reports.append(made.runner.make("report").page)
    assert before.items() < published().items()
    assert re.findall(r"(\S+report.html)", cli("ledger", made.path)) == list(map(str, reports))
    assert (len(set(reports)), count_looks(made.ledger())) == (3, 3)


def test_a_calendar_that_comes_to_cover_another_window_gives_new_results():
    def with_calendar(through):
        macro = {"path": "m.csv", "timezone": "UTC", "covers_through": through}
        return study(walks(2), {"m.csv": "announced_at,event,source\n2011-05-05,a,s\n"}, **TRAINABLE | {"macro": macro})

    folders = [with_calendar(day).runner.make("results").path for day in ("2013-02-28", "2013-06-30", "2013-12-31")]
    assert folders[0] == folders[1] != folders[2]


def test_a_window_that_ends_after_the_calendar_is_uncovered_even_if_its_last_sample_is_not():
    macro = {"path": "m.csv", "timezone": "UTC", "covers_through": "2013-12-30"}
    settings = TRAINABLE | {"macro": macro, "arms": ["transformer_macro"], "samples": {"every": 7}}
    made = study(walks(2), {"m.csv": "announced_at,event,source\n2011-05-05,a,s\n"}, **settings)
    made.runner.make("results")
    assert made.predictions["date"].max() <= pd.Timestamp("2013-12-30")
    assert made.fold_gains.query("claim == 'macro'")["role"].tolist() == ["verdict", "uncovered"]


def test_verdicts_after_a_data_amendment_are_another_look():
    trainable(PRICES).runner.make("results")
    made = trainable(edited(PRICES, "A1", "2012-03-01", 1.2))
    made.amend("a bad tick")
    made.runner.make("results")
    assert (count_looks(made.ledger()), sum(map(makes_exploratory, made.ledger()))) == (2, 1)
    assert "ledger records 2 looks in all" in made.runner.make("report").page.read_text()


def test_an_amendment_of_data_that_no_scored_fold_uses_leaves_it_confirmatory():
    prices = walks(2, 900)
    trainable(prices).runner.make("results")
    made = trainable(edited(prices, "A1", "2013-04-01", 1.2))
    made.amend("a bad tick")
    made.runner.make("results")
    assert (count_looks(made.ledger()), sum(map(makes_exploratory, made.ledger()))) == (1, 0)
    assert "in data that no scored fold uses: a bad tick" in cli("ledger", made.path)


def test_a_new_method_leaves_results_standing_and_takes_one_amendment_to_go_on(monkeypatch):
    before = trainable(PRICES).runner.make("results").table("verdicts")
    monkeypatch.setattr(diff, "METHOD", METHOD + 1)
    assert trainable(PRICES).runner.make("results").table("verdicts").equals(before)
    assert f"the method was version {METHOD}" in trainable(PRICES).verify()
    assert "install the release" in refusal(lambda: trainable(PRICES).verify(refit=True))
    made = trainable(walks(2, 810))
    assert "at no cost to its standing: event-panel lock" in refusal(made.lock)
    made.amend("A new release")
    made.runner.make("results")
    assert (count_looks(made.ledger()), sum(map(makes_exploratory, made.ledger()))) == (1, 0)
    assert json.loads(Path("study.lock").read_text())["method"] == METHOD + 1


def test_a_mended_reader_is_an_upgrade_only_while_the_files_are_unchanged(monkeypatch):
    made = trainable(PRICES)
    before, read_prices = made.runner.make("results").table("verdicts"), sources.read_prices

    def mended(spec, files, universe, folder, keep, workers):
        day = pd.Timestamp("2011-06-01").to_datetime64()
        return read_prices(spec, files, universe, folder, lambda bars: keep(bars.take(bars.date != day)), workers)

    monkeypatch.setattr(sources, "read_prices", mended)
    for module in (input_files, diff):
        monkeypatch.setattr(module, "dataset_code", lambda: "the next release")
    assert Study(made.path).runner.make("results").table("verdicts").equals(before)
    assert "this release reads them otherwise" in refusal(Study(made.path).verify)
    assert "the study is locked. Undo this" in refusal(trainable(edited(PRICES, "A1", "2011-03-01", 1.2)).lock)
    made = trainable(PRICES)
    made.amend("A new release")
    assert (made.ledger()[-1]["upgrade"], makes_exploratory(made.ledger()[-1])) == (True, False)


def test_the_answer_to_a_new_refusal_is_an_upgrade_and_no_other_edit_is(monkeypatch):
    def with_news(prices=None, columns=None, **more):
        streams = {"news": {"path": "news.csv"} | ({"columns": columns} if columns else {})}
        events = {"news": {"release": "news"}}
        return study(
            prices or {"path": "prices.csv"}, files, **TRAINABLE | more | {"streams": streams, "events": events}
        )

    news = "cik,known_at\n77,2010-06-01T15:00Z\n88,2011-06-01T15:00Z\n"
    files = {"prices.csv": PRICES, "news.csv": news, "links.csv": "id,asset\n77,A0\n88,A1\n"}
    with monkeypatch.context() as earlier:
        earlier.setattr(streams_module, "refuse_if_names_things", lambda table, names: None)
        before = with_news().runner.make("results").table("verdicts")
    for module in (input_files, diff):
        monkeypatch.setattr(module, "dataset_code", lambda: "the next release")
    assert "names things" in refusal(with_news().build)
    assert with_news().table("verdicts")["verdict"].tolist() == before["verdict"].to_pylist()
    links = {"identifiers": {"path": "links.csv"}}
    assert "Undo this" in refusal(with_news({"path": "prices.csv", "where": {"asset": "A0"}}, **links).lock)
    made = with_news(columns={"asset": "cik"}, **links)
    made.amend("A new release")
    assert (made.ledger()[-1]["upgrade"], makes_exploratory(made.ledger()[-1])) == (True, False)
    assert made.sequences.query("event == 'news'")["known_at"].dt.year.tolist() == [2010, 2011]


def test_locked_prices_survive_deleting_the_cache():
    first = trainable(PRICES)
    first.lock()
    before = first.prices
    shutil.rmtree(".event_panel/store")
    made = trainable(PRICES.assign(close=(PRICES["close"] / 3).round(2)))
    made.lock()
    shutil.rmtree(".event_panel/store")
    pd.testing.assert_frame_equal(Study(made.path).prices, before)


def test_a_damaged_copy_of_the_locked_prices_is_written_again():
    trainable(PRICES).lock()
    file = next(Path(".event_panel/studies").rglob("bars/*.arrow"))
    whole = file.read_bytes()
    file.write_bytes(whole[:500])
    trainable(PRICES).lock()
    assert file.read_bytes() == whole


def test_from_frames_leaves_a_locked_studys_files_alone_unless_it_is_told_to_amend():
    def from_frames(prices, **changes):
        return Study.from_frames(prices, name="mine", **TRAINABLE | changes)

    def files():
        return {
            file: file.read_bytes() for file in Path().rglob("*") if file.is_file() and file.parts[0] != ".event_panel"
        }

    from_frames(PRICES).lock()
    before = files()
    assert "seeds: is locked as [0]" in refusal(lambda: from_frames(PRICES, seeds=[1]))
    assert "close on 2011-06-01 was" in refusal(lambda: from_frames(edited(PRICES, "A1", "2011-06-01", 1.2)))
    assert from_frames(PRICES).runner.lock() == "unchanged"
    assert files() == before
    assert from_frames(walks(2, 810)).runner.lock() == "extension"
    assert from_frames(walks(2, 810), seeds=[1], amend="a slip").ledger()[-1]["reason"] == "a slip"
