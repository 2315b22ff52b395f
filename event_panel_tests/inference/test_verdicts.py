import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from event_panel.inference import wording
from event_panel.inference.verdicts import Standing
from event_panel_tests.inference.invented import ARMS, Panel, judge, meetings, row, softmax


@pytest.mark.parametrize(
    ("claim", "knowing"),
    [
        ("events", ["logistic", "trees", "transformer", "transformer_macro"]),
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


def test_beating_an_overfitted_baseline_is_not_information():
    panel = Panel()
    found = row(judge(panel.forecasts(transformer=panel.noise(1))), "macro")
    assert max(found["p_value"], found["within_p"]) < 0.001
    assert found["verdict"] == "not_detected"
    assert "did not clearly beat the control" in found["reason"]


def test_a_gain_common_to_all_assets_does_not_confirm_events():
    panel = Panel(common=0.5)
    found = row(judge(panel.forecasts(logistic=panel.truth)), "events")
    assert found["p_value"] < 0.001
    assert found["verdict"] == "not_detected"


@pytest.mark.parametrize("assets", [2, 20])
def test_a_market_wide_gain_is_confirmed_by_beating_every_placebo(assets):
    panel, batches = Panel(common=1, assets=assets), []

    def refit(arm, calendars, folds):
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
    found = row(judge(forecasts, lambda arm, calendars, folds: [softmax(panel.truth)] * len(calendars)), "macro")
    assert found[["verdict", "route", "placebos_run"]].tolist() == ["not_detected", "", 2]


@pytest.mark.parametrize(
    ("shape", "arms", "options", "claims", "words"),
    [
        ({"dates": 31}, {}, {}, ["events", "sequence", "macro"], "31 sampled dates"),
        ({"dates": 0}, {}, {}, ["events", "sequence", "macro"], "No fold"),
        ({"assets": 4}, {}, {}, ["events", "sequence"], "at least 5 assets"),
        ({"assets": 4}, {}, {"inference": {"placebos": 18}}, ["events", "sequence", "macro"], "or else 19 placebo"),
        ({}, {"transformer_macro": None}, {}, ["macro"], "no transformer_macro arm"),
        ({}, {"control": None}, {}, ["events", "sequence", "macro"], "no control arm"),
        ({}, {}, {"arms": ["logistic"]}, ["sequence", "macro"], "lists no transformer_macro"),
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


def test_what_the_control_knows_is_no_credit_to_events_unless_there_is_no_control():
    panel = Panel(own=0.5)
    forecasts = panel.forecasts(**dict.fromkeys(ARMS[1:], panel.truth))
    held, bare = (row(judge(forecasts, control=each), "events") for each in ("market", "none"))
    assert (held["verdict"], held["baseline"]) == ("not_detected", "control")
    assert (bare["verdict"], bare["baseline"]) == ("supported", "majority")
    assert "beyond past volatility" in wording.question(held)
    assert "nothing else held fixed" in wording.question(bare)


@pytest.mark.parametrize(("share", "verdict"), [(1, "not_detected"), (0.3, "supported")])
def test_sequence_must_beat_the_trees_too_and_reports_its_smaller_gain(share, verdict):
    panel = Panel(own=0.5)
    found = row(judge(panel.forecasts(transformer=panel.truth, trees=share * panel.truth)), "sequence")
    assert (found["verdict"], found["baseline"]) == (verdict, "trees")
    assert found["gain"] < found["control_gain"]


def test_an_arm_that_learned_nothing_is_reported_as_that_and_with_no_bound():
    panel = Panel(own=0.5)
    found = row(judge(panel.forecasts(logistic=panel.noise(0.01))), "sequence")
    assert found["learned_folds"] == 0
    assert wording.reason(found).startswith("The transformer arm learned nothing")
    assert wording.figures(found) == ""
    assert np.isnan(found["detectable"])


def test_a_claim_about_one_part_sees_only_that_part():
    panel = Panel(own=0.7)
    about_moves = np.log(softmax(panel.truth) @ [[0.5, 0, 0.5], [0, 1, 0], [0.5, 0, 0.5]])
    claims = {part: {"arm": "trees", "against": "logistic", "part": part} for part in ("all", "move", "direction")}
    verdicts = judge(panel.forecasts(trees=about_moves), claims=claims).verdicts.set_index("claim").loc[list(claims)]
    assert verdicts["verdict"].tolist() == ["supported", "supported", "not_detected"]
    assert verdicts["gain"].tolist() == pytest.approx([verdicts["move_gain"]["all"]] * 2 + [0])


def test_the_primary_claim_has_alpha_to_itself_and_a_supported_claim_passes_its_share_on():
    panel, claims = Panel(own=0.5), {"mine": {"arm": "trees", "against": "logistic"}}
    assert judge(panel.forecasts(), claims=claims).verdicts["alpha"].tolist() == [0.05 / 3, 0.05 / 3, 0.05, 0.05 / 3]
    claims["mine"]["primary"] = True
    verdicts = judge(panel.forecasts(logistic=panel.truth), claims=claims).verdicts
    assert verdicts["alpha"].tolist() == [0.05 / 3, 0.025, 0.025, 0.05]
    assert verdicts["is_primary"].tolist() == [False, False, False, True]
    assert judge(panel.forecasts(), arms=["logistic"]).verdicts["alpha"][0] == 0.05


def test_a_corrected_claim_is_still_confirmed_by_19_placebos_which_replace_only_its_own_events():
    panel, given = Panel(common=1), []

    def refit(arm, calendars, folds):
        given.extend(calendars)
        return [softmax(panel.noise(0.1)) for _ in calendars]

    forecasts = panel.forecasts(
        transformer=panel.truth, transformer_macro=panel.truth, transformer_macro_without_cuts=panel.flat
    )
    result = judge(forecasts, refit, claims={"cuts": {"arm": "transformer_macro", "without": ["cut"]}})
    assert row(result, "cuts")[["verdict", "route", "alpha"]].tolist() == ["supported", "placebo", 0.05 / 3]
    assert set(result.placebos["claim"]) == {"cuts"}
    real = meetings()
    for event, is_kept in (("hike", True), ("cut", False)):
        times = (each.known_at[each.event == event].tolist() for each in (given[0], real))
        assert (next(times) == next(times)) == is_kept


def test_a_macro_claim_uses_only_the_windows_that_its_calendar_covers():
    panel = Panel(own=0.5)
    result = judge(panel.forecasts(transformer_macro=panel.truth), through=np.datetime64("2013-01-01"))
    assert result.verdicts["dates"].tolist() == [200, 200, 100]
    assert "after 2013-01-01, where the macro calendar stops" in row(result, "macro")["reason"]
    assert result.fold_gains.query("claim == 'macro'")["role"].tolist() == ["verdict", "uncovered"]
    assert row(judge(panel.forecasts(), through=np.datetime64("2010-06-01")), "macro")["verdict"] == "insufficient_data"


@pytest.mark.parametrize(("kept_when_late", "verdict"), [(0.3, "supported"), (1, "not_detected")])
def test_a_gain_over_the_arm_without_some_events_must_need_their_timing(kept_when_late, verdict):
    panel = Panel(own=0.5)
    late = kept_when_late * panel.truth
    forecasts = panel.forecasts(trees=panel.truth, trees_without_mine=panel.flat, trees_delayed_mine=late)
    found = row(judge(forecasts, claims={"mine": {"arm": "trees", "without": ["beat"]}}), "mine")
    assert (found["verdict"], found["baseline"]) == (verdict, "trees_without_mine")
    assert ("luck of a fit" in found["reason"]) == (verdict == "not_detected")


def test_what_the_plain_network_learned_counts_where_the_macro_arm_meets_another_rival():
    panel = Panel(own=0.5)
    forecasts = panel.forecasts(**dict.fromkeys(["trees", "transformer", "transformer_macro"], panel.truth))
    result = judge(forecasts, claims={"mine": {"arm": "transformer_macro", "against": "trees"}})
    assert (row(result, "macro")["learned_folds"], row(result, "mine")["learned_folds"]) == (0, 2)


def test_events_asks_the_arm_that_each_folds_validation_chose_and_says_what_each_earned():
    panel = Panel(own=0.5)
    is_first = (panel.fold == "first")[:, None]
    forecasts = panel.forecasts(logistic=panel.truth * is_first / 3, trees=panel.truth)
    losses = {
        ("logistic", "first"): 1.0,
        ("trees", "first"): 1.1,
        ("logistic", "second"): 1.1,
        ("trees", "second"): 1.0,
    }
    result = judge(replace(forecasts, validation_loss=losses))
    chosen = softmax(np.where(is_first, panel.truth / 3, panel.truth))[np.arange(len(panel.target)), panel.target]
    assert row(result, "events")[["challenger", "gain"]].tolist() == ["trees", pytest.approx(np.log(3 * chosen).mean())]
    assert result.fold_gains.query("claim == 'events'")["challenger"].tolist() == ["logistic", "trees"]
    assert re.search(r"trees in 1 window, \+0.0\d+ nats; logistic in 1 window", row(result, "events")["reason"])


def test_sequence_must_beat_the_same_network_on_counts():
    panel = Panel(own=0.5)
    found = row(judge(panel.forecasts(transformer=panel.truth, counts=panel.truth)), "sequence")
    assert (found["verdict"], found["baseline"]) == ("not_detected", "counts")


def test_a_macro_gain_within_dates_must_beat_the_placebos_too():
    panel = Panel(own=0.5)
    forecasts = panel.forecasts(transformer_macro=panel.truth / 2)
    found = row(judge(forecasts, lambda arm, calendars, folds: [softmax(panel.truth)] * len(calendars)), "macro")
    assert found["within_p"] < 0.001
    assert found[["verdict", "placebos_run"]].tolist() == ["not_detected", 2]


def test_an_arm_that_is_clearly_worse_is_called_worse():
    panel = Panel()
    found = row(judge(panel.forecasts(logistic=panel.noise(1))), "events")
    assert found[["verdict", "reason"]].tolist() == ["not_detected", "The logistic arm did clearly worse than control."]


@pytest.mark.parametrize(
    ("settings", "primary"),
    [
        ({}, "macro"),
        ({"arms": ["logistic", "transformer"]}, "sequence"),
        ({"arms": ["logistic"]}, "events"),
        ({"arms": ["logistic"], "inference": {"primary": "macro"}}, "macro"),
    ],
)
def test_the_primary_claim_is_the_last_of_the_ladder_that_is_asked(settings, primary):
    assert judge(Panel().forecasts(), **settings).verdicts.query("is_primary")["claim"].tolist() == [primary]


@pytest.mark.parametrize(("own", "verdict"), [(1, "supported"), (0, "not_detected")])
def test_scattered_samples_are_confirmed_among_neighbouring_dates(own, verdict):
    panel = Panel(dates=1200, assets=1, own=own)
    drifting = np.repeat(panel.random.normal(size=(12, 3)), 100, axis=0) * (1 - own)
    panel.target = (panel.truth + drifting + panel.random.gumbel(size=drifting.shape)).argmax(axis=1)
    forecasts = panel.forecasts(logistic=panel.truth + drifting)
    assert row(judge(forecasts), "events")["verdict"] == "insufficient_data"
    found = row(judge(forecasts, samples={"at": ["beat"]}), "events")
    assert (found["verdict"], found["p_value"] < 0.01) == (verdict, True)


@pytest.mark.parametrize(
    ("earlier", "folds", "shown"),
    [
        ("not_detected", ["first", "second"], "not_detected"),
        ("not_detected", ["first"], ""),
        ("supported", ["first", "second"], ""),
    ],
)
def test_a_verdict_that_an_upgrade_changes_on_the_same_windows_is_exploratory(earlier, folds, shown):
    panel, standing = Panel(own=0.5), Standing(False, {"events": earlier, "macro": "supported"}, folds)
    verdicts = judge(panel.forecasts(logistic=panel.truth), standing=standing).verdicts
    assert verdicts["earlier_verdict"].tolist() == [shown, "", "supported"]
    assert verdicts["exploratory"].tolist() == [bool(shown), False, True]
    assert 'gave the verdict "supported"' in wording.reason(verdicts.iloc[2])
