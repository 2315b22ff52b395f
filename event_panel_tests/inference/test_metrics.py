from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from event_panel.inference.losses import Forecasts
from event_panel.inference.metrics import METRICS, scores
from event_panel_tests.inference.invented import Panel


def test_scores_equal_those_of_scikit_learn_in_each_fold_and_overall():
    panel = Panel(dates=30, own=0.7)
    forecasts = panel.forecasts(logistic=panel.truth.round(), transformer=[panel.truth, panel.noise(1)])
    table = scores(forecasts).set_index(["fold", "arm", "metric"])["value"]
    assert len(table) == 3 * len(forecasts.by_seed) * len(METRICS)
    for arm in forecasts.by_seed:
        by_fold = []
        for fold in ("first", "second"):
            target, p = panel.target[panel.fold == fold], forecasts.probabilities(arm)[panel.fold == fold]
            rose, called = (target == 2)[target != 1], (p[:, 2] >= p[:, 0])[target != 1]
            by_fold.append(
                {
                    "log_loss": metrics.log_loss(target, p),
                    "brier": metrics.brier_score_loss(target, p),
                    "macro_f1": metrics.f1_score(target, p.argmax(axis=1), average="macro"),
                    "balanced_accuracy": metrics.balanced_accuracy_score(target, p.argmax(axis=1)),
                    "auroc": metrics.roc_auc_score(target, p, multi_class="ovr"),
                    "direction_accuracy": metrics.accuracy_score(rose, called),
                    "direction_mcc": metrics.matthews_corrcoef(rose, called),
                }
            )
            assert {name: table[fold, arm, name] for name in METRICS} == pytest.approx(by_fold[-1])
        moved = [np.sum(panel.target[panel.fold == fold] != 1) for fold in ("first", "second")]
        for name in METRICS:
            expected = np.average([each[name] for each in by_fold], weights=moved if "direction" in name else None)
            assert table["all", arm, name] == pytest.approx(expected)


def test_a_forecast_that_changes_only_between_folds_scores_as_chance_overall():
    panel = Panel(dates=30)
    is_first = panel.fold == "first"
    panel.target[is_first & (panel.random.random(len(is_first)) < 0.5)] = 0
    table = scores(panel.forecasts(majority=np.where(is_first[:, None], [0, 0, 1], [1, 0, 0])))
    overall = table.query("fold == 'all' and arm == 'majority'").set_index("metric")["value"]
    assert overall[["auroc", "balanced_accuracy", "direction_mcc"]].tolist() == pytest.approx([0.5, 1 / 3, 0])


def one_fold(target, probabilities):
    names = np.full(len(target), "only", object)
    date = np.datetime64("2020-01-01") + np.arange(len(target))
    table = scores(Forecasts(names, names, date, np.array(target), {"arm": np.array([probabilities])}))
    return table[table["fold"] == "only"].set_index("metric")["value"]


def test_means_over_classes_are_undefined_where_a_class_never_occurs():
    values = one_fold([1, 2], [[0.25, 0.5, 0.25]] * 2)
    assert values["log_loss"] == pytest.approx(1.5 * np.log(2))
    assert values["brier"] == pytest.approx((0.375 + 0.875) / 2)
    assert values[["macro_f1", "balanced_accuracy", "auroc"]].isna().all()


def test_a_class_that_an_arm_never_saw_leaves_every_score_finite():
    assert np.isfinite(one_fold([0, 1, 2], [[0.0, 0.5, 0.5]] * 3)).all()


def test_no_rows_give_an_empty_table():
    table = scores(replace(Panel(dates=0).forecasts(), by_seed={}))
    assert table.empty
    assert list(table) == ["fold", "arm", "metric", "value"]
