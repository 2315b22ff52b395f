"""Whole studies through Dagster, a new fold, and every other command."""

import shutil
import sys

import yaml

from benchmarks.measure import EVENT_PANEL, best, table, timed
from benchmarks.panel import write_panel
from event_panel import Study
from event_panel.arms.trials import Outcome

WITHOUT_DAGSTER = "import event_panel; event_panel.Study('study.yaml').pipeline.make('report')"


def _row(name, run):
    return [name, f"{run.seconds:.2f}", f"{run.largest_gb:.2f}", f"{run.total_gb:.2f}"]


def _runs(title, runs):
    table(title, ["", "Seconds", "GB, largest process", "GB in all"], (_row(*each) for each in runs.items()))


def example(scratch):
    runs = {name: timed(*EVENT_PANEL, "run", folder=scratch) for name in ("First run", "Second run")}
    _runs("The example", runs)
    print(f"\n`--help` takes {best(lambda: timed(*EVENT_PANEL, '--help')).seconds:.2f} s.")


def large(scratch):
    """Five folds from an empty store. Then the same with four, and the fifth when its data arrives."""
    whole, rolling = write_panel(scratch / "whole", 500), write_panel(scratch / "rolling", 500)
    runs = {name: timed(*EVENT_PANEL, "run", whole, folder=whole.parent) for name in ("Five folds", "Again")}
    recipe = rolling.read_text()
    rolling.write_text(yaml.safe_dump(yaml.safe_load(recipe) | {"prices": {"path": "prices", "end": "2022-06-30"}}))
    first, second = (Study(each, home=each.parent / ".event_panel") for each in (whole, rolling))
    _lend_fits(first.pipeline, second.pipeline)
    timed(*EVENT_PANEL, "run", rolling, folder=rolling.parent)
    rolling.write_text(recipe)
    runs["The fifth fold, after new data"] = timed(*EVENT_PANEL, "run", rolling, folder=rolling.parent)
    _runs("500 assets x 20 years, seven arms, one grid point and seed", runs)
    assert first.predictions.equals(second.predictions)
    print(f"\nFits took {first.trials['cpu_seconds'].sum():.0f} CPU seconds in all.", end=" ")
    fits = second.trials.query("fold == fold.max()").groupby("arm")["cpu_seconds"].sum().round()
    print(f"Those of the new fold took {fits.sum():.0f}: {fits.to_dict()}.")
    print(_overhead(whole))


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


PYTHON = {
    "Python: `study.labels`": "import event_panel; event_panel.Study('study.yaml').labels",
    "Python: `study.arrays`": "import event_panel; event_panel.Study('study.yaml').arrays('2013-01-01')",
    "Dagster's definitions": "from event_panel.orchestration.location import definitions; definitions(['study.yaml'])",
}


def commands(scratch):
    """In this order, from an empty store. The study has the two quickest arms, so that there are results."""
    columns = {"20 assets": (20, False), "500": (500, False), "500, messy": (500, True)}
    rows = {}
    for name, (assets, messy) in columns.items():
        settings = {"arms": ["majority", "logistic"], "training": {"penalties": [1]}}
        folder = write_panel(scratch / name, assets, messy, **settings).parent
        for label, run in _commands(folder):
            rows.setdefault(label, []).append(f"{run.seconds:.1f}")
    table("Seconds for each command", ["", *columns], ([label, *each] for label, each in rows.items()))


def _commands(folder):
    def command(*arguments):
        return timed(*EVENT_PANEL, *arguments, folder=folder)

    yield "`init`", command("init", "prices", "-o", "new.yaml")
    yield "`check`, with the dataset and probes", command("check", "study.yaml")
    yield "`lock`", command("lock", "study.yaml")
    yield "`verify`", command("verify", "study.yaml")
    yield "`audit --no-training`", command("audit", "study.yaml", "--no-training")
    timed(sys.executable, "-c", WITHOUT_DAGSTER, folder=folder)
    shutil.rmtree(next(folder.glob(".event_panel/results/*/*/report")))
    yield (
        "The report",
        timed(sys.executable, "-c", WITHOUT_DAGSTER, folder=folder),
    )
    yield "`explain`", command("explain", "study.yaml", "S0007", "2018-05-02")
    yield "`query` over all labels", command("query", "study.yaml", "SELECT label, count(*) FROM labels GROUP BY 1")
    for label, code in PYTHON.items():
        yield label, timed(sys.executable, "-c", code, folder=folder)
