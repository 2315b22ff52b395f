"""The staged search, and the order in which fits are made."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from event_panel import Study
from event_panel.arms import scheduling
from event_panel.arms.search import TOLERANCE, select, staged, staged_if_leader_stands
from event_panel.arms.trials import Trial, fit_trials
from event_panel.core.text import duration
from event_panel.lock.format import Lock
from event_panel.recipe import Grid
from event_panel.recipe.defaults import with_defaults
from event_panel_tests.support import ROOT, cli, rebounding, refusal, trainable, walks

POINTS = list(product((64, 128, 256), (2, 4, 6), (1e-4, 1e-3, 1e-2)))
TRIALS = {
    Trial("f", "arm", json.dumps({"d": d, "lambda_g": gate, "layers": layers}), seed, ""): (d, layers, gate, seed)
    for d, layers, gate in POINTS
    for seed in range(3)
}
STAGED = {"arms": ["transformer_macro"], "grid": {"d": [24, 8, 16], "layers": [1, 2, 3]}, "seeds": [0, 1]}


def searched(loss_of):
    """The rounds of trials that the search asks for, and the point that is then selected."""
    losses, rounds = {}, []
    while due := [trial for trial in staged(list(TRIALS), losses) if trial not in losses]:
        assert set(due) <= set(staged_if_leader_stands(list(TRIALS), losses))
        losses |= {trial: loss_of(*TRIALS[trial]) for trial in due}
        rounds.append({TRIALS[trial] for trial in due})
    return rounds, [TRIALS[trial] for trial in select(losses)]


def test_where_all_points_tie_each_value_is_tried_once_and_the_smallest_gets_the_seeds():
    rounds, chosen = searched(lambda d, layers, gate, seed: 1 - d / 256 * TOLERANCE)
    shapes = [(64, 2), (64, 4), (64, 6), (128, 2), (256, 2)]
    assert rounds == [
        {(*shape, 1e-4, 0) for shape in shapes} | {(64, 2, 1e-3, 0), (64, 2, 1e-2, 0)},
        {(64, 2, 1e-4, 1), (64, 2, 1e-4, 2)},
    ]
    assert chosen == [(64, 2, 1e-4, seed) for seed in range(3)]
    assert len(staged_if_leader_stands(list(TRIALS), {})) == 9


@pytest.mark.parametrize("best", POINTS)
def test_the_search_climbs_to_any_best_point(best):
    rounds, chosen = searched(lambda *trial: 0.01 * sum(np.not_equal(trial[:3], best)))
    assert {each[:3] for each in chosen} == {best}
    assert sum(map(len, rounds)) <= 21


def test_on_random_losses_the_last_leader_is_near_the_best_tried_and_has_no_untried_neighbour():
    for seed in range(100):
        random = np.random.default_rng(seed)
        losses = {each: random.normal(1, 0.002) for each in TRIALS.values()}
        rounds, chosen = searched(lambda *trial, losses=losses: losses[trial])
        screened = set().union(*rounds[:-1])
        assert [each[3] for each in chosen] == [0, 1, 2]
        assert losses[chosen[0]] <= min(map(losses.get, screened)) + TOLERANCE
        assert {(*point, 0) for point in POINTS if sum(np.not_equal(point, chosen[0][:3])) == 1} <= screened


def test_a_large_grid_is_staged_unless_the_recipe_or_an_earlier_lock_says_otherwise():
    assert Grid(d=(8, 16), layers=(1, 2), lambda_g=(0, 1)).search == "exhaustive"
    assert Grid(d=(8, 16), search="staged").search == "staged"
    recipe = trainable(**STAGED).runner.recipe
    assert recipe.grid.search == "staged"
    released = Lock.read(ROOT / "event_panel_tests/released/version_1/study.lock")[0]
    assert with_defaults(recipe, released.meanings).grid.search == "exhaustive"


def test_a_staged_study_shows_every_point_and_its_fits_are_those_of_the_exhaustive_one():
    study = trainable(
        rebounding(walks()), **STAGED | {"folds": {"first_test": "2013-01-01", "test": "1y", "validation": "6m"}}
    )
    checked = str(study.check())
    assert "search    staged" in checked
    assert "on 1 core, for the 9 fits that the store lacks" in checked  # control, 5 + 1 Transformers, 2 macro layers
    report = Path(cli("run", study.path).split("Report: ")[1].strip())
    assert "searched in stages" in report.with_name("methods.txt").read_text()
    assert "time   " not in str(study.check())
    trials = study.trials.query("arm == 'transformer'")
    fitted = trials.dropna(subset="validation_loss")
    assert len(trials) == 18 > len(fitted) >= 6
    assert f"{len(fitted) + 3} fits, selected" in report.read_text()
    seeds = trials.groupby("fitted_with").agg(points=("params", "nunique"), fits=("mlflow_run_id", "count"))
    assert (seeds["fits"] / seeds["points"]).to_dict() == {"every seed": 2, "first seed": 1, "no seed": 0}
    assert (trials["selected"] == (trials["fitted_with"] == "every seed")).all()
    assert (fitted["epochs"] == 2).all()
    assert "bit for bit" not in study.verify(refit=True)

    study.path.write_text(study.path.read_text().replace("grid:\n", "grid:\n  search: exhaustive\n"))
    assert 'grid.search: is locked as "staged"' in refusal(study.run)
    queue = study.runner.experiment.fit_queue()
    assert sum(trial.arm == "transformer" for trial in queue.left) == 18 - len(fitted)
    assert sum(trial.arm == "transformer_macro" for trial in queue.left) == 2  # it may start from another point


def test_an_exploration_says_which_points_were_dropped():
    lines = cli("run", trainable(**STAGED).path, "--validation-only").splitlines()
    notes = [line.rpartition("  ")[2] for line in lines if line.startswith("transformer ")]
    assert len(notes) == 9
    assert set(notes) == {"selected", "dropped after one seed", "dropped unfitted"}


def test_a_stopped_search_goes_on_to_the_same_fits_as_under_two_workers(monkeypatch):
    path, made = trainable(**STAGED).path, []

    def stopping(job):
        made.extend(job.trials)
        if len(made) == 6:
            raise KeyboardInterrupt
        return fit_trials(job)

    side_by_side = Study(path, home="other", workers=2, progress=False).runner.experiment.train()
    monkeypatch.setattr(scheduling, "fit_trials", stopping)
    with pytest.raises(KeyboardInterrupt):
        Study(path, progress=False).runner.experiment.train()
    resumed = Study(path, progress=False).runner.experiment.train()
    assert list(resumed) == list(side_by_side)
    assert len(made) == len(resumed) + 1
    for trial, outcome in resumed.items():
        np.testing.assert_array_equal(outcome.test, side_by_side[trial].test)
    # The later fold has more events, so its control and then its largest network go first.
    assert [(each.fold, each.arm) for each in made[:2]] == [("2013-01-01", "control"), ("2013-01-01", "transformer")]
    assert json.loads(made[1].params)["layers"] == 3


def test_progress_counts_the_fits_and_says_what_is_left(capsys, monkeypatch):
    from tqdm import tqdm

    init = tqdm.__init__
    monkeypatch.setattr(tqdm, "__init__", lambda self, **given: init(self, **given | {"delay": 1e-9, "mininterval": 0}))
    experiment = Study(trainable().path).runner.experiment
    assert len(experiment.train()) == 8
    shown = [line for line in capsys.readouterr().err.split("\r") if line.startswith("training")]
    assert "| 1/8, " in shown[0]
    assert "100%" in shown[-1]
    assert "| 8/8, 00:00 left" in shown[-1]


@pytest.mark.parametrize(
    ("seconds", "said"), [(0.01, "1 second"), (47, "47 seconds"), (700, "12 minutes"), (9 * 3600, "9 hours")]
)
def test_durations(seconds, said):
    assert duration(seconds) == said
