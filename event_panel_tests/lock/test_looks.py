"""The ledger never says that test results were unseen when they could have been seen."""

import shutil
from pathlib import Path

import pytest

from event_panel import Study
from event_panel.core.tracking import Tracker
from event_panel_tests.support import TRAINABLE, cli, edited, refusal, trainable, walks, write

PRICES = walks(2)
QUICK = {"arms": ["majority"]}
LATE = TRAINABLE["folds"] | {"first_test": "2013-01-01"}


def amended(made):
    made.amend("second thoughts")
    return made.ledger()[-1]


def test_a_run_that_is_stopped_after_a_fit_reached_mlflow_is_a_look(monkeypatch):
    def log_and_stop(self, runs):
        log(self, runs)
        if any(run.tags.get("fold") == "2013-01-01" for run in runs.values()):
            raise KeyboardInterrupt

    log = Tracker.log
    monkeypatch.setattr(Tracker, "log", log_and_stop)
    cli("run", trainable(PRICES, **QUICK, effects={"in_run": False}).path, status=130)
    assert amended(trainable(PRICES, **QUICK, effects={"in_run": False}, seeds=[1]))["test_seen"] is True


@pytest.mark.parametrize("command", ["effects", "run"])
def test_a_locked_study_cannot_be_explored_past_its_locked_first_test(command):
    trainable(PRICES, **QUICK).lock()
    moved = trainable(PRICES, **QUICK, folds={"first_test": "2030-01-01", "validation": "17y"})
    assert "folds.first_test: is locked as 2012-01-01" in cli(command, moved.path, "--validation-only", status=1)
    assert "is locked as 2012-01-01" in refusal(lambda: moved.plot_effects("drop"))
    assert "Nothing was locked" in cli(command, trainable(PRICES, **QUICK, seeds=[3]).path, "--validation-only")
    assert amended(trainable(PRICES, **QUICK, seeds=[3]))["test_seen"] is False


def test_a_study_that_was_locked_without_folds_has_nothing_to_explore():
    trainable(PRICES, folds=None).lock()
    assert "is locked without folds" in refusal(lambda: trainable(PRICES).effects(validation_only=True))


def test_moving_first_test_back_into_explored_years_is_an_amendment_after_a_look():
    trainable(PRICES, **QUICK).lock()
    assert amended(trainable(PRICES, **QUICK, folds=LATE))["test_seen"] is False
    trainable(PRICES, **QUICK, folds=LATE).effects(validation_only=True)
    shutil.rmtree(".event_panel")
    assert amended(trainable(PRICES, **QUICK))["test_seen"] is True


def test_years_that_were_explored_before_the_lock_give_exploratory_verdicts():
    trainable(PRICES, **QUICK, folds=LATE).effects(validation_only=True)
    made = trainable(PRICES, **QUICK)
    assert "read returns through 2012-12-31" in str(made.check())
    assert made.run()["exploratory"].all()
    assert "read returns through 2012-12-31" in cli("ledger", made.path)


@pytest.mark.parametrize("look", ["run", "effects"])
@pytest.mark.parametrize("loss", ["moved", "studies deleted", "every copy deleted"])
def test_an_older_ledger_does_not_hide_a_look_whose_results_are_in_the_home(look, loss):
    settings = TRAINABLE | QUICK | {"prices": PRICES, "effects": {"in_run": False}}
    made = Study(write(Path("here"), **settings), progress=False)
    made.lock()
    older = Path("here/study.ledger").read_bytes()
    getattr(made, look)()
    Path("here/study.ledger").write_bytes(older)
    folder = Path("here").rename("there") if loss == "moved" else Path("here")
    if loss != "moved":
        shutil.rmtree(".event_panel/studies")
    changed = Study(write(folder, **settings | {"seeds": [1]}), progress=False)
    if loss == "every copy deleted":
        for name in ("study.ledger", "study.lock"):
            (folder / name).unlink()
    else:
        assert amended(changed)["test_seen"] is True
    assert changed.run()["exploratory"].all()


def test_the_same_study_run_again_after_its_records_were_lost_is_not_exploratory():
    trainable(PRICES, **QUICK).run()
    shutil.rmtree(".event_panel/studies")
    for name in ("study.ledger", "study.lock"):
        Path(name).unlink()
    assert not trainable(PRICES, **QUICK).run()["exploratory"].any()


@pytest.mark.parametrize("move", [Path.rename, shutil.copy])
def test_a_recipe_under_another_file_name_continues_the_ledger_of_its_study(move):
    made = trainable(PRICES, **QUICK)
    made.effects()
    move(trainable(PRICES, **QUICK, seeds=[1]).path, Path("renamed.yaml"))
    assert "seeds: is locked as [0]" in refusal(Study("renamed.yaml").lock)
    assert amended(Study("renamed.yaml"))["test_seen"] is True
    assert Path("renamed.lock").exists()


def test_amending_a_price_that_the_effects_read_before_it_settled_is_a_change_after_a_look():
    def through(day, prices=PRICES):
        return trainable(prices[prices["date"] <= day], **QUICK)

    through("2013-05-01").effects()
    revised = edited(PRICES, "A0", "2013-04-29", 1.02)
    through("2013-09-03", revised).lock()
    later = edited(revised, "A1", "2013-06-03", 1.1)
    assert amended(through("2013-09-03", later))["bears_on_results"] is False
    assert amended(through("2013-09-03", edited(later, "A1", "2013-04-22", 1.1)))["bears_on_results"] is True


def test_a_line_break_in_a_reason_adds_no_line_to_the_printed_ledger():
    trainable(PRICES).lock()
    made = trainable(PRICES, seeds=[1])
    made.amend("a slip\n2020-01-01T00:00:00+00:00  0123456789ab  Locked\r\x1b[2K\u2028more")
    printed = cli("ledger", made.path)
    assert (len(printed.splitlines()), "\x1b" in printed) == (2, False)
