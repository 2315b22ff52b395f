from pathlib import Path

import pandas as pd
import pytest

from event_panel_tests.support import RULES, closes, days, refusal, sessions, study, trainable, walks


def fired(values, rule, **more):
    """Each event with the number of its day, from 1."""
    frame = study(closes(A=values), events={"e": rule}, **more).sequences
    numbers = {str(day): at for at, day in enumerate(sessions(len(values)), start=1)}
    return [(numbers[day], event) for day, event in zip(days(frame["known_at"]), frame["event"], strict=True)]


def test_a_crossing_does_not_fire_as_the_data_begins():
    assert fired([9, 9, 11, 9, 9, 9], {"cross": ["lag(close, 2)", 10]}) == [(5, "e.up"), (6, "e.down")]


def test_touching_is_not_crossing():
    assert fired([9, 10, 9, 10, 10, 11], {"cross": ["close", 10]}) == [(6, "e.up")]


def test_when_fires_as_it_turns_true_and_never_out_of_warm_up():
    assert fired([1, 2, 3, 2, 3, 4, 1, 2], {"when": "ret(close) > 0"}) == [(5, "e"), (8, "e")]
    assert fired([1, 2, 3], {"when": "not (ret(close) < 0)"}) == []


def test_a_state_fires_the_new_state():
    rule = {"state": "close", "edges": [10, 20], "names": ["low", "mid", "high"]}
    assert fired([5, 6, 10, 25, 26, 5], rule) == [(3, "e.mid"), (4, "e.high"), (6, "e.low")]


def test_one_missing_day_does_not_silence_a_rule_and_a_long_gap_restarts_it():
    rule = {"when": "close > sma(close, 3)"}
    assert fired([5, 4, 3, None, 9], rule) == [(5, "e")]
    assert fired([5, 4, 3, *[None] * 25, 9, 9, 8, 12], rule) == [(32, "e")]


def test_an_event_is_known_at_the_close_even_on_a_half_day():
    prices = pd.DataFrame({"date": ["2021-11-23", "2021-11-24", "2021-11-26"], "close": [10, 10, 12]})
    events = study(prices, events={"e": {"when": "ret(close) > 0.1", "value": "ret(close)"}}).sequences
    assert events["known_at"].tolist() == [pd.Timestamp("2021-11-26 18:00Z")]
    assert events["value"].tolist() == [pytest.approx(0.2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lag(close, -1) > close", "would read the future"),
        ("lag(close, 0 - 1) > close", "Give a whole number"),
        ("close[1] > 0", "is not allowed"),
        ("__import__('pathlib').Path('made').touch()", "is not allowed"),
        ("smaa(close, 3) > 1", "Did you mean 'sma'?"),
        ("volume > 1", "there is no column 'volume'"),
        ("close + 1", "is not true or false"),
        ("abs(" * 150 + "close" + ")" * 150 + " > 1", "nests deeper"),
    ],
)
def test_an_expression_cannot_look_ahead_or_run_code(text, message):
    found = refusal(study(closes(A=[1, 2]), events={"e": {"when": text}}).build)
    assert message in found
    assert "study.yaml:" in found
    assert not Path("made").exists()


def test_cutting_the_data_gives_the_same_first_events():
    prices = walks(3, 400)
    whole = study(prices, events=RULES).sequences
    cut = study(prices[prices["date"] <= "2010-12-15"], events=RULES).sequences
    assert 0 < len(cut) < len(whole)
    expected = whole[whole["known_at"] < "2010-12-16"].reset_index(drop=True)
    pd.testing.assert_frame_equal(cut, expected, check_exact=True)


def test_two_folds_see_the_same_ema_events():
    dataset = trainable(
        folds={"first_test": "2012-01-01", "test": "1y", "validation": "6m", "train": "1y"}
    ).runner.dataset
    early, late = (dataset.fold_data(fold) for fold in dataset.folds)
    count = early.starts[1]
    assert "trend.up" in early.events.names
    assert early.events.known_at[:count].tolist() == late.events.known_at[:count].tolist()
    assert early.events.code[:count].tolist() == late.events.code[:count].tolist()
