"""`python -m benchmarks.effects_worlds` runs the event study, at its defaults, on worlds that are built to fool it.

It also plants true effects. `--prices RECIPE` takes the returns from that study's assets.
"""

import argparse
import logging
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measure import table
from event_panel import Study
from event_panel.inference.effects.tables import effect_tables
from event_panel.inference.effects.wording import is_like_other_days
from event_panel.sources.exchanges import trading_calendar

DAYS, ASSETS, ALPHA = 2500, 60, 0.05
SESSIONS = trading_calendar("XNYS", np.datetime64("2005-01-01"), np.datetime64("2016-01-01")).date
DATES = SESSIONS[np.datetime64("2005-01-01") <= SESSIONS][:DAYS]
IS_EASING = np.datetime64("2007-09-18") <= DATES  # the last rate move is a cut from then on


class World:
    """Daily returns, (days, assets), and events that are each first seen at a close."""

    def __init__(self, seed, real):
        self.random = random = np.random.default_rng(seed)
        self.returns = random.normal(3e-4, 0.01, (DAYS, 1)) + 0.0116 * random.standard_t(5, (DAYS, ASSETS))
        if real is not None:
            self.returns = random.permutation(real, axis=1)[:, :ASSETS]
        self.noise, self.events, self.settings = np.ones((DAYS, ASSETS)), {}, {}

    def event(self, name, rate=0.01, assets=slice(None)):
        self.events[name] = np.zeros((DAYS, ASSETS), bool)
        self.events[name][:, assets] = (self.random.random((DAYS, ASSETS)) < rate)[:, assets]
        return self.events[name]

    def drift(self, marks, basis_points, sessions=20):
        self.returns = self.returns + later(marks, 1, sessions) * basis_points / sessions / 1e4

    def effects(self):
        close = pd.DataFrame(100 * np.cumprod(1 + self.returns, axis=0) * self.noise, pd.Index(DATES, name="date"))
        prices = close.add_prefix("A").melt(ignore_index=False, var_name="asset", value_name="close").dropna()
        streams = {}
        for name, marks in self.events.items():
            day, asset = np.nonzero(marks)
            rows = {"asset": [f"A{at}" for at in asset], "known_at": [f"{each}T15:00Z" for each in DATES[day]]}
            streams[name] = pd.DataFrame(rows)
        settings = {"events": {name: {"release": name} for name in streams}} | self.settings
        settings["streams"] = streams | settings.get("streams", {})
        with TemporaryDirectory() as folder:
            options = {"folder": f"{folder}/study", "home": f"{folder}/home", "workers": 1, "progress": False}
            label = {"horizon": 5, "up": 0.03, "down": -0.03}
            runner = Study.from_frames(prices.reset_index(), name="world", label=label, **options, **settings).runner
            return effect_tables(runner.recipe, runner.dataset, DATES[-1])["effects"].to_pandas()


def later(marks, first, last):
    """How many marks lie `first` to `last` sessions before each day."""
    return sum(np.pad(marks, ((lag, 0), (0, 0)))[:DAYS].astype(int) for lag in range(first, last + 1))


def has_effect(effects, event):
    return (effects.query("event == @event and cut == 'all'")["q_value"] <= ALPHA).any()


def has_difference(effects, *cuts):
    rows = effects[effects["cut"].isin(cuts) & (effects["difference_q"] <= ALPHA)]
    return not (rows["chosen_bp"] * rows["difference_bp"] <= 0).all()


def a_drifts_and_b_is_noise(world):
    world.drift(world.event("a"), 400)
    world.event("b", 0.02)
    return has_difference(world.effects(), "after")


def both_drift_and_b_often_follows_a(world):
    a, b = world.event("a"), world.event("b")
    b |= (later(a, 1, 5) > 0) & (world.random.random(a.shape) < 0.12)
    world.drift(a, 400, sessions=10)
    world.drift(b, 200)
    return has_difference(world.effects(), "after")


def files_end_after_a_fall_of_80_percent(world):
    outcome = later(world.event("distress", 0.004), 10, 10) > 0
    fails = outcome & (world.random.random(outcome.shape) < 0.06)
    world.returns = (1 + world.returns) * np.where(fails, 0.2, 1 + outcome * 0.8 * 0.06 / 0.94) - 1  # a fair gamble
    world.noise[later(fails, 1, 1).cumsum(axis=0) > 0] = np.nan
    return has_effect(world.effects(), "distress")


def four_constant_effects_differ_by_era_or_state(world):
    for name in "abcd":
        world.drift(world.event(name), 200, sessions=5)
    world.settings = {"macro": {"calendar": "us"}}
    return has_difference(world.effects(), "era", "macro")


