"""Stored fits and locks trust METHOD. So whatever moves these figures must raise it, and put them under the new one."""

import pytest
import yaml

from event_panel import Study, simulate
from event_panel.core.method import METHOD
from event_panel.pipeline.scoring import forecasts, judge
from event_panel.recipe.schema import DEFAULT_ARMS

PINNED = {
    3: {
        "majority": 1.17426,
        "random": 1.36152,
        "trailing": 1.15243,
        "logistic": 1.14525,
        "gru": 3.08936,
        "lstm": 3.08662,
        "transformer": 3.08194,
        "transformer_macro": 3.0799,
        "control": 1.14557,
        "trees": 1.14585,
        "events gain": -0.00171,
        "events within_gain": -0.00076,
        "events low": -0.00428,
        "sequence gain": 0.09543,
        "sequence within_gain": 0.08517,
        "sequence low": 0.06236,
        "macro gain": 0.0,
        "macro within_gain": 0.0,
        "macro low": 0.0,
    }
}


def figures():
    recipe = simulate("sequence", "world", seed=1, assets=8, years=8, effect=0.15)
    own = {"arms": list(DEFAULT_ARMS), "grid": {"d": [8], "layers": [1]}, "training": {"epochs": 6}}
    recipe.write_text(yaml.safe_dump(yaml.safe_load(recipe.read_text()) | own))
    experiment = Study(recipe, progress=False).runner.experiment
    outcomes = experiment.train()
    losses = {}
    for trial, outcome in outcomes.items():
        trained = sum(curve[-1] for curve in outcome.curves.values())  # a network's, even if no epoch was kept
        losses.setdefault(trial.arm, []).append(outcome.validation_loss + outcome.p_up.std() + trained)
    verdicts = judge(experiment, forecasts(experiment, outcomes)).verdicts.set_index("claim")
    ends = {f"{claim} {end}": row[end] for claim, row in verdicts.iterrows() for end in ("gain", "within_gain", "low")}
    return {arm: sum(each) / len(each) for arm, each in losses.items()} | ends


def test_fits_and_verdicts_move_only_with_the_methods_version():
    # Another processor rounds differently.
    assert figures() == pytest.approx(PINNED[METHOD], abs=2e-4)
