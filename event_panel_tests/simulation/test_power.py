from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel.core.digest import digest
from event_panel.simulation.calibration import FAMILY, rates
from event_panel.simulation.power import own_rate, stand_in_bars
from event_panel.simulation.programs import Track, draw_program
from event_panel.simulation.shapes import AssetDays, Plant, draw_inventor
from event_panel_tests.support import TRAINABLE, cli, study, trainable, walks


def invented(plant, returns, regime=-1, seed=0):
    days = AssetDays(returns, np.full(len(returns), regime), np.linspace(0, 1, len(returns)))
    return draw_inventor(plant, np.random.default_rng(seed), 20)(days)


@pytest.mark.parametrize(("shape", "regime"), [("drift", 1), ("cycle", -1)])
def test_a_planted_drift_follows_its_event_and_sums_to_its_size(shape, regime):
    invention, expected = invented(Plant(shape, 150), np.zeros(900)), np.zeros(920)
    for sign, track in zip((1, -1), invention.tracks, strict=True):
        assert len(track.day) > 2
        for day in track.day:
            expected[day + 1 : day + 21] += regime * sign / 20
    np.testing.assert_allclose(invention.drift(900), expected[:900], atol=1e-12)


def test_noise_events_follow_volatility_and_plant_nothing():
    invention = invented(Plant("noise"), np.repeat([0.01, 0.04], 5000))
    days = np.concatenate([track.day for track in invention.tracks])
    assert np.sum(days >= 5000) > 2.5 * np.sum(days < 5000)
    assert not invention.drift(10_000).any()


@pytest.mark.parametrize("seed", range(12))
def test_a_programs_trigger_says_nothing_alone_and_its_sign_reads_only_the_past(seed):
    program = draw_program(random := np.random.default_rng(seed), 6, 10, is_ordered=seed < 9)
    tracks = program.tracks(random, 100_000)
    earlier = [Track(each.day[each.day < 500], each.value[each.day < 500]) for each in tracks]
    for (whole, _), (cut, _) in zip(program.impulses(tracks, 100_000), program.impulses(earlier, 500), strict=True):
        assert (whole[whole != 0].mean(), whole[whole != 0].std()) == pytest.approx((0, 1), abs=0.12)
        np.testing.assert_array_equal(whole[:500], cut)


def test_power_plants_at_the_rate_of_the_studys_own_events():
    prices = walks(2)
    files = {"news.csv": prices[prices["date"].isin(prices["date"].unique()[::21])][["asset", "date"]]}
    news = {"streams": {"news": {"path": "news.csv", "known_at": "date"}}, "events": {"news": {"release": "news"}}}
    assert own_rate(study(prices, files, **TRAINABLE | news).runner.dataset) == pytest.approx(12, abs=0.3)


def test_the_stand_in_prices_owe_nothing_to_the_test_windows():
    def stand_in(prices):
        dataset = trainable(prices).runner.dataset
        return list(stand_in_bars(dataset, np.datetime64("2012-01-01"), np.random.default_rng(0)))

    prices = walks(3).query("asset != 'A2' or date > '2012-06-01'")
    is_test = prices["date"] >= "2012-01-01"
    first = stand_in(prices)
    other = prices["close"].where(~is_test, walks(3, seed=9)["close"])  # a constant would be left out as padding
    assert digest(stand_in(prices.assign(close=other))) == digest(first)
    np.testing.assert_array_equal(first[0].close[:500], prices["close"][:500])
    assert np.diff(np.log(first[2].close)).std() == pytest.approx(0.015, rel=0.2)


def test_power_finds_a_large_drift_and_not_a_tiny_one_and_locks_nothing():
    trainable(claims={"drops": {"arm": "logistic", "without": ["drop"]}})
    lines = cli("power", "study.yaml", "--sizes", 1, 1500, 3000, "--draws", 1, "--rate", 24).splitlines()
    assert [line.split(":")[0] for line in lines[:6]] == [
        line for claim in ("events", "drops") for line in (claim, "       1 bp", "    1500 bp")
    ]
    assert [lines[at][-17:] for at in (1, 2, 4, 5)] == ["nd in 0 of 1 draw", "nd in 1 of 1 draw"] * 2
    assert not Path("study.lock").exists()
    assert "asks no claim 'macro'" in cli("power", "study.yaml", "--claims", "macro", status=1)


def test_a_study_that_samples_at_events_has_its_drift_planted_at_them():
    prices = walks()
    files = {"news.csv": prices[prices["date"].isin(prices["date"].unique()[::7])][["asset", "date"]]}
    news = {"streams": {"news": {"path": "news.csv", "known_at": "date"}}, "events": {"news": {"release": "news"}}}
    study(prices, files, **TRAINABLE | news | {"samples": {"at": ["news"]}})
    printed = cli("power", "study.yaml", "--sizes", 1000, "--draws", 1)
    assert "1000 bp: found in 1 of 1 draw" in printed
    assert "an invented event at each sample" in printed


def test_calibrate_plants_in_a_recipes_prices():
    trainable()
    cli("calibrate", "--kinds", "noise", "--prices", "study.yaml", "--worlds", 1, "--seed", 0, "--csv", "worlds.csv")
    events = pd.read_csv("worlds.csv").set_index("claim").loc["events"]
    assert events[["world", "truth", "baseline", "verdict"]].tolist() == ["noise", False, "control", "not_detected"]


def test_the_family_counts_a_world_once_however_many_of_its_claims_passed():
    passed = {(0, "events"), (0, "sequence"), (1, "macro")}
    worlds = pd.DataFrame(
        {"seed": seed, "claim": claim, "verdict": "supported" if (seed, claim) in passed else "not_detected"}
        for seed in range(4)
        for claim in ("events", "sequence", "macro")
    ).assign(world="null", effect=0.0, unit="nats", truth=False, placebos_run=0, route="")
    table = rates(worlds.assign(is_primary=worlds["claim"] == "macro")).set_index("claim")
    assert table["rate"].to_dict() == dict.fromkeys([FAMILY, "events", "sequence", "macro"], 0.25)
