"""Prices with a chosen drift after the rows of a stream."""

import numpy as np
import pandas as pd

from event_panel.cli.output import effects_in_full
from event_panel.inference.effects.wording import Findings
from event_panel_tests.support import closes, sessions, study

START, ASSETS, DAYS = "2005-01-03", 12, 1500
DATES = sessions(DAYS, START)


def marks(seed, share=0.02):
    """(assets, days): the sessions at whose close a row is first seen."""
    return np.random.default_rng([1, seed]).random((ASSETS, DAYS)) < share


def after(marked, first, last):
    """How many marks lie `first` to `last` sessions before each day."""
    return sum(np.pad(marked, ((0, 0), (lag, 0)))[:, :DAYS].astype(int) for lag in range(first, last + 1))


def told(made):
    """What `effects` prints, on one line, without the cost of its report."""
    runner = made.runner
    return " ".join(effects_in_full(Findings(runner.output("effects").tables(), runner.recipe)).split())


def world(drift=0.0, files=None, noise_in_prices=1.0, **settings):
    """Each keyword whose value is an array of marks becomes a stream and a rule of that name."""
    streams = {name: settings.pop(name) for name, each in list(settings.items()) if isinstance(each, np.ndarray)}
    moves = np.random.default_rng(0).normal(0, 0.01, (ASSETS, DAYS)) + drift
    levels = 100 * np.cumprod(1 + moves, axis=1) * noise_in_prices
    prices = closes(START, **{f"A{at}": each for at, each in enumerate(levels)})
    files = dict(files or {})
    for name, marked in streams.items():
        asset, day = np.nonzero(marked)
        rows = {"asset": [f"A{at}" for at in asset], "known_at": [f"{each}T15:00Z" for each in DATES[day]]}
        files[f"{name}.csv"] = pd.DataFrame(rows)
    recipe = {
        "streams": {name: {"path": f"{name}.csv"} for name in streams},
        "events": {name: {"release": name} for name in streams},
        "effects": {"horizons": [5]},
    }
    return study(prices, files, **recipe | settings)
