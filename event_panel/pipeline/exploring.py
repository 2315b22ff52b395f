"""`--validation-only`: effects and fits on the returns before `first_test`. Nothing is locked or published."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from event_panel.arms.experiment import Experiment
from event_panel.arms.logbook import Logbook
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.files import remove
from event_panel.core.method import METHOD
from event_panel.inference.effects.tables import effect_tables
from event_panel.lock.published import Folder, write_tables
from event_panel.pipeline.runner import Runner


def explored(runner: Runner, stage: str) -> Folder:
    """Return the folder for the explored tables of `effects` or `results`. Being no record, it is in the store."""
    return Folder(runner.store.root / "explored" / digest(stage, runner.dataset.key, runner.diff.settings))


def explore_effects(runner: Runner) -> Folder:
    return _explore(runner, "effects", partial(effect_tables, runner.recipe, runner.dataset, exploratory=True))


def explore_fits(runner: Runner) -> Folder:
    """Fit the first fold alone, since a later fold's validation is an earlier fold's test."""
    from event_panel.pipeline.scoring import as_stored, trials_table

    def trials(last_day: np.datetime64) -> dict[str, pa.Table]:
        outcomes = logbook.train()
        return {"trials": as_stored(trials_table(logbook.experiment, outcomes, logbook.run_ids(outcomes)))}

    runner.recipe.require_label()
    dataset, spec = runner.dataset, runner.recipe.folds
    logbook = Logbook(Experiment(runner.recipe, dataset, [dataset.exploration(spec)] if spec else []), None)
    logbook.require_ready()
    remove(explored(runner, "results").path)  # its runs may be gone from MLflow
    return _explore(runner, "results", trials)


def _explore(runner: Runner, stage: str, tables: Callable[[np.datetime64], dict[str, pa.Table]]) -> Folder:
    with runner.exclusive():
        last_day, folder = _last_day(runner), explored(runner, stage)
        runner.require_checks()
        runner.records.note_exploration(str(last_day))
        if not folder.is_whole():
            folder.publish(partial(write_tables, tables(last_day)), {"through": str(last_day), "method": METHOD})
    return folder


def _last_day(runner: Runner) -> np.datetime64:
    """Return the last session before `first_test`. Refuses if the lock holds back returns from an earlier day."""
    folds, inputs, lock = runner.recipe.folds, runner.inputs, runner.records.read().last_lock
    with runner.recipe.located():
        if folds is None or np.datetime64(folds.first_test) <= inputs.first_day:
            message = "exploring needs a day from which the returns are held back. Give folds: {first_test: DATE}."
            raise Refusal(
                Fault(f"{message} The prices run from {inputs.first_day} to {inputs.last_day}", key=("folds",))
            )
        if lock and not lock.settings["folds"]:
            message = "the study is locked without folds, so no returns are held back. Amend the lock first"
            raise Refusal(Fault(message, key=("folds",)))
        if lock and (locked := lock.settings["folds"]["first_test"]) < str(folds.first_test):
            message = f"is locked as {locked}, and exploring may read no return from that day on. Move it back"
            raise Refusal(Fault(message, key=("folds", "first_test")))
    return min(inputs.calendar.date[inputs.calendar.index(folds.first_test) - 1], inputs.last_day)
