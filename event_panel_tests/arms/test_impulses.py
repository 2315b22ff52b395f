"""The parts that the networks and the patterns share, against slow counts and worked values."""

from dataclasses import replace

import numpy as np
import pytest

from event_panel.arms.impulse.head import shifted
from event_panel.arms.impulse.reading import Reading, Units
from event_panel.arms.impulse.responses import Response, expected_moves
from event_panel.arms.impulse.screen import screen
from event_panel.arms.impulse.states import macro_states
from event_panel.arms.impulse.tracks import NEVER, at_samples, ticks
from event_panel.arms.impulse.views import EventsView
from event_panel.arms.log_odds import to_log_odds, to_probabilities
from event_panel.arms.registry import get_arm
from event_panel.dataset.daily import standardised
from event_panel.dataset.sequences import make_events
from event_panel.recipe import Training
from event_panel_tests.arms.worlds import fit_chain, gather, log_loss, planted_order, weekdays, world
from event_panel_tests.support import trainable, walks

pytestmark = pytest.mark.xdist_group("networks")  # one process remembers each world's screen


def reading_of(data):
    return Reading.of(data, Units.fit(data))


def test_what_a_sample_saw_of_a_type_equals_a_scan_of_its_history():
    data = world("none", assets=3, days=700)
    tracks, rows, closes = reading_of(data).own, data.test, data.daily.closes
    samples, code = at_samples(data, rows), data.events.names.index("b")
    ages, since = tracks.last(code, samples, 2)[0], tracks.events_since(code, samples, 1)[:, 0]
    counts = tracks.within(code, samples, 40)[0]
    for row in range(len(rows)):
        own = data.events.take(slice(start := data.starts[rows.asset[row]], start + rows.own_seen[row]))
        places = np.flatnonzero(own.code == code)
        sessions = np.searchsorted(closes, rows.taken_at[row]) - np.searchsorted(closes, own.known_at[places])
        assert ages[row].tolist() == [*sessions[::-1], NEVER, NEVER][:2]
        assert (since[row], counts[row]) == (len(own) - 1 - places[-1], (sessions <= 40).sum())


def test_open_impulses_add_up_over_what_is_left_of_their_curves():
    triggers, samples = ticks(np.array([0, 0, 1]), np.array([10, 11, 10])), ticks(np.zeros(5, int), np.arange(9, 14))
    moves = expected_moves(triggers, np.array([1, 10, 100]), Response([3, 2, 1]), samples, horizon=2)
    np.testing.assert_allclose(moves * np.sqrt(2), [0, 5, 3 + 50, 1 + 30, 10])


def test_a_shift_moves_both_thresholds_of_an_ordered_logit():
    moved = shifted(to_log_odds(np.array([[0.25, 0.5, 0.25]])), np.log([3.0]))
    np.testing.assert_allclose(to_probabilities(moved), [[0.1, 0.4, 0.5]])


def test_a_return_is_scaled_by_the_volatility_before_it():
    scaled, volatility = standardised(np.append(np.resize([0.01, -0.01], 30), [0.03, 0.5]))
    assert np.isnan(scaled[:10]).all()
    assert (volatility[30], scaled[30], scaled[31]) == pytest.approx((0.01, 3, 4))


def test_a_fold_holds_no_daily_return_of_its_test_window_and_trains_on_none_of_validation():
    dataset = trainable(walks(6)).runner.dataset
    fold, data = dataset.folds[0], dataset.fold_data(dataset.folds[0])
    days = data.daily.closes.astype("M8[D]")
    assert days[data.daily.abnormal.shape[1] - 1] < fold.test_start <= days[data.daily.abnormal.shape[1]]
    for part, (start, stop) in {
        "train": (fold.train_start, fold.validation_start),
        "validation": (fold.validation_start, fold.test_start),
    }.items():
        targets = reading_of(data).targets(part)
        used = days[np.flatnonzero(targets.calm) % targets.width]
        assert start <= used.min() < used.max() < stop


def test_the_screen_finds_the_trigger_its_sources_and_the_length_of_its_response():
    reading = reading_of(planted_order())
    first, *_ = screen(EventsView(reading.own), reading.targets("train"), reading.targets("validation"))[0]
    assert (first.trigger, sorted(first.sources[:2])) == (2, [0, 1])
    assert np.sum(np.square(first.response.curve[:10])) > 0.97


def test_a_clock_keeps_an_effect_that_begins_on_a_date_from_a_macro_state():
    reading = reading_of(planted_order(needs_easing=True))
    train, validation = reading.targets("train"), reading.targets("validation")
    states = macro_states(reading.macro, reading.data.daily)
    assert screen(EventsView(reading.own), train, validation, states)[0][0].state.kind == "later"

    reading = reading_of(planted_order())
    train, validation = reading.targets("train"), reading.targets("validation")
    train = replace(train, returns=train.returns * (np.arange(len(train.returns)) % train.width > 800))
    assert screen(EventsView(reading.own), train, validation, states) == [[]]


def test_the_patterns_arm_states_the_planted_order_in_words():
    data, arm = planted_order(), get_arm("patterns")
    fit = fit_chain("patterns", data, Training())
    model = arm.load(fit.weights)
    assert list(arm.occurrences(model, data)) == ["c, when a came after b", "c, unless a came after b"]
    assert model.kept[0].when > 0 > model.kept[0].otherwise
    np.testing.assert_array_equal(arm.predict(fit.weights, data, "test"), fit.test)


@pytest.mark.parametrize("name", ["transformer", "patterns"])
def test_a_report_that_falls_due_foretells_a_move(name):
    random, calendar, sequences, labels = np.random.default_rng(0), weekdays(2500), {}, {}
    for asset in map(str, range(20)):
        reports = np.arange(random.integers(63), 2500, 63)
        sequences[asset] = make_events(["report"] * len(reports), calendar.close[reports])
        is_due = (np.arange(2500) - reports[0]) % 63 > 55
        labels[asset] = random.choice([-1, 1], 2500) * (random.random(2500) < np.where(is_due, 0.7, 0.25))
    data = gather(calendar, sequences, labels, every=2)
    control, fit = (fit_chain(each, data, Training()) for each in ("control", name))
    assert log_loss(control.test, data.test) - log_loss(fit.test, data.test) > 0.025
