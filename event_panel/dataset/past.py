"""What a sample can know without events: the control's inputs.

A bar is known at its close, and a sample sees what was known strictly before. So all of these end at the close before.
"""

import numpy as np

from event_panel.core.series import Array, Bars, Calendar
from event_panel.dataset.labels import CLASSES, Labels
from event_panel.dataset.returns import log_returns

EVER = 10**6  # a window, in sessions, that holds any history
VOLATILITY_WINDOWS = (2, 5, 10, 21, 63, 252, EVER)
RETURN_WINDOWS = (5, 21, 252)
RELATIVE_VOLATILITY_WINDOWS = (21, 252)
MARKET_VOLATILITY_WINDOWS = (5, 21, 63)
MARKET_RETURN_WINDOWS = (21, 252)
# Of the return less the market's. They lie so close that a sum of them stands in for any window between.
MOMENTUM_WINDOWS = (1, 2, 5, 10, 15, 21, 30, 42, 63, 90, 126, 189, 252, 504)
SMALLEST_VARIANCE = 1e-8
INPUTS = (
    *(f"volatility_{'ever' if days == EVER else days}" for days in VOLATILITY_WINDOWS),
    *(f"return_{days}" for days in RETURN_WINDOWS),
    *(f"relative_volatility_{days}" for days in RELATIVE_VOLATILITY_WINDOWS),
    *(f"market_volatility_{days}" for days in MARKET_VOLATILITY_WINDOWS),
    *(f"market_return_{days}" for days in MARKET_RETURN_WINDOWS),
    "own_move_odds",
    "own_up_odds",
    *(f"momentum_{days}" for days in MOMENTUM_WINDOWS),
)
RECORDED_INPUTS = len(INPUTS) - len(MOMENTUM_WINDOWS)  # those that a fold's recorded digest covers


def past_inputs(bars: Bars, labels: Labels, market: Array, calendar: Calendar, dates: Array) -> Array:
    """(samples, INPUTS) for an asset's samples on these dates. NaN where nothing is known yet."""
    session, rows = calendar.index(bars.date), np.searchsorted(bars.date, dates)
    returns = log_returns(bars, session)
    own, relative = _Before(returns, rows), _Before(returns - market[session], rows)
    common = _Before(market, session[rows])
    ends = (labels.end_date[labels.resolved & (labels.label == label)] for label in CLASSES)
    down, flat, up = (np.searchsorted(each, dates) for each in ends)  # the labels that had ended before each day
    # Two labels' worth of days on each side keeps the first few outcomes from counting for much.
    prior = 2 * (calendar.index(labels.end_date[rows]) - session[rows])
    columns = [
        *map(own.log_volatility, VOLATILITY_WINDOWS),
        *map(own.scaled_return, RETURN_WINDOWS),
        *map(relative.log_volatility, RELATIVE_VOLATILITY_WINDOWS),
        *map(common.log_volatility, MARKET_VOLATILITY_WINDOWS),
        *map(common.scaled_return, MARKET_RETURN_WINDOWS),
        np.log((down + up + prior) / (flat + prior)),
        np.log((up + prior) / (down + prior)),
        *map(relative.scaled_return, MOMENTUM_WINDOWS),
    ]
    return np.column_stack(columns).astype(np.float32)


class _Before:
    """Sums over the returns that come before each of some places in a series."""

    def __init__(self, returns: Array, places: Array) -> None:
        known = np.nan_to_num(returns)
        self.places = places
        self.running = np.pad(np.cumsum([~np.isnan(returns), known, known**2], axis=1), ((0, 0), (1, 0)))
        count, _, squares = self._sums(EVER)
        self.usual_variance = squares / np.where(count > 0, count, np.nan) + SMALLEST_VARIANCE

    def log_volatility(self, days: int) -> Array:
        """One day of the usual variance is added, so that a few still days do not read as no risk at all."""
        count, _, squares = self._sums(days)
        return np.log((squares + self.usual_variance) / (count + 1)) / 2

    def scaled_return(self, days: int) -> Array:
        """In units of the last year's volatility, with the tails squeezed."""
        return np.arcsinh(self._sums(days)[1] / np.exp(self.log_volatility(252)) / np.sqrt(days))

    def _sums(self, days: int) -> Array:
        """The count, sum and sum of squares."""
        return self.running[:, self.places] - self.running[:, np.maximum(self.places - days, 0)]
