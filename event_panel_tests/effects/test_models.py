"""Each model and statistic against a slow version, on a panel with a bouncing asset and one that ends."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from event_panel import Study
from event_panel.inference.effects.classic import _rank_totals
from event_panel_tests.effects.reference import SlowStudy, classic_tests
from event_panel_tests.support import sessions, write

pytestmark = pytest.mark.xdist_group("models")

DAYS, WINDOWS, MODELS = 700, [(-1, 1), (2, 10)], ["factors", "market_model", "beta", "panel"]
DATES, RANDOM = sessions(DAYS, "2010-01-04"), np.random.default_rng(0)
FACTORS = pd.DataFrame(RANDOM.normal(0, 1, (DAYS, 2)).round(2), columns=["Mkt-RF", "SMB"]).assign(RF=0.01)
MOVES = FACTORS.to_numpy() @ RANDOM.uniform(0.5, 1.5, (3, 5)) / 100 + RANDOM.normal(0, 0.01, (DAYS, 5))
CLOSE = pd.DataFrame(100 * np.cumprod(1 + MOVES, axis=0), columns=list("ABCDE"))
CLOSE["A"] *= RANDOM.choice([0.97, 1.03], DAYS)
CLOSE.loc[605:, "E"] = np.nan
# Several assets share each day, and E ends within the window of its last event.
NEWS = pd.DataFrame([(asset, day) for day in range(120, 601, 40) for asset in "ABCDE"], columns=["asset", "day"])
NEWS["side"] = np.arange(len(NEWS)) % 2
SLOW = SlowStudy(CLOSE, FACTORS / 100, ["A"])


@cache
def slow(model, side, first, last):
    rows = NEWS[NEWS["side"] == side]
    found = (SLOW.event(asset, day, model, first, last) for asset, day in zip(rows["asset"], rows["day"], strict=True))
    return pd.DataFrame(filter(None, found))


def measured(folder, against):
    files = {
        "prices.csv": CLOSE.assign(date=DATES),
        "factors.csv": pd.concat([pd.DataFrame({"date": DATES}), FACTORS], axis=1),
        "news.csv": NEWS.assign(known_at=DATES[NEWS["day"]]).drop(columns="day"),
    }
    recipe = write(
        folder,
        files,
        label=None,
        prices={"path": "prices.csv", "layout": "wide"},
        factors={"path": "factors.csv"},
        streams={"news": {"path": "news.csv", "trust_known_at": True}},
        events={"news": {"release": "news", "value": "side", "edges": [0.5], "names": ["0", "1"]}},
        effects={
            "windows": list(map(list, WINDOWS)),
            "horizons": [3],
            "against": against,
            "contrasts": {"gap": ["news.1", "news.0"]},
        },
    )
    made = Study(recipe, home=folder / "home", progress=False)
    made.effects()
    return made


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("models"), MODELS)


@pytest.mark.parametrize("model", MODELS[:3])
def test_each_events_returns_and_their_means_equal_those_from_statsmodels(made, model):
    each, means = (table[table["against"] == model] for table in (made.event_returns, made.window_effects))
    for first, last in WINDOWS:
        rows, expected = means.query("cut == 'all' and day_from == @first").set_index("event"), []
        for side in (0, 1):
            own, events = each.query(f"event == 'news.{side}' and day_from == @first"), slow(model, side, first, last)
            assert set(own["reason"].dropna()) == {"the estimation window has too few returns"}
            np.testing.assert_allclose(own[["car_bp", "bhar_bp"]].dropna(), 1e4 * events[["car", "bhar"]], atol=1e-6)
            expected.append(1e4 * np.append(events[["tested", "car", "bhar"]].mean(), events["car"].median()))
        found = rows.loc[["news.0", "news.1", "gap"], ["mean_bp", "car_bp", "bhar_bp", "median_bp"]]
        np.testing.assert_allclose(found, [*expected, expected[1] - expected[0]], atol=1e-6)
        assert rows["q_value"].notna().tolist() == [model == "factors"] * 3


@pytest.mark.parametrize("model", ["factors", "panel"])
def test_the_classic_statistics_equal_slow_ones(made, model, tmp_path):
    tests = (made if model == "factors" else measured(tmp_path, model)).effect_tests.set_index("test")
    for first, last in WINDOWS:
        found, sides = tests.query("day_from == @first"), [slow(model, side, first, last) for side in (1, 0)]
        own, expected = found.query("event == 'news.0'"), classic_tests(sides[1], first, last, range(-1, 11))
        if model == "panel":  # which needs no estimation window, so that the plain t has more events
            del expected["t"]
        assert own["statistic"][list(expected)].to_dict() == pytest.approx(expected)
        assert own["p_value"]["sign"] == pytest.approx(2 * stats.norm.sf(abs(expected["sign"])))
        welch = stats.ttest_ind(*(each["scar"] for each in sides), equal_var=False)
        assert found.query("event == 'gap'").loc["bmp", ["statistic", "p_value"]].tolist() == pytest.approx(welch)


def test_ranks_allow_for_ties_and_gaps():
    values = np.array([[3, -1, 2, 0.5], [0.0, -0.0, 1, 1], [np.nan, 5, -4, 6]])
    sums, counts = _rank_totals(values)
    np.testing.assert_allclose(sums, [0.3 - 0.2, -0.3 - 0.2 + 0, 0.1 + 0.2 - 0.25, -0.1 + 0.2 + 0.25], atol=1e-12)
    assert counts.tolist() == [2, 3, 3, 3]


def test_alpha_is_the_intercept_of_the_long_short_portfolio(made):
    excess, legs = SLOW.corrected.sub(FACTORS["RF"] / 100, axis=0).fillna(0), []
    for side in (1, 0):
        rows = NEWS[(NEWS["side"] == side) & (NEWS["day"] > 140)].itertuples()
        legs.append(pd.DataFrame([excess[row.asset].loc[row.day + 2 : row.day + 10] for row in rows]).mean())
    spread = (legs[0] - legs[1]).dropna()
    fit = sm.OLS(spread, sm.add_constant(FACTORS.drop(columns="RF").loc[spread.index] / 100)).fit()
    found = made.window_effects.query("event == 'gap' and cut == 'all'").dropna(subset="alpha_bp")
    assert found[["day_from", "against"]].to_numpy().tolist() == [[2, "factors"]]
    assert found["alpha_bp"].item() == pytest.approx(9e4 * fit.params["const"])
    assert 0 < found["alpha_p"].item() < 1


def test_a_cumulative_path_starts_at_0_before_the_event_and_passes_through_it(made):
    path = made.cumulative_paths.query("event == 'news.0'").set_index("day")["mean_bp"]
    assert (path.index[0], path.iloc[0]) == (-21, 0)
    for last in (-5, 10):
        assert path[last] == pytest.approx(1e4 * slow("factors", 0, -20, last)["tested"].mean())
