import io

import numpy as np
import pandas as pd
import pytest

from event_panel.inference.verdicts import evaluate
from event_panel.recipe import Inference
from event_panel_tests.inference.invented import Panel, meetings, softmax


def never(calendars):
    raise AssertionError("the verdict did not hang on placebos")


def judge(forecasts, placebo=never, calendar=100, **settings):
    macro = meetings(calendar)
    return evaluate(forecasts, horizon=4, settings=Inference(**settings), macro=macro, placebo=placebo)


def row(evaluation, claim):
    return evaluation.verdicts.set_index("claim").loc[claim]


@pytest.mark.parametrize(
    ("claim", "knowing"),
    [
        ("events", ["logistic", "transformer", "transformer_macro"]),
        ("sequence", ["transformer", "transformer_macro"]),
        ("macro", ["transformer_macro"]),
    ],
)
def test_only_the_step_that_adds_information_is_supported(claim, knowing):
    panel = Panel(own=0.5)
    verdicts = judge(panel.forecasts(**dict.fromkeys(knowing, panel.truth))).verdicts.set_index("claim")
    assert verdicts.loc[claim, ["verdict", "route", "fold_signs"]].tolist() == ["supported", "within_date", "++"]
    assert 0 < verdicts.loc[claim, "low"] < verdicts.loc[claim, "gain"] < verdicts.loc[claim, "high"]
    assert verdicts.drop(claim)["verdict"].tolist() == ["not_detected"] * 2
    assert verdicts.drop(claim)["fold_signs"].tolist() == ["00"] * 2


def test_rounding_in_single_precision_is_no_gain():
    panel = Panel()
    result = judge(panel.forecasts(transformer=1e-7 * np.eye(3)[panel.target]))
    assert row(result, "sequence")["verdict"] == "not_detected"


def test_the_figures_equal_a_slow_count():
    panel = Panel(own=0.5)
    seeds = [panel.truth, panel.truth / 3]
    result = judge(panel.forecasts(transformer=seeds))

    def gains(p):
        return np.log(3 * p[np.arange(len(p)), panel.target])

    mean = softmax(np.array(seeds)).mean(axis=0)
    frame = pd.DataFrame({"date": panel.date, "fold": panel.fold, "gain": gains(mean)})
    moved = np.where(panel.target == 1, 3 * mean[:, 1], 1.5 * (1 - mean[:, 1]))
    found = row(result, "sequence")
    assert found["gain"] == pytest.approx(frame["gain"].mean())
    assert found["frequency_gain"] == pytest.approx(found["gain"])
    assert found["move_gain"] == pytest.approx(np.log(moved).mean())
    assert found["move_gain"] + found["direction_gain"] == pytest.approx(found["gain"])
    assert [found["seed_high"], found["seed_low"]] == pytest.approx([gains(softmax(s)).mean() for s in seeds])
    assert found[["seeds", "dates"]].tolist() == [2, 200]
    daily, folds = (each.query("claim == 'sequence'") for each in (result.daily_gains, result.fold_gains))
    assert daily["gain"].tolist() == pytest.approx(frame.groupby("date")["gain"].mean().tolist())
    assert folds["gain"].tolist() == pytest.approx(frame.groupby("fold")["gain"].mean().tolist())
    assert folds["p_to_date"].iloc[0] > folds["p_to_date"].iloc[1] == found["p_value"]
    assert result.confidence_set.query("included")["arm"].tolist() == ["transformer"]


def test_beating_an_overfitted_baseline_is_not_information():
    panel = Panel()
    found = row(judge(panel.forecasts(transformer=panel.noise(1))), "macro")
    assert max(found["p_value"], found["within_p"]) < 0.001
    assert found["verdict"] == "not_detected"
    assert "class frequencies" in found["reason"]


def test_a_gain_common_to_all_assets_does_not_confirm_events():
    panel = Panel(common=0.5)
    found = row(judge(panel.forecasts(logistic=panel.truth)), "events")
    assert found["p_value"] < 0.001
    assert found["verdict"] == "not_detected"


@pytest.mark.parametrize("assets", [2, 20])
def test_a_market_wide_gain_is_confirmed_by_beating_every_placebo(assets):
    panel, batches = Panel(common=1, assets=assets), []

    def refit(calendars):
        batches.append(len(calendars))
        return [softmax(panel.noise(0.1)) for _ in calendars]

    result = judge(panel.forecasts(transformer_macro=panel.truth), refit)
    found = row(result, "macro")
    assert found[["verdict", "route", "placebos_run", "placebo_p"]].tolist() == ["supported", "placebo", 19, 0.05]
    assert batches == [2] * 9 + [1]
    assert result.placebos["beats_real"].tolist() == [False] * 19


def test_a_gain_that_any_calendar_gives_is_not_supported():
    panel = Panel(common=1)
    forecasts = panel.forecasts(transformer_macro=panel.truth / 2)
    found = row(judge(forecasts, lambda calendars: [softmax(panel.truth)] * len(calendars)), "macro")
    assert found[["verdict", "route", "placebos_run"]].tolist() == ["not_detected", "", 2]


@pytest.mark.parametrize(
    ("shape", "arms", "options", "claims", "words"),
    [
        ({"dates": 31}, {}, {}, ["events", "sequence", "macro"], "31 sampled dates"),
        ({"dates": 0}, {}, {}, ["events", "sequence", "macro"], "No fold"),
        ({"assets": 4}, {}, {}, ["events", "sequence"], "at least 5 assets"),
        ({"assets": 4}, {}, {"placebos": 18}, ["events", "sequence", "macro"], "or else 19 placebo"),
        ({}, {"transformer_macro": None}, {}, ["macro"], "no transformer_macro arm"),
        ({}, {"majority": None}, {}, ["events", "sequence", "macro"], "no majority arm"),
        ({}, {}, {"calendar": 0}, ["macro"], "no announcement"),
    ],
)
def test_insufficient_data_names_what_is_lacking(shape, arms, options, claims, words):
    result = judge(Panel(**shape).forecasts(**arms), **options)
    lacking = result.verdicts.query("verdict == 'insufficient_data'")
    assert lacking["claim"].tolist() == claims
    assert words in lacking["reason"].iloc[-1]
    for table in vars(result).values():
        stored = pd.read_parquet(io.BytesIO(table.to_parquet()))
        pd.testing.assert_frame_equal(stored, table, check_dtype=False)
