import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from event_panel import Study, register_function
from event_panel.core.method import METHOD
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.inference.effects.tables import EFFECT_TABLES, effect_tables
from event_panel.lock import diff
from event_panel.lock.ledger import count_looks, makes_exploratory
from event_panel.pipeline import evaluation
from event_panel_tests.effects.worlds import after, marks, told, world
from event_panel_tests.support import TRAINABLE, cli, refusal, trainable, walks

PRICES = walks(3)


def through(day):
    return PRICES[PRICES["date"] <= day]


def kinds(made):
    return [entry["kind"] for entry in made.ledger()]


def published():
    return {file: file.stat().st_mtime_ns for file in Path(".event_panel/results").rglob("*.parquet")}


def test_effects_lock_a_study_without_folds_and_folds_added_afterwards_make_it_exploratory():
    claims = {"mine": {"arm": "logistic", "without": ["drop"]}}
    assert "folds: is needed to train" in cli("run", trainable(PRICES, folds=None, claims=claims).path, status=1)
    assert "label: is needed to train" in cli("run", trainable(PRICES, label=None).path, status=1)
    made = trainable(PRICES, folds=None)
    assert "Give folds: {first_test: DATE}" in cli("effects", made.path, "--validation-only", status=1)
    assert "Make them with `event-panel effects`" in cli("query", made.path, "FROM effects", status=1)
    assert made.ledger() == []
    printed, files = cli("effects", made.path), published()
    assert (cli("effects", made.path), published(), kinds(made)) == (printed, files, ["lock", "effects"])
    assert printed.split("Tables: ")[1].strip() in cli("ledger", made.path)
    assert "the effects" in made.verify()
    assert "effects.horizons: is locked as" in refusal(trainable(PRICES, folds=None, effects={"horizons": [2]}).effects)
    made = trainable(PRICES)
    made.amend("to train")
    assert makes_exploratory(made.ledger()[-1])
    assert ("exploratory" in printed, made.effects()["exploratory"].all()) == (False, True)
    assert (count_looks(made.ledger()), files.items() < published().items()) == (2, True)


def test_a_finding_after_an_amendment_is_marked_wherever_it_is_shown():
    def made(**effects):
        return world(0.004 * after(marks(0), 1, 5), news=marks(0), label=None, effects={"horizons": [5], **effects})

    assert "exploratory" not in told(made())
    amended = made(by=[])
    amended.amend("Fewer cuts")
    printed = cli("run", amended.path)
    page = Path(printed.split("Report: ")[1].strip())
    assert "q < 0.001 (exploratory)" in printed
    assert "<h1>Found (exploratory): a reaction for 1 event type, a drift for 1 event type." in page.read_text()
    assert r"{*} (exploratory) \\" in (page.parent / "tables" / "drifts.tex").read_text()
    assert amended.window_effects["exploratory"].all()


def test_a_finding_that_only_a_new_method_gives_is_exploratory(monkeypatch):
    made = world(0.004 * after(marks(0), 1, 5) + 0.02 * marks(0), news=marks(0), effects={"horizons": [5], "by": []})
    with monkeypatch.context() as patch:  # an earlier method, which measured no windows
        for module in (diff, evaluation):
            patch.setattr(module, "METHOD", METHOD - 1)
        patch.setattr(evaluation, "effect_tables", lambda *given: {"effects": effect_tables(*given)["effects"]})
        made.effects()
    stored = published()
    assert "an earlier release measured its effects" in refusal(lambda: made.event_returns)
    assert "were not measured again" in made.verify()
    assert ("An earlier release measured these" in told(made), "bounce" in told(made)) == (True, False)
    made.amend("A new release")
    assert made.effects()[["exploratory"]].assign(found=made.effects()["q_value"] < 0.05).to_numpy().tolist() == [
        [False, True]
    ]
    assert made.window_effects["exploratory"].all()
    assert stored.items() < published().items()


def test_exploring_locks_nothing_and_reads_no_return_from_first_test_on():
    first = trainable(PRICES).effects(validation_only=True)
    later = PRICES.assign(close=np.where(PRICES["date"] >= "2012-01-01", walks(3, seed=9)["close"], PRICES["close"]))
    made = trainable(later)
    assert "Returns through 2011-12-30" in cli("effects", made.path, "--validation-only")
    pd.testing.assert_frame_equal(made.table("effects"), first)
    axes = made.plot_effects("trend").axes[0]
    assert [text.get_text().split()[0] for text in axes.get_legend().get_texts()] == ["trend.down", "trend.up"]
    assert axes.get_title("left") == "Returns through 2011-12-30"
    assert "Did you mean 'drop'?" in refusal(lambda: made.plot_effects("drops"))
    assert not list(Path().glob("study.l*"))
    assert "has no effects" in refusal(lambda: trainable(later, effects={"horizons": [2]}).table("effects"))


def test_only_a_new_fold_renews_the_effects_of_a_nightly_feed():
    sets = []
    for day in ("2013-03-01", "2013-06-03", "2013-09-03"):
        made = trainable(through(day), folds=TRAINABLE["folds"] | {"test": "6m"}, schedule={})
        sets.append((str(made.effects()["through"][0].date()), len(published()) // 5, count_looks(made.ledger())))
    assert sets == [("2013-01-29", 1, 1), ("2013-01-29", 1, 1), ("2013-08-02", 2, 2)]


def test_a_corrected_price_makes_it_exploratory_only_if_the_effects_had_read_it():
    def corrected(day):
        prices = through("2013-09-03")
        made = trainable(prices.assign(close=prices["close"] * np.where(prices["date"] == day, 1.1, 1)))
        made.amend("a correction")
        return makes_exploratory(made.ledger()[-1])

    trainable(through("2013-05-01")).effects()
    trainable(through("2013-09-03")).lock()
    assert [corrected("2013-06-03"), corrected("2013-03-01")] == [False, True]


def test_published_effects_are_read_without_the_plug_in_that_made_them(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "size", FUNCTIONS["abs"])  # so that it is removed afterwards
    register_function("size", np.abs, window=False)
    first = trainable(PRICES, events={"big": {"when": "size(ret(close)) > 0.02"}}).effects()
    del FUNCTIONS["size"]
    made = Study("study.yaml")
    pd.testing.assert_frame_equal(made.effects(), first)
    assert made.query("SHOW TABLES")["name"].tolist() == sorted(set(EFFECT_TABLES) - {"event_returns"})
    assert made.query("SELECT count(*) FROM effects").iloc[0, 0] == len(first)


def test_lost_effects_are_made_again_without_another_look():
    made = trainable(PRICES)
    first = made.effects()
    shutil.rmtree(".event_panel/results")
    pd.testing.assert_frame_equal(Study(made.path).effects(), first)
    assert kinds(made) == ["lock", "effects"]