def the_market_drifts_by_state_and_a_macro_event_is_noise(world):
    world.returns = world.returns + np.where(IS_EASING, 0.001, -0.002)[:, None]
    days = pd.DataFrame({"known_at": [f"{each}T15:00Z" for each in world.random.choice(DATES, 200, replace=False)]})
    world.settings = {
        "streams": {"noise": days},
        "macro": {"calendar": "us", "events": {"noise": {"release": "noise"}}},
    }
    return has_difference(world.effects().query("event == 'noise'"), "era", "macro")


def a_spread_of_4_percent(world):
    world.noise[:, :15] = world.random.choice([0.98, 1.02], (DAYS, 15))
    world.event("news", 0.03, slice(15))
    return has_effect(world.effects(), "news")


def one_penny_stock_in_the_panel(world):
    world.returns[:, 0], world.noise[:, 0] = 0, world.random.choice([1e-4, 2e-4, 3e-4], DAYS)
    world.event("news", assets=slice(1, None))
    return has_effect(world.effects(), "news")


def _on_later_winners(world):
    world.event("news", 0.03, np.argsort(np.log1p(world.returns).sum(axis=0))[-10:])
    return world.effects().query("cut == 'all' and q_value <= @ALPHA")


def random_dates_on_later_winners(world):
    return len(_on_later_winners(world)) > 0


def the_same_without_the_caution(world):
    clearest = _on_later_winners(world).nsmallest(1, "p_value")
    return not all(map(is_like_other_days, clearest.to_dict("records")))


def a_drift_of_60_bp(world):
    world.drift(world.event("news"), 60)
    return has_effect(world.effects(), "news")


def a_drift_of_100_bp_and_one_close_times_100(world):
    world.drift(world.event("news"), 100)
    world.noise[world.random.integers(DAYS), world.random.integers(ASSETS)] = 100
    return has_effect(world.effects(), "news")


def a_drift_of_50_bp_among_ten_types(world):
    for name in range(10):
        world.event(f"e{name}")
    world.drift(world.events["e0"], 50)
    return has_effect(world.effects(), "e0")


def the_same_as_the_primary_effect(world):
    world.settings = {"effects": {"primary": {"event": "e0", "horizon": 20}}}
    return a_drift_of_50_bp_among_ten_types(world)


def a_drift_of_150_bp_in_one_state(world):
    world.drift(world.event("news") & IS_EASING[:, None], 150)
    world.settings = {"macro": {"calendar": "us"}}
    return has_difference(world.effects().query("event == 'news'"), "macro")


def b_adds_200_bp_after_a(world):
    world.drift(world.event("b", 0.02) & (later(world.event("a"), 1, 20) > 0), 200)
    return has_difference(world.effects().query("event == 'b' and level == 'a'"), "after")


WORLDS = {
    "False findings": [
        a_drifts_and_b_is_noise,
        both_drift_and_b_often_follows_a,
        files_end_after_a_fall_of_80_percent,
        four_constant_effects_differ_by_era_or_state,
        the_market_drifts_by_state_and_a_macro_event_is_noise,
        a_spread_of_4_percent,
        one_penny_stock_in_the_panel,
        random_dates_on_later_winners,
        the_same_without_the_caution,
    ],
    "True findings": [
        a_drift_of_60_bp,
        a_drift_of_100_bp_and_one_close_times_100,
        a_drift_of_50_bp_among_ten_types,
        the_same_as_the_primary_effect,
        a_drift_of_150_bp_in_one_state,
        b_adds_200_bp_after_a,
    ],
}


def real_returns(recipe):
    """Those of the assets that have a price on each of the days."""
    with TemporaryDirectory() as home:
        close = Study(recipe, home=home).prices.pivot(index="date", columns="asset", values="close")
    return close.reindex(pd.DatetimeIndex(DATES)).dropna(axis=1).pct_change().fillna(0).to_numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORLD", help="default: all")
    parser.add_argument("--prices", metavar="RECIPE", help=f"with {ASSETS} or more assets from 2005 to 2014")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=5000, help="the first")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    real, seeds = options.prices and real_returns(options.prices), range(options.seed, options.seed + options.draws)
    for title, worlds in WORLDS.items():
        chosen = (each for each in worlds if each.__name__ in (options.names or [each.__name__]))
        rows = ([each.__name__, str(sum(bool(each(World(seed, real))) for seed in seeds))] for each in chosen)
        table(title, ["World", f"Draws of {options.draws} with a finding"], rows)
