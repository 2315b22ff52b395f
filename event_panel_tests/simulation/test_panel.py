import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from event_panel.simulation.worlds import Design, draw_world


def draw(world, seed=0, **options):
    return draw_world(Design(world, **options), 5000, seed)


def labels(panel):
    change = (panel.close[20:] / panel.close[:-20] - 1)[::5]
    return (change >= 0.05).astype(int) - (change <= -0.05)


@pytest.mark.parametrize(("world", "effect"), [("sequence", 0.05), ("sequence", 0.01), ("macro", 0.05)])
def test_the_planted_gain_is_the_one_asked_for_and_recorded(world, effect):
    panel = draw(world, effect=effect)
    measured = mutual_info_score(panel.signal[:-20:5].ravel(), labels(panel).ravel())
    assert panel.oracle_gain == pytest.approx(measured)
    assert measured == pytest.approx(effect, rel=0.2)


def test_the_null_world_has_a_market_factor_and_drifting_volatility_but_no_drift():
    panel = draw("null")
    returns = np.diff(np.log(panel.close), axis=0)
    assert np.corrcoef(returns.T)[np.triu_indices(40, 1)].mean() == pytest.approx(0.3, abs=0.05)
    monthly = returns[:4980].reshape(-1, 20, 40).std(axis=(1, 2))
    assert np.corrcoef(monthly[1:], monthly[:-1])[0, 1] > 0.6
    assert (panel.daily_drift, panel.oracle_gain) == (0, 0)
    assert mutual_info_score(panel.event[:-20:5].ravel(), labels(panel).ravel()) < 2e-4


def test_the_sequence_signal_is_the_order_of_the_last_two_events_and_no_single_event_tells_it():
    panel = draw("sequence")
    history, expected = "", []
    for code in panel.event[:, 0]:
        history += "abc"[code] if code >= 0 else ""
        expected.append({"ab": 1, "bc": 1, "ca": 1, "ba": -1, "cb": -1, "ac": -1}.get(history[-2:], 0))
    assert panel.signal[:, 0].tolist() == expected
    latest = pd.DataFrame(panel.event).replace(-1, np.nan).ffill().fillna(-1).to_numpy(int)
    assert mutual_info_score(latest[:-20:5].ravel(), labels(panel).ravel()) < 2e-3


@pytest.mark.parametrize("market_wide", [False, True])
def test_the_macro_signal_follows_from_what_was_announced(market_wide):
    panel = draw("macro", market_wide=market_wide)
    moves = {session: np.sign(value) for session, _, value in panel.announcements if value}
    regime, news, expected = 0, 0, []
    for session, code in enumerate(panel.event[:, 0]):
        regime, news = moves.get(session, regime), {0: 1, 1: -1, 2: 0}.get(code, news)
        expected.append(regime if market_wide else regime * news)
    assert panel.signal[:, 0].tolist() == expected


def test_a_signal_moves_only_later_returns_and_nothing_else_differs():
    weak, strong = draw("macro", effect=0.01), draw("macro", effect=0.1)
    extra = np.diff(np.log(strong.close / weak.close), axis=0)
    np.testing.assert_array_equal(np.sign(extra.round(12)), weak.signal[:-1])
    usual = np.median(np.abs(extra[weak.signal[:-1] != 0]))
    assert usual == pytest.approx(strong.daily_drift - weak.daily_drift, rel=0.3)


def test_the_cooccurrence_signal_is_whether_exactly_one_of_two_events_is_recent():
    panel = draw("cooccurrence", assets=2)
    events = pd.Series(panel.event[:, 0])

    def signal(window):
        has_a, has_b = ((events == code).rolling(window, min_periods=1).max() for code in (0, 1))
        return np.where(has_a != has_b, 1, -1).tolist()

    assert panel.signal[:, 0].tolist() in map(signal, (30, 40, 50))


def test_garch_returns_cluster_in_size_and_have_no_drift():
    panel = draw("garch", assets=5)
    returns = np.diff(np.log(panel.close[:, 0]))
    assert np.corrcoef(np.abs(returns[1:]), np.abs(returns[:-1]))[0, 1] > 0.08
    assert abs(np.corrcoef(returns[1:], returns[:-1])[0, 1]) < 0.05
    assert panel.daily_drift == 0
