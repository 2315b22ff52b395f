"""The staged search beside the exhaustive one: the Transformer on one fold, at the protocol's 27 points and 3 seeds."""

import json
from dataclasses import replace

from benchmarks.measure import table
from event_panel import Study
from event_panel.arms.registry import get_arm
from event_panel.arms.scheduling import FitQueue, Search
from event_panel.arms.search import selected, selected_test
from event_panel.arms.trials import Trial
from event_panel.core.digest import digest
from event_panel.core.home import EXAMPLE
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.recipe import Grid, Training
from event_panel_tests.arms.worlds import log_loss, world

GRID = Grid(d=(64, 128, 256), layers=(2, 4, 6), lambda_g=(1e-4, 1e-3, 1e-2))
SEEDS = (0, 1, 2)


def search(scratch):
    dataset = Study(EXAMPLE, home=scratch / "home", progress=False).runner.dataset
    folds = {
        "The example's first fold": dataset.fold_data(dataset.folds[0]),
        "An order effect that only a network finds": world("order", seed=41000, assets=30, strength=0.3),
    }
    header = ["", "Search", "Fits", "CPU seconds", "Share", "Selected", "Test loss", "Gain over the control"]
    table("Staged and exhaustive", header, (row for each in folds.items() for row in _compare(*each, Store(scratch))))


def _compare(title, data, store):
    """A staged search makes some of the exhaustive one's fits, so it finds them in the store, with their times."""
    control = _search("control", data, [None], None)
    exhaustive = _search("transformer", data, SEEDS, control)
    staged = replace(exhaustive, is_staged=True, found={}, queued=set())
    for each in (exhaustive, staged):
        FitQueue([control, each], store, Training()).run(Workers(), "training")
    floor = log_loss(selected_test(control.outcomes)[0], data.test)
    for name, each in (("exhaustive", exhaustive), ("staged", staged)):
        seconds, whole = (sum(outcome.seconds for outcome in one.found.values()) for one in (each, exhaustive))
        loss = log_loss(selected_test(each.outcomes).mean(axis=0), data.test)
        cost = [str(len(each.found)), f"{seconds:.0f}", f"{seconds / whole:.3f}"]
        yield [title, name, *cost, selected(each.outcomes)[0].params, f"{loss:.4f}", f"{floor - loss:+.4f}"]


def _search(name, data, seeds, base):
    arm = get_arm(name)
    view, points = arm.view(data), [json.dumps(each, sort_keys=True) for each in arm.trials(GRID, Training())]
    trials = [
        Trial("first", name, each, seed, digest(view.digest, name, each, seed)) for each in points for seed in seeds
    ]
    return Search(arm, dict.fromkeys(trials, 1.0), False, lambda: view, base)
