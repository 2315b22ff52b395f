import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Study
from event_panel_tests.support import RULES, TRAINABLE, cli, closes, edited, refusal, study, trainable, walks, write

PRICES = walks(3)
EARLY = PRICES[PRICES["date"] <= "2013-06-28"]


def kinds(made):
    return [entry["kind"] for entry in made.ledger()]


def test_the_lock_is_readable_holds_the_defaults_and_no_prices():
    made = trainable(PRICES)
    text = made.lock().read_text()
    lock = json.loads(text)
    assert (lock["version"], lock["settings"]["training"]["context"], lock["settings"]["primary_claim"]) == (
        2,
        16,
        "events",
    )
    assert lock["data"]["assets"]["A1"]["sequence_hash"] == made.hashes["sequence_hash"][1]
    assert not any(f"{price}," in text or f"{price}\n" in text for price in PRICES["close"][:200])
    assert made.lock().read_text() == text


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"label": TRAINABLE["label"] | {"horizon": 6}}, "label.horizon: is locked as 5, and is now 6"),
        ({"events": RULES | {"drop": {"when": "ret(close) < -0.03"}}}, "events.drop.when"),
        ({"events": {"drop": RULES["drop"]}}, "events.trend: was removed"),
        ({"macro": None}, "macro: is locked as"),
        ({"samples": {"every": 4}}, "samples.every"),
        ({"folds": TRAINABLE["folds"] | {"first_test": "2012-02-01"}}, "folds.first_test"),
        ({"arms": ["majority", "logistic", "gru"]}, "arms.gru: was added"),
        ({"grid": {"d": [16], "layers": [1]}}, "grid.d"),
        ({"training": TRAINABLE["training"] | {"learning_rate": 0.1}}, "training.learning_rate"),
        ({"seeds": [1]}, "seeds"),
        ({"inference": {"alpha": 0.1}}, "inference.alpha"),
        ({"universe": "asset,start,end\nA0,,\n"}, "universe: is locked as false"),
        ({"prices": PRICES[PRICES["asset"] != "A1"]}, "A1: was locked, and has no prices now"),
        ({"prices": walks(4)}, "A3: was added after the lock"),
        ({"prices": EARLY}, "the prices end on 2013-06-28"),
        ({"prices": edited(PRICES, "A2", "2011-06-01", 1.001)}, "A2: labels differ in 2011"),
    ],
)
def test_a_change_to_a_setting_or_the_past_is_refused_and_named(change, named):
    before = trainable(PRICES).lock().read_text()
    changed = trainable(**{"prices": PRICES} | change)
    assert named in refusal(lambda: changed.runner.make("results"))
    assert named in cli("lock", "study.yaml", status=1)
    assert Path("study.lock").read_text() == before
    assert not Path(".event_panel/store/v2/outcome").exists()


def test_comments_order_spacing_and_moved_files_do_not_disturb_it():
    trainable(PRICES).lock()
    rules = {"trend": RULES["trend"], "drop": RULES["drop"] | {"when": "(ret( close,1 )<-2e-2)"}}
    settings = dict(
        reversed((TRAINABLE | {"events": rules, "arms": ["logistic", "majority"], "samples": {"every": 5}}).items())
    )
    made = study({"path": "moved/p.parquet"}, {"moved/p.parquet": PRICES[::-1].to_parquet()}, **settings)
    made.path.write_text("# a note\n" + made.path.read_text())
    assert made.runner.lock() == "unchanged"


def test_later_days_assets_and_macro_rows_are_frozen_in_turn():
    def make(prices, rows, through):
        macro = {"path": "m.csv", "timezone": "UTC", "covers_through": through}
        return study(
            prices, {"m.csv": f"announced_at,event,source\n2011-05-05,a,s\n{rows}"}, **TRAINABLE | {"macro": macro}
        )

    make(EARLY[:-1], "", "2013-06-30").lock()  # one file lags by a day
    later = pd.concat([PRICES, closes("2013-09-03", NEW=[5, 6, 7])])
    made = make(later, "2013-08-01,b,s\n", "2014-12-31")
    made.lock()
    assert kinds(made) == ["lock", "extension"]
    message = refusal(make(later, "2013-08-02,b,s\n", "2014-12-31").lock)
    assert "macro: the calendar differs in 2013 (first on 2013-08-01 23:59 UTC: b is gone)" in message


def test_a_vendors_rescaling_leaves_the_locked_past_standing():
    def from_vendor(prices, factor):
        return trainable(prices.assign(close=(prices["close"] * factor).round(2)))

    first = trainable(EARLY)
    first.lock()
    before = first.sequences
    for prices, factor in ((PRICES[PRICES["date"] < "2013-10"], 0.9871), (PRICES, 0.3207)):
        made = from_vendor(prices, factor)
        assert "A0" in cli("query", "study.yaml", "SELECT asset FROM hashes")
        made.lock()
    assert kinds(made) == ["lock", "rescaling", "extension", "rescaling", "extension"]
    pd.testing.assert_frame_equal(made.sequences.query("known_at < '2013-06-29T00:00Z'").reset_index(drop=True), before)
    np.testing.assert_allclose(made.prices["close"], PRICES["close"], rtol=2e-3)
    assert made.runner.lock() == "unchanged"
    assert "rescaled by the vendor" in made.verify()
    shutil.copytree(".", "moved", ignore=shutil.ignore_patterns(".event_panel"))
    assert Study("moved/study.yaml").runner.lock() == "unchanged"
    assert "A1: " in refusal(from_vendor(edited(PRICES, "A1", "2011-06-01", 1.01), 0.5).lock)


