"""Stored fits and locks trust METHOD. So whatever moves these figures must raise it, and put them under the new one."""

import pytest
import yaml

from event_panel import Study, simulate
from event_panel.core.method import METHOD
from event_panel.pipeline.scoring import forecasts, judge
from event_panel.recipe.schema import DEFAULT_ARMS

WORLDS = {
    "sequence": {"world": "sequence", "seed": 1, "assets": 8, "years": 8},
    "macro": {"world": "macro", "seed": 2, "assets": 8, "years": 8},
    # Four assets are too few for the within-date test, so the verdict hangs on the placebo calendars.
    "market_wide": {"world": "macro", "seed": 3, "assets": 4, "years": 10, "market_wide": True},
}
PINNED = {
    4: {
        "sequence": {
            "majority": 1.17426,
            "random": 1.36152,
            "trailing": 1.15243,
            "logistic": 1.09789,
            "patterns": 1.1372,
            "gru": 0.85171,
            "lstm": 0.83813,
            "transformer": 0.83363,
            "transformer_macro": 1.15827,
            "trees": 1.10193,
            "control": 1.09869,
            "counts": 1.09678,
            "events gain": -0.00179,
            "events within_gain": -0.00122,
            "events low": -0.00614,
            "sequence gain": 0.09253,
            "sequence within_gain": 0.09065,
            "sequence low": 0.06667,
            "macro gain": 0.0,
            "macro within_gain": 0.0,
            "macro low": 0.0,
        },
        "macro": {
            "majority": 1.09903,
            "random": 1.3799,
            "trailing": 1.1153,
            "logistic": 1.16044,
            "patterns": 1.16138,
            "gru": 1.02476,
            "lstm": 0.98386,
            "transformer": 1.02788,
            "transformer_macro": 0.96525,
            "trees": 1.1546,
            "control": 1.17553,
            "counts": 1.0999,
            "events gain": -0.00218,
            "events within_gain": -0.00281,
            "events low": -0.04374,
            "sequence gain": -0.0306,
            "sequence within_gain": -0.02485,
            "sequence low": -0.10127,
            "macro gain": 0.07118,
            "macro within_gain": 0.08026,
            "macro low": 0.01862,
        },
    }
}
# The real calendar's gain, and then each placebo calendar's.
PINNED_PLACEBOS = {4: [0.36144, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]}
ROUNDING = 2e-4  # another processor rounds differently


def fitted(world, **settings):
    recipe = simulate(folder="world", effect=0.15, **WORLDS[world])
    settings |= {"grid": {"d": [8], "layers": [1]}, "training": {"epochs": 6}}
    recipe.write_text(yaml.safe_dump(yaml.safe_load(recipe.read_text()) | settings))
    experiment = Study(recipe, progress=False).runner.experiment
    outcomes = experiment.train()
    return outcomes, judge(experiment, forecasts(experiment, outcomes))


def figures(world):
    outcomes, evaluation = fitted(world, arms=list(DEFAULT_ARMS))
    losses = {}
    for trial, outcome in outcomes.items():
        trained = sum(curve[-1] for curve in outcome.curves.values())  # a network's, even if no epoch was kept
        losses.setdefault(trial.arm, []).append(outcome.validation_loss + outcome.p_up.std() + trained)
    verdicts = evaluation.verdicts.set_index("claim")
    ends = {f"{claim} {end}": row[end] for claim, row in verdicts.iterrows() for end in ("gain", "within_gain", "low")}
    return {arm: sum(each) / len(each) for arm, each in losses.items()} | ends


@pytest.mark.parametrize("world", ["sequence", "macro"])
def test_fits_and_verdicts_move_only_with_the_methods_version(world):
    assert figures(world) == pytest.approx(PINNED[METHOD][world], abs=ROUNDING)


def test_the_ranking_among_placebos_moves_only_with_the_methods_version():
    _, evaluation = fitted("market_wide", inference={"alpha": 0.125, "placebos": 7})
    macro = evaluation.verdicts.set_index("claim").loc["macro"]
    assert macro[["verdict", "route", "placebo_p"]].tolist() == ["supported", "placebo", 0.125]
    gains = [macro["gain"], *evaluation.placebos["gain"]]
    assert gains == pytest.approx(PINNED_PLACEBOS[METHOD], abs=ROUNDING)
