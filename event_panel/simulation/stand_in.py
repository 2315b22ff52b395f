"""Prices that stand in for a study's test windows, made from the years before them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from event_panel.core.errors import Refusal
from event_panel.core.series import Array, Bars
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.returns import log_returns

BLOCK = 126  # sessions
FIRST_CLOSE = 100.0  # of an asset that has no price before the test windows


def stand_in_bars(dataset: Dataset, first_test: np.datetime64, random: Generator) -> Iterator[Bars]:
    """Each asset's bars: as they are before `first_test`, and from then on drawn from earlier days.

    Whole cross-sections are drawn in blocks, which keeps the clusters of volatility and the correlations. Each day's
    returns get a random sign, so that no earlier outcome comes round again. Of the test windows, only which asset has a
    price on which day is read.
    """
    calendar, border = dataset.calendar, int(dataset.calendar.index(first_test))
    earlier = _earlier_days(dataset, border)
    returns = earlier.pop("return")
    usable = np.flatnonzero(~np.isnan(returns).all(axis=1))
    if not len(usable):
        raise Refusal(f"there is no return before {first_test} to draw from. Move first_test")
    later = np.arange(len(calendar.date) - border)
    starts = random.integers(len(usable), size=len(later) // BLOCK + 1)
    drawn = usable[(starts[later // BLOCK] + later % BLOCK) % len(usable)]
    sign, mean = random.choice([-1, 1], len(later)), np.nanmean(returns)
    # An asset without a return on a drawn day borrows that of one that has.
    with_returns, counts = np.argsort(np.isnan(returns), axis=1, kind="stable"), (~np.isnan(returns)).sum(axis=1)
    for at, asset in enumerate(dataset.assets):
        bars = dataset.inputs.bars(asset)
        kept = np.searchsorted(bars.date, first_test)
        own = calendar.index(bars.date[kept:]) - border
        day = drawn[own]
        lender = np.where(np.isnan(returns[day, at]), with_returns[day, at % counts[day]], at)
        moves = mean + sign[own] * (returns[day, lender] - mean)
        close = (bars.close[kept - 1] if kept else FIRST_CLOSE) * np.exp(np.cumsum(moves))
        columns = {
            name: np.append(values[:kept], earlier[name][day, lender] * (1 if "volume" in name else close))
            for name, values in bars.columns.items()
        }
        has_later_delisting = len(own) and bars.delisting_return is not None
        yield replace(bars, columns=columns, delisting_return=0.0 if has_later_delisting else bars.delisting_return)


def _earlier_days(dataset: Dataset, border: int) -> dict[str, Array]:
    """(sessions, assets) before the border: the log return, volumes as they are, and prices as a share of the close."""
    panel: dict[str, Array] = {}
    for at, asset in enumerate(dataset.assets):
        bars = dataset.inputs.bars(asset)
        session = dataset.calendar.index(bars.date)
        columns = {name: values / (1 if "volume" in name else bars.close) for name, values in bars.columns.items()}
        for name, values in (columns | {"return": log_returns(bars, session)}).items():
            if name not in panel:
                panel[name] = np.full((border, len(dataset.assets)), np.nan, np.float32)
            panel[name][session[session < border], at] = values[session < border]
    return panel