def test_an_amendment_records_the_change_and_whether_results_had_been_seen():
    trainable(PRICES).lock()
    assert "nothing to amend" in cli("lock", "study.yaml", "--amend", "--reason", "x", status=1)
    made = trainable(PRICES, seeds=[1])
    assert "needs a reason" in cli("lock", "study.yaml", "--amend", status=1)
    assert "before test results were seen: a slip" in cli("lock", "study.yaml", "--amend", "--reason", "a slip")
    made.runner.make("arms", ["2012-01-01"], ["majority"])
    assert len(trainable(PRICES, seeds=[2]).amend("hope")) == 1
    first, second = (entry for entry in made.ledger() if entry["kind"] == "amendment")
    assert (first["test_seen"], second["test_seen"], second["changes"]) == (
        False,
        True,
        ["seeds: is locked as [1], and is now [2]"],
    )
    assert "Fitting and scoring began for the test window 2012-01-01" in cli("ledger", "study.yaml")


@pytest.mark.parametrize("lost", ["lock", "ledger", "store", "lock ledger", "lock store", "ledger store"])
def test_deleting_the_lock_the_ledger_or_the_store_resets_nothing(lost):
    first = trainable(PRICES)
    first.lock()
    history = first.ledger()
    for name in lost.split():
        shutil.rmtree(".event_panel") if name == "store" else Path(f"study.{name}").unlink()
    assert "the study is locked" in refusal(trainable(PRICES, seeds=[7]).lock)
    made = trainable(PRICES)
    assert made.lock().exists()
    assert made.ledger()[:1] == history
    assert kinds(made)[1:] == ["recovery"] * (lost != "store")


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("study.lock", lambda text: text.replace('"horizon": 5', '"horizon": 6'), "was edited by hand"),
        ("study.lock", lambda text: text[:-50], "is not a whole lock file"),
        ("study.ledger", lambda text: text.replace("2013-06-28", "2013-06-27"), "entry 1 of the ledger was edited"),
        ("study.ledger", lambda text: text.partition("\n")[2], "one before it was removed"),
    ],
)
def test_tampering_is_refused_until_an_amendment_records_it(name, edit, message):
    trainable(EARLY).lock()
    made = trainable(PRICES)
    made.lock()
    Path(name).write_text(edit(Path(name).read_text()))
    assert message in refusal(made.lock)
    assert message in refusal(made.verify)
    made.amend("a bad merge")
    assert (kinds(made)[:2], made.runner.lock()) == (["lock", "extension"], "unchanged")
    assert len(list(Path().glob("*.damaged-*"))) == 1


def test_a_lock_of_a_later_release_is_refused_as_such():
    lock = trainable(PRICES).lock()
    lock.write_text(lock.read_text().replace('"version": 2', '"version": 3', 1))
    assert "Upgrade event-panel" in refusal(Study("study.yaml").lock)


def test_exploring_locks_nothing_and_sees_no_label_that_ends_in_a_test_window():
    trials = trainable(PRICES).run(validation_only=True)
    later = PRICES.assign(close=np.where(PRICES["date"] >= "2012-01-01", walks(3, seed=9)["close"], PRICES["close"]))
    assert "Nothing was locked or tested" in cli("run", trainable(later).path, "--validation-only")
    again = Study("study.yaml").run(validation_only=True)
    assert trials["validation_loss"].tolist() == again["validation_loss"].tolist()
    assert not list(Path().glob("study.l*"))
    assert "has no scores" in refusal(lambda: Study("study.yaml").scores)


def test_verify_ignores_the_store_and_names_asset_year_and_first_event():
    made = trainable(PRICES)
    assert "is missing" in refusal(made.verify)
    made.lock()
    assert "agrees with its lock" in cli("verify", "study.yaml")
    trainable(edited(PRICES, "A1", "2011-06-02", 0.9))
    lines = cli("verify", "study.yaml", status=1).splitlines()
    assert len(lines) == 2
    assert lines[0].startswith("A1: events differ in 2011 (first on 2011-06-02 20:00 UTC: drop ")


def test_the_recipe_and_lock_are_enough_on_another_machine():
    author = trainable(PRICES)
    author.runner.make("results")
    assert "The largest difference in a probability is 0." in author.verify(refit=True)
    referee = Study(write(Path("referee"), prices=PRICES, **TRAINABLE), home="referee/home")
    shutil.copy("study.lock", "referee")
    assert "agrees with its lock" in referee.verify()
    shutil.copy("study.ledger", "referee")
    assert "bit for bit" in referee.verify(refit=True)
    write(Path("referee"), prices=edited(PRICES, "A0", "2012-03-01", 0.9), **TRAINABLE)
    assert "A0: events differ in 2012; labels differ in 2012" in refusal(referee.verify)
