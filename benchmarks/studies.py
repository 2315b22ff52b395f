"""Whole studies through Dagster, beside the first release, and a new fold."""

import shutil
import sys

import yaml

from benchmarks.commands import WITHOUT_DAGSTER
from benchmarks.measure import EVENT_PANEL, ROOT, best, release, table, timed
from benchmarks.panel import write_panel
from event_panel import Study
from event_panel.arms.trials import Outcome


def _row(name, run):
    return [name, f"{run.seconds:.2f}", f"{run.largest_gb:.2f}", f"{run.total_gb:.2f}"]


def _runs(title, runs):
    table(title, ["", "Seconds", "GB, largest process", "GB in all"], (_row(*each) for each in runs.items()))


def example(scratch):
    runs = {name: timed(*EVENT_PANEL, "run", folder=scratch) for name in ("First run", "Second run")}
    runs["0.1.0"] = timed(*EVENT_PANEL, "run", folder=scratch, code=release(scratch), home="before")
    _runs("The example", runs)
    print(f"\n`--help` takes {best(lambda: timed(*EVENT_PANEL, '--help')).seconds:.2f} s.")


def large(scratch):
    """Five folds from an empty store. Then the same with four, and the fifth when its data arrives."""
    whole, rolling = write_panel(scratch / "whole", 500), write_panel(scratch / "rolling", 500)
    runs = {name: timed(*EVENT_PANEL, "run", whole, folder=whole.parent) for name in ("Five folds", "Again")}
    copy = write_panel(scratch / "before", 500)
    runs["0.1.0, with five arms"] = timed(*EVENT_PANEL, "run", copy, folder=copy.parent, code=release(scratch))
    recipe = rolling.read_text()
    rolling.write_text(yaml.safe_dump(yaml.safe_load(recipe) | {"prices": {"path": "prices", "end": "2022-06-30"}}))
    first, second = (Study(each, home=each.parent / ".event_panel") for each in (whole, rolling))
    _lend_fits(first.runner, second.runner)
    timed(*EVENT_PANEL, "run", rolling, folder=rolling.parent)
    rolling.write_text(recipe)
    runs["The fifth fold, after new data"] = timed(*EVENT_PANEL, "run", rolling, folder=rolling.parent)
    _runs("500 assets x 20 years, seven arms, one grid point and seed", runs)
    assert first.predictions.equals(second.predictions)
    print(f"\nFits took {first.trials['cpu_seconds'].sum():.0f} CPU seconds in all.", end=" ")
    fits = second.trials.query("fold == fold.max()").groupby("arm")["cpu_seconds"].sum().round()
    print(f"Those of the new fold took {fits.sum():.0f}: {fits.to_dict()}.")
    print(_overhead(whole))


def grid(scratch):
    """The protocol's grid, to its verdicts."""
    recipe = shutil.copy(ROOT / "data_recipes" / "full_grid.yaml", scratch)
    print(f"\n{timed(*EVENT_PANEL, 'check', recipe, folder=scratch).output}")
    run = timed(*EVENT_PANEL, "run", recipe, folder=scratch)
    _runs("The full grid", {"`run`": run})
    trials = Study(recipe, home=scratch / ".event_panel").trials.query("arm in ('gru', 'lstm', 'transformer')")
    print(f"\n{trials['validation_loss'].count()} of {len(trials):,} network fits were made. Selected:")
    print(trials.query("selected and seed == 0")["params"].value_counts().to_string(), run.output, sep="\n\n")


def _lend_fits(source, target):
    """The first four folds are not what is timed, and need not be trained twice."""
    for trial in target.experiment.all_trials():
        outcome = source.store.get(Outcome, trial.key)
        target.store.put(trial.key, outcome)
        if outcome.weights:
            target.store.put_bytes(source.store.get_bytes(outcome.weights))


def _overhead(recipe):
    """What a run takes with only Dagster's and MLflow's records to make, and with only the results."""
    home = recipe.parent / ".event_panel"
    for name in ("dagster", "mlflow"):
        shutil.rmtree(home / name)
    seconds = timed(*EVENT_PANEL, "run", recipe, folder=recipe.parent).seconds
    shutil.rmtree(home / "results")
    core = timed(sys.executable, "-c", WITHOUT_DAGSTER, folder=recipe.parent)
    return f"Dagster and MLflow take {seconds:.0f} s, and scoring, the effects and the report {core.seconds:.0f} s."
