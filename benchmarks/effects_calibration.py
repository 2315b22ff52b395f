"""`python -m benchmarks.effects_calibration RECIPE` draws events among that study's prices, and prints how often the
calendar-time test finds an effect that is not there, and one that is."""

import argparse
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measure import table
from event_panel import Study
from event_panel.dataset.returns import daily_returns
from event_panel.inference.effects.calendar_time import open_events, tested
from event_panel.inference.effects.measuring import Measured, Sample, Span
from event_panel.inference.effects.models import against_market, against_mean_day, fit_model
from event_panel.inference.effects.occurrences import Cut, Occurrences

HORIZONS, ALPHA, SEED = (1, 5, 20, 60), 0.05, 13
INDUSTRY, EVENTS, PLANTED = 10, 3000, 0.004


class Draws:
    """An industry is a stock and the nine whose abnormal returns are most correlated with its own."""

    def __init__(self, dataset):
        panel, last_day = map(dataset.inputs.bars, dataset.assets), dataset.inputs.last_day
        self.returns = returns = daily_returns(panel, dataset.calendar, last_day, 2, max(HORIZONS))
        self.model = against_market("panel", returns)
        self.member_rows = np.flatnonzero((returns.is_member & returns.is_priced)[: returns.starts[-2]])
        self.series = np.searchsorted(returns.starts, self.member_rows, "right") - 1
        wide = np.full((returns.days, returns.panel), np.nan)
        wide[returns.day[self.member_rows], self.series] = (returns.own - self.model.market.plain[0])[self.member_rows]
        self.industries = np.argsort(-pd.DataFrame(wide).corr(min_periods=250).to_numpy(), axis=1)[:, :INDUSTRY]
        self.members = np.bincount(returns.day[self.member_rows], minlength=returns.days)

    def measured(self, rows, horizon, is_macro=False, model=None):
        """Events that are first seen at these rows, cut into the two halves of the days."""
        returns, rows = self.returns, rows[np.argsort(self.returns.day[rows], kind="stable")]
        model = against_mean_day("panel", returns) if is_macro else model or self.model
        is_late, sessions = np.arange(returns.days) >= returns.days // 2, returns.day[rows] - returns.before
        cuts = [Cut("era", ["early", "late"], is_late[returns.day[rows]] * 1, is_late * 1)]
        series = np.searchsorted(returns.starts, rows, "right") - 1
        events = Occurrences("drawn", is_macro, False, cuts, series, rows, rows, sessions, sessions, rows, rows)
        return Measured(Sample(events, model, fit_model(model, rows, ()), Span(0, horizon)), Span(1, horizon, True))

    def scattered(self, random):
        return random.choice(self.member_rows, EVENTS, replace=False)

    def clustered(self, random, clusters, days):
        leaders = random.choice(len(self.member_rows), clusters)
        series = self.industries[self.series[leaders]]
        day = self.returns.day[self.member_rows[leaders], None] + random.integers(days, size=series.shape)
        return self._rows(series, day).ravel()

    def macro(self, random):
        return self._rows(self.returns.panel, random.choice(np.flatnonzero(self.members), 60, replace=False))

    def planted(self, rows, horizon):
        """Events with a drift after each. It also lifts the mean that other stocks are compared with."""
        returns, before = self.returns, self.measured(rows, horizon)
        opening = np.bincount(before.sample.events.seen[before.picks] + 1, minlength=len(returns.day))
        drift = open_events(opening, horizon) * (PLANTED / horizon) * returns.is_listed
        moved = replace(returns, own=returns.own + drift, corrected=returns.corrected + drift)
        return self.measured(rows, horizon, model=against_market("panel", moved))

    def _rows(self, series, day):
        return self.returns.rows(series, day - self.returns.before)


def p_values(measured):
    """Of the calendar-time test, of the difference between the two halves, and of a t-test over events."""
    summed = measured.raw[measured.picks] if measured.sample.events.is_macro else measured.car[measured.picks]
    naive = abs(summed.mean()) > 1.96 * summed.std(ddof=1) / np.sqrt(len(summed))
    difference = measured.windows(1, 0).estimate().less(measured.windows(1, 1).estimate())
    return tested(measured.windows().estimate(), ALPHA).p_value, tested(difference, ALPHA).p_value, float(not naive)


def rate(found):
    made = found[~np.isnan(found)]
    if not len(made):
        return "no test"
    return f"{100 * np.mean(made <= ALPHA):.1f}" + ("" if len(made) == len(found) else f" (of {len(made)})")


def false_positives(draws, count):
    designs = {
        "300 industries, each on one date": partial(draws.clustered, clusters=300, days=1),
        "300 industries, each within 10 days": partial(draws.clustered, clusters=300, days=10),
        "15 industries, each within 10 days": partial(draws.clustered, clusters=15, days=10),
        "60 macro events": draws.macro,
    }
    for number, (name, draw) in enumerate(designs.items()):
        drawn = [draw(np.random.default_rng([SEED, number, at])) for at in range(count)]
        found = np.array([[p_values(draws.measured(rows, h, draw == draws.macro)) for h in HORIZONS] for rows in drawn])
        for at, test in enumerate(("calendar time", "difference of the halves", "t-test over events")):
            yield [name, test, *map(rate, found[:, :, at].T)]


def power(draws, count):
    designs = [("scattered", draws.scattered, horizon) for horizon in HORIZONS]
    designs.append(("300 industries, each within 10 days", partial(draws.clustered, clusters=300, days=10), 20))
    for number, (name, draw, horizon) in enumerate(designs):
        drawn = (draw(np.random.default_rng([SEED, 100 + number, at])) for at in range(count))
        estimates = (draws.planted(rows, horizon).windows().estimate() for rows in drawn)
        mean, low, high, *_ = np.array([tested(each, ALPHA) for each in estimates]).T
        shares = (low > 0, (low <= PLANTED) & (high >= PLANTED))
        sizes = (mean.mean(), mean.std(), (high - low).mean() / 2)
        yield [name, str(horizon), *(f"{100 * each.mean():.1f}" for each in shares), *(f"{1e4 * x:.1f}" for x in sizes)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "recipe", metavar="RECIPE", help="of real prices. Its events are not used, and it is not locked"
    )
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    with TemporaryDirectory() as home:
        given = Draws(Study(options.recipe, home=home).runner.dataset)
    horizons = [f"{each} sessions" for each in HORIZONS]
    table("False positives, in %", ["Events", "Test", *horizons], false_positives(given, options.draws))
    header = ["Events", "Sessions", "Found, %", "Covered, %", "Mean, bp", "Its deviation", "Half the interval"]
    table("40 bp planted after 3,000 events", header, power(given, options.draws))
