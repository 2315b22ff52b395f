"""Invented folds with a known answer."""

import numpy as np

from event_panel.core.series import Calendar
from event_panel.dataset.folds import Fold
from event_panel.dataset.samples import AssetSamples, fold_data
from event_panel.dataset.sequences import combine, make_events

TYPES = np.array(["a", "b", "c", "d", "e", "f"])
FIRST_DAY = np.datetime64("2000-01-03")
HOUR = np.timedelta64(1, "h")


def weekdays(count):
    dates = np.busday_offset(FIRST_DAY, np.arange(count))
    return Calendar("TEST", "UTC", dates, dates.astype("datetime64[us]") + 21 * HOUR)


def gather(calendar, sequences, labels, every=1, horizon=1, borders=(0.7, 0.85)):
    """One fold from each asset's sequence and its label on every day."""
    days = np.arange(0, len(calendar.date) - horizon, every)
    samples = {
        asset: AssetSamples(calendar.date[days], calendar.date[days + horizon], label[days].astype(np.int8))
        for asset, label in labels.items()
    }
    validation, test = (calendar.date[int(share * len(calendar.date))] for share in borders)
    return fold_data(Fold(FIRST_DAY, validation, test, calendar.date[-1]), sequences, samples, calendar)


def world(effect, seed=0, assets=20, days=2500, every=5, spacing=6, strength=0.45):
    """Labels lean up or down by `effect`:

    - `none`: not at all;
    - `last`: up after a, b or c, and down after the others;
    - `order`: up if the last two events are both among a, b and c or both among the others, else down;
    - `macro`: as `last` after an easing, and the other way after a tightening;
    - `market`: up after an easing, and down after a tightening.
    """
    rng = np.random.default_rng(seed)
    calendar = weekdays(days)
    switches = np.sort(rng.choice(days, days // 100, replace=False))
    reports = np.arange(5, days, 21)
    macro = make_events(
        [("ease", "tighten")[at % 2] for at in range(len(switches))] + ["report"] * len(reports),
        calendar.close[np.concatenate([switches, reports])] - 3 * HOUR,
        np.concatenate([np.full(len(switches), np.nan), rng.normal(size=len(reports))]),
        macro=True,
    )
    regime = np.where(np.searchsorted(switches, np.arange(days), side="right") % 2, 1, -1)
    sequences, labels = {}, {}
    for asset in (f"S{at:03}" for at in range(assets)):
        when = np.flatnonzero(rng.random(days) < 1 / spacing)
        code = rng.integers(len(TYPES), size=len(when))
        values = np.where(code % 2, rng.normal(size=len(when)), np.nan)
        sequences[asset] = combine(make_events(TYPES[code].tolist(), calendar.close[when], values), macro)
        sign = np.concatenate([[0, 0], np.where(code < 3, 1, -1)])
        count = np.searchsorted(when, np.arange(days))
        last, before = sign[count + 1], sign[count]
        leans = {"none": 0, "last": last, "order": last * before, "macro": last * regime, "market": regime}
        log_odds = np.multiply.outer(strength * leans[effect], [-1, 0, 1])
        labels[asset] = (log_odds + rng.gumbel(size=(days, 3))).argmax(axis=1) - 1
    return gather(calendar, sequences, labels, every)


def log_loss(probabilities, rows):
    return -np.log(probabilities[np.arange(len(rows)), rows.target]).mean()
