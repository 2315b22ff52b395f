"""The daily returns that the networks and the patterns learn from. A fold holds those before its test window alone."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from event_panel.core.series import Array, Bars, Calendar
from event_panel.dataset.folds import Fold
from event_panel.dataset.returns import log_returns, market_returns

# In a market that is subtracted. A smaller panel's mean would hold too much of each asset's own return.
FEWEST_ASSETS = 5
BETA_HALF_LIFE, VOLATILITY_HALF_LIVES = 120, (10, 60)  # in sessions
WARM_UP = 10  # returns
LARGEST = 4.0  # a standardised return is cut off here, so that one bad price cannot rule a fit
SMALLEST_VOLATILITY = 1e-3


@dataclass(frozen=True)
class DailyReturns:
    """A row is an asset and a column a session, from the panel's first day. It holds the return into that session."""

    abnormal: Array  # the log return less beta times the market's, over `volatility`. NaN unless the asset is a member
    volatility: Array  # of that difference, as known at the close before
    market: Array  # the market's log return over its own volatility
    closes: Array  # of the sessions. In a fold these go on to the last test sample
    validation_start: int = 0  # in a fold, the first column that training may not use

    @classmethod
    def of(cls, panel: Collection[Bars], market: Array, calendar: Calendar, first_day: np.datetime64) -> Self:
        """`market` has the members' mean log return on each of the calendar's sessions."""
        common = np.nan_to_num(market_returns(panel, calendar, log_returns, least=FEWEST_ASSETS)[0])
        first = int(calendar.index(first_day))
        series = np.array([_asset_series(bars, common, calendar)[:, first:] for bars in panel])
        return cls(series[:, 0], series[:, 1], standardised(market)[0][first:], calendar.close[first:])

    def of_fold(self, fold: Fold, assets: list[int], last_close: np.datetime64, calendar: Calendar) -> Self:
        """Return some assets' returns from the start of a fold's training up to its test window."""
        borders = [fold.train_start, fold.validation_start, fold.test_start]
        start, validation, stop = (calendar.index(borders) - np.searchsorted(calendar.close, self.closes[0])).clip(
            min=0
        )
        abnormal, market = self.abnormal[assets, :stop], self.market[:stop].copy()
        abnormal[:, : start + 1] = market[: start + 1] = np.nan
        closes = self.closes[: max(stop, np.searchsorted(self.closes, last_close) + 1)]
        return type(self)(abnormal, self.volatility[assets, :stop], market, closes, int(validation))


def _asset_series(bars: Bars, market: Array, calendar: Calendar) -> Array:
    session = calendar.index(bars.date)
    own, was_member = np.full(len(market), np.nan), np.zeros(len(market) + 1, bool)
    own[session], was_member[session + 1] = log_returns(bars, session), bars.member
    common = np.where(np.isnan(own), np.nan, market)
    slope = _mean_before(own * common, BETA_HALF_LIFE) / (_mean_before(common**2, BETA_HALF_LIFE) + 1e-12)
    excess = own - (0.3 + 0.7 * np.nan_to_num(slope, nan=1)) * common  # beta is shrunk towards 1
    abnormal, volatility = standardised(excess)
    return np.array([np.where(was_member[:-1], abnormal, np.nan), volatility], np.float32)


def standardised(returns: Array) -> tuple[Array, Array]:
    """Return the returns over the volatility of those before them, and that volatility."""
    variance = np.mean([_mean_before(returns**2, half_life) for half_life in VOLATILITY_HALF_LIVES], axis=0)
    volatility = np.maximum(np.sqrt(variance), SMALLEST_VOLATILITY)
    return (returns / volatility).clip(-LARGEST, LARGEST), volatility


def _mean_before(values: Array, half_life: float) -> Array:
    """Return the exponentially weighted mean of the known values before each one. It is NaN during the warm-up."""
    import pandas as pd

    return pd.Series(values).ewm(halflife=half_life, min_periods=WARM_UP, ignore_na=True).mean().shift().to_numpy()
