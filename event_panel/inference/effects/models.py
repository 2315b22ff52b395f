"""Models of the normal return, and their parameters for each event."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from event_panel.core.series import Array, Calendar
from event_panel.dataset.returns import Market, Returns
from event_panel.sources import FactorTable
from event_panel.sources.factors import RISK_FREE

LEAST_SHARE = 0.48  # of the estimation window's returns must be known: 120 of 250


@dataclass(frozen=True)
class Model:
    """An asset's normal return is the sum of some series, each times the event's loading on it."""

    name: str
    returns: Returns
    market: Market  # its `plain` and `corrected` are (series, days) or, for the other members, (1, rows)
    fixed: int  # how many of the first series have the loading 1. The other loadings are estimated
    has_intercept: bool = False  # in the textbook's abnormal return. The tested one never has it

    @property
    def is_fitted(self) -> bool:
        return self.fixed < len(self.market.plain)

    @property
    def is_by_day(self) -> bool:
        return len(self.market.is_known) == self.returns.days

    def by_row(self, values: Array) -> Array:
        """One of the market's arrays, with an entry for each row of the returns."""
        return values.take(self.returns.day, axis=-1) if self.is_by_day else values

    @cached_property
    def is_known(self) -> Array:
        """By row, whether the market's return is known. After an asset's last price it is not needed."""
        return np.asarray(self.by_row(self.market.is_known) | ~self.returns.is_listed)

    @cached_property
    def is_priced(self) -> Array:
        return np.asarray(self.by_row(self.market.is_priced) | ~self.returns.is_listed)

    @cached_property
    def is_daily(self) -> Array:
        """By row, whether both the asset's and the market's return are known, and over one session."""
        returns, is_priced = self.returns, self.returns.is_priced & self.is_priced
        return np.asarray(returns.is_known & self.is_known & returns.is_listed & is_priced & np.roll(is_priced, 1))

    def is_irregular(self, starts: Array, count: int) -> Array:
        """Whether any of `count` rows from each start on lacks a return over one session."""
        return np.asarray(self._irregular[starts + count - 1] != self._irregular[starts - 1])

    @cached_property
    def _irregular(self) -> Array:
        return (~self.is_daily).cumsum(dtype=np.int32)

    @cached_property
    def running(self) -> Array:
        """The running sums of the market's series."""
        return np.asarray(self.market.plain.cumsum(axis=1))

    @cached_property
    def unknown(self) -> tuple[Array, Array]:
        """By row, the running counts of the asset's and the market's unknown returns."""
        return (~self.returns.is_known).cumsum(dtype=np.int32), (~self.is_known).cumsum(dtype=np.int32)

    def normal(self, loadings: Array, places: Array, count: int, corrected: bool = False) -> Array:
        """(windows, count) normal returns without the intercept. `places` are their first days, or else first rows."""
        series = self.market.corrected if corrected else self.market.plain
        if not self.is_fitted:
            return np.asarray(windows(series[0], count)[places])
        first, last = places.min(), places.max()
        if last - first > count * len(series):
            return np.asarray(np.einsum("es,sed->ed", loadings, windows(series, count)[:, places]))
        product = loadings @ series[:, first : last + count]  # quicker, where the windows nearly coincide
        return np.asarray(windows(product, count)[np.arange(len(places)), places - first])


class Fit(NamedTuple):
    """A model's parameters for each event. They are NaN where the estimation window has too few returns."""

    loadings: Array  # (events, series)
    intercept: Array  # 0 in a model without one
    inverse: Array  # of the regression's X'X, with the intercept first

    def take(self, events: Array | slice) -> "Fit":
        return Fit(*(each[events] for each in self))


def windows(values: Array, count: int) -> Array:
    """A view in which each entry of the last axis is the run of `count` values that starts there."""
    shape = (*values.shape[:-1], values.shape[-1] - count + 1, count)
    return np.ndarray(shape, values.dtype, values, strides=(*values.strides, values.itemsize))


def against_market(name: str, returns: Returns, benchmark: int | None = None) -> Model:
    """Any model but `factors`. The market is the series `benchmark`, or else the day's other members."""
    market = returns.other_members() if benchmark is None else returns.by_day(benchmark)
    market = market._replace(plain=market.plain[None], corrected=market.corrected[None])
    return Model(name, returns, market, int(name in ("panel", "benchmark")), name == "market_model")


def against_factors(returns: Returns, factors: FactorTable, calendar: Calendar) -> Model:
    _, sessions, rows = np.intersect1d(calendar.date[: returns.days - returns.before], factors.date, True, True)
    series, is_known = np.zeros((len(factors.columns), returns.days)), np.zeros(returns.days, bool)
    series[:, sessions + returns.before] = [factors.columns[name][rows] for name in (RISK_FREE, *factors.names)]
    is_known[sessions + returns.before] = True
    return Model("factors", returns, Market(series, series, is_known, np.ones(returns.days, bool)), 1, True)


def against_mean_day(name: str, returns: Returns) -> Model:
    """The model for macro events, whatever its name: the panel's mean return on all days."""
    panel, always = returns.panel_days, np.ones(returns.days, bool)
    means = (np.full((1, returns.days), each.sum() / max(panel.is_known.sum(), 1)) for each in panel[:2])
    return Model(name, returns, Market(next(means), next(means), always, always), 1)


def least_returns(estimation: Sequence[int]) -> int:
    return round(LEAST_SHARE * (estimation[1] - estimation[0] + 1))


def fit_model(model: Model, days_0: Array, estimation: Sequence[int]) -> Fit:
    """Least squares with an intercept, over the estimation window of each of the rows `days_0`."""
    events, plain = len(days_0), model.market.plain
    if not model.is_fitted:
        return Fit(np.ones((events, len(plain))), np.zeros(events), np.empty((events, 0, 0)))
    target = model.returns.own - model.by_row(plain[0]) if model.fixed else model.returns.own
    columns = [each * model.is_daily for each in (1.0, *map(model.by_row, plain[model.fixed :]), target)]
    before, last = ((days_0 + offset).clip(0) for offset in (estimation[0] - 1, estimation[1]))
    products, running = np.empty((len(columns), len(columns), events)), np.empty(len(target))
    for one, other in list(combinations_with_replacement(range(len(columns)), 2))[:-1]:
        np.cumsum(columns[one] * columns[other] if one else columns[other], out=running)
        products[one, other] = products[other, one] = running[last] - running[before]
    del columns
    is_solvable = products[0, 0] >= max(least_returns(estimation), len(plain) + 5)
    inverse = _inverted(products[:-1, :-1]).transpose(2, 0, 1)
    estimates = np.where(is_solvable[:, None], np.einsum("eab,eb->ea", inverse, products[:-1, -1].T), np.nan)
    loadings = np.column_stack([np.ones((events, model.fixed)), estimates[:, 1:]])
    return Fit(loadings, estimates[:, 0] * model.has_intercept, inverse)


def _inverted(grams: Array) -> Array:
    """Invert (size, size, events) matrices X'X in place, by Gauss-Jordan steps. A singular one becomes NaN.

    NumPy's `inv` takes them one at a time, and fails for all if one is singular.
    """
    for at, diagonal in enumerate(grams.diagonal().T.copy()):
        pivot = np.where(grams[at, at] > 1e-9 * diagonal, grams[at, at], np.nan)
        column, grams[:, at], grams[at, at] = grams[:, at].copy(), 0, 1
        grams[at] /= pivot
        for other in set(range(len(grams))) - {at}:
            grams[other] -= column[other] * grams[at]
    return grams
