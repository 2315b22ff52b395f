"""The functions of the stages that read test data, and what the ledger is told before each."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from event_panel.arms.experiment import Experiment, forecasts_digest
from event_panel.arms.logbook import Logbook
from event_panel.arms.trials import Outcomes, Trial
from event_panel.core.digest import digest
from event_panel.core.method import METHOD
from event_panel.inference.effects.settings import require_effect_settings
from event_panel.inference.effects.tables import effect_tables
from event_panel.inference.looks import LookPlan
from event_panel.lock.diff import LockDiff
from event_panel.lock.ledger import Entry, makes_exploratory
from event_panel.lock.published import write_tables
from event_panel.pipeline.stage import Given, Publication


class Fits(NamedTuple):
    outcomes: Outcomes
    run_ids: dict[Trial, str]  # in MLflow


def logbook(locked: LockDiff) -> Logbook:
    return Logbook(Experiment(locked.recipe, locked.dataset), locked.in_force)


def effects_look(given: Given) -> list[Entry]:
    require_effect_settings(given.recipe, given.lock.dataset)
    through = str(_last_effect_day(given))
    read = {"through": through, "method": METHOD, **given.lock.effects_read(through)}
    return [{"kind": "effects", **_asked(given.lock), **read}]


def measure_effects(given: Given) -> Publication:
    through, exploratory = _last_effect_day(given), any(map(makes_exploratory, given.records.entries))
    tables = effect_tables(given.recipe, given.lock.dataset, through, exploratory, _by_an_earlier_method(given))
    return Publication(partial(write_tables, tables), {"through": str(through), "method": METHOD})


def _by_an_earlier_method(given: Given) -> list[dict[str, Any]] | None:
    """The last rows of effects that an earlier method gave. None if none measured any, and empty if they are lost."""
    if all(entry.get("method") == METHOD for entry in given.records.entries if entry["kind"] == "effects"):
        return None
    folders = [each for each in given.published if each.kind == "effects" and each.about.get("method") != METHOD]
    last = folders[-1].tables() if folders and folders[-1].is_whole() else {}
    return [row for name in ("effects", "window_effects") if name in last for row in last[name].to_pylist()]


def scoring_look(given: Given) -> list[Entry]:
    """Even one fit is a look, as MLflow shows its validation loss, which is over an earlier fold's test window."""
    logbook(given.lock).require_ready()  # so that what stops every fit costs no look
    settings, windows = digest(given.lock.settings), given.windows
    return [
        {"kind": "scoring", "fold": each, "settings": settings, "data": given.folds[each].digest} for each in windows
    ]


def fit_arms(given: Given) -> dict[str, Fits]:
    book = logbook(given.lock)
    outcomes = book.train(given.members, given.windows)
    by_window = {window: {each: outcomes[each] for each in outcomes if each.fold == window} for window in given.windows}
    return {window: Fits(own, book.run_ids(own)) for window, own in by_window.items()}


def give_verdicts(given: Given) -> Publication:
    from event_panel.inference.verdicts import Standing
    from event_panel.pipeline.scoring import result_tables

    outcomes = {trial: each for fits in given.arms.values() for trial, each in fits.outcomes.items()}
    run_ids = {trial: each for fits in given.arms.values() for trial, each in fits.run_ids.items()}
    plan, entries = LookPlan(**given.lock.in_force.looks), given.records.entries
    exploratory = any(map(makes_exploratory, entries))
    earlier = [each for each in entries if each["kind"] == "verdicts" and each.get("method") != METHOD]
    standing = Standing(False, earlier[-1]["verdicts"], earlier[-1]["folds"]) if earlier else Standing()
    standing = Standing(True) if exploratory else standing
    tables = result_tables(Experiment(given.recipe, given.lock.dataset), outcomes, run_ids, plan, standing)
    entry = {
        "kind": "verdicts",
        **_asked(given.lock),
        "method": METHOD,
        "exploratory": exploratory,
        "changed_by_upgrade": [row["claim"] for row in tables["verdicts"].to_pylist() if row["earlier_verdict"]],
        "forecasts": forecasts_digest(outcomes),
        "verdicts": {row["claim"]: row["verdict"] for row in tables["verdicts"].to_pylist()},
    }
    return Publication(partial(write_tables, tables), {"covered_folds": given.lock.dataset.covered_folds}, (entry,))


def write_report(given: Given) -> Publication:
    from event_panel.report.page import write_folder
    from event_panel.report.tables import Contents

    experiment = Experiment(given.recipe, given.lock.dataset)
    contents = Contents(experiment, given.results, given.effects, given.risk_audit, given.records.entries)
    return Publication(partial(write_folder, contents), {})


def _last_effect_day(given: Given) -> np.datetime64:
    """With a schedule more data will come, so the effects wait for it to settle, as the folds do."""
    dataset = given.lock.dataset
    return np.datetime64(dataset.frozen if given.recipe.schedule else dataset.inputs.last_day)


def _asked(locked: LockDiff) -> Entry:
    return {"settings": digest(locked.in_force.settings), "folds": [fold.name for fold in locked.dataset.folds]}
