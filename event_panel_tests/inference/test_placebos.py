from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from event_panel.dataset.sequences import canonical, make_events
from event_panel.inference.placebos import Ranking, placebo_calendar, placebos_needed
from event_panel_tests.inference.invented import meetings

LAST = np.datetime64("2025-12-31")


@pytest.fixture(scope="module")
def real():
    table = pd.read_csv(files("event_panel") / "data" / "us.csv").query("announced_at < '2026'")
    known_at = pd.to_datetime(table["announced_at"], format="ISO8601").to_numpy()
    return make_events(table["event"], known_at, table["value"].to_numpy(), macro=True)


@pytest.fixture(scope="module")
def placebos(real):
    return [placebo_calendar(real, LAST, number) for number in range(400)]


def moves(calendar):
    return calendar.take(np.isin(calendar.event, ["rate_hike", "rate_cut"]))


def regime(calendar):
    """The sign of the latest move, month by month."""
    months = np.arange("1996-01", "2025-12", dtype="datetime64[M]").astype("datetime64[us]")
    latest = np.searchsorted(moves(calendar).known_at, months) - 1
    return np.where(moves(calendar).event[latest] == "rate_hike", 1.0, -1.0)


def test_placebos_keep_each_events_rate(real, placebos):
    counts = [np.bincount(each.code, minlength=len(real.names)) for each in placebos]
    assert np.mean(counts, axis=0) == pytest.approx(np.bincount(real.code), rel=0.15, abs=0.5)


def test_placebos_keep_the_cycles_of_hikes_and_cuts(real, placebos):
    def repeats(calendar):
        return np.mean(moves(calendar).code[1:] == moves(calendar).code[:-1])

    assert repeats(real) > 0.85
    assert np.mean([repeats(each) for each in placebos]) == pytest.approx(repeats(real), abs=0.04)


def test_placebos_say_nothing_of_the_real_regime_and_are_no_shifted_copies(real, placebos):
    agreement = [np.corrcoef(regime(real), regime(each))[0, 1] for each in placebos]
    assert abs(np.mean(agreement)) < 0.05
    twice = bytes(np.tile(real.code, 2).astype(np.uint8))
    assert not any(bytes(each.code[:150].astype(np.uint8)) in twice for each in placebos)


def test_placebos_are_seeded_and_keep_values_with_their_events(real, placebos):
    assert canonical(placebo_calendar(real, LAST, 0)) == canonical(placebos[0])
    assert len({canonical(each) for each in placebos}) == len(placebos)
    for each in placebos:
        assert each.is_macro.all()
        assert (each.value[each.event == "rate_cut"] < 0).all()
        assert each.known_at[-1] < LAST + 1


def test_later_announcements_do_not_shape_a_placebo():
    last = np.datetime64("2008-01-01")
    assert canonical(placebo_calendar(meetings(80), last, 3)) == canonical(placebo_calendar(meetings(), last, 3))


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_calendar_of_next_to_nothing_gives_as_little(count):
    sizes = [len(placebo_calendar(meetings(count), LAST, number)) for number in range(300)]
    assert np.mean(sizes) == pytest.approx(count, rel=0.15)


def test_placebos_needed():
    assert [placebos_needed(alpha) for alpha in (0.05, 0.01, 0.1, 0.03)] == [19, 99, 9, 33]


@pytest.mark.parametrize(
    ("count", "better", "run", "p_value"),
    [(19, [], 19, 0.05), (19, [4], 6, 2 / 7), (19, [18], 19, 0.1), (39, [0], 39, 0.05), (39, [0, 7], 8, 1 / 3)],
)
def test_the_ranking_stops_once_it_is_lost(count, better, run, p_value):
    ranking = Ranking(1.0)
    while numbers := ranking.next_batch(count, 0.05):
        ranking = Ranking(1.0, (*ranking.gains, *(float(n in better) for n in numbers)))
    assert (len(ranking.gains), ranking.p_value) == (run, pytest.approx(p_value))
