"""Invented folds with a known answer."""

from functools import cache

import numpy as np

from event_panel.arms.registry import get_arm
from event_panel.core.series import Calendar
from event_panel.dataset.daily import DailyReturns
from event_panel.dataset.folds import Fold
from event_panel.dataset.past import INPUTS
from event_panel.dataset.samples import AssetSamples, fold_data
from event_panel.dataset.sequences import combine, make_events
from event_panel.recipe import Grid

TYPES = np.array(["a", "b", "c", "d", "e", "f"])
FIRST_DAY = np.datetime64("2000-01-03")
HOUR = np.timedelta64(1, "h")


def weekdays(count):
    dates = np.busday_offset(FIRST_DAY, np.arange(count))
    return Calendar("TEST", "UTC", dates, dates.astype("datetime64[us]") + 21 * HOUR)


def gather(calendar, sequences, labels, every=1, horizon=1, borders=(0.7, 0.85), risks=None):
    """One fold from each asset's sequence and its label on every day. `risks` are the control's one input.

    A day's label is also the next day's standardised return.
    """
    days = np.arange(0, len(calendar.date) - horizon, every)

    def past(asset):
        columns = np.full((len(days), len(INPUTS)), np.nan, np.float32)
        columns[:, 0] = risks[asset][days] if risks else np.nan
        return columns

    samples = {
        asset: AssetSamples(
            calendar.date[days], calendar.date[days + horizon], label[days].astype(np.int8), past(asset)
        )
        for asset, label in labels.items()
    }
    validation, test = (calendar.date[int(share * len(calendar.date))] for share in borders)
    returns = 1.2 * np.roll(np.array(list(labels.values()), np.float32), 1, axis=1)
    market = returns.mean(axis=0) * len(labels) ** 0.5
    daily = DailyReturns(returns, np.full(returns.shape, 0.02, np.float32), market, calendar.close)
    return fold_data(Fold(FIRST_DAY, validation, test, calendar.date[-1]), sequences, samples, daily, calendar)


def world(effect, seed=0, assets=20, days=2500, every=5, spacing=6, strength=0.45):
    """Labels lean up or down by `effect`:

    - `none`: not at all;
    - `last`: up after a, b or c, and down after the others;
    - `order`: up if the last two events are both among a, b and c or both among the others, else down;
    - `macro`: as `last` after an easing, and the other way after a tightening;
    - `market`: up after an easing, and down after a tightening;
    - `macro_order`: as `order` after an easing, and not at all after a tightening;
    - `risk`: neither way, but prices move more with a risk that also makes events more frequent.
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
    sequences, labels, risks = {}, {}, {}
    for asset in (f"S{at:03}" for at in range(assets)):
        risk = risks[asset] = np.repeat(rng.normal(size=days), 150)[:days] if effect == "risk" else np.zeros(days)
        when = np.flatnonzero(rng.random(days) < np.exp(0.7 * risk) / spacing)
        code = rng.integers(len(TYPES), size=len(when))
        values = np.where(code % 2, rng.normal(size=len(when)), np.nan)
        sequences[asset] = combine(make_events(TYPES[code].tolist(), calendar.close[when], values), macro)
        sign = np.concatenate([[0, 0], np.where(code < 3, 1, -1)])
        count = np.searchsorted(when, np.arange(days))
        last, before = sign[count + 1], sign[count]
        leans = {"none": 0, "risk": 0, "last": last, "order": last * before, "macro": last * regime, "market": regime}
        leans["macro_order"] = last * before * (regime > 0)
        log_odds = np.multiply.outer(strength * leans[effect], [-1, 0, 1]) - np.multiply.outer(risk, [0, 1, 0])
        labels[asset] = (log_odds + rng.gumbel(size=(days, 3))).argmax(axis=1) - 1
    return gather(calendar, sequences, labels, every, risks=risks)


def log_loss(probabilities, rows):
    return -np.log(probabilities[np.arange(len(rows)), rows.target]).mean()


def fit_chain(name, data, training, seed=0, bare=False, **params):
    """An arm's fit, after those of the arms that it starts from. `bare` leaves out the control."""
    arm, start = get_arm(name), b""
    if arm.starts_from and not (bare and arm.starts_from == "control"):
        start = fit_chain(arm.starts_from, data, training, seed, bare, **params).weights
    return arm.fit(arm.view(data), arm.trials(Grid(d=(8,), layers=(1,)), training)[0] | params, seed, training, start)


@cache
def planted_order(is_ordered=True, needs_easing=False, assets=24, days=2500):
    """For ten days after each c, labels lean up if a came after b, and otherwise down. d, e and f tell nothing.

    Where it is not ordered, they lean by c's own value.
    """
    rng, calendar, sequences, labels = np.random.default_rng(0), weekdays(days), {}, {}
    switches = np.arange(0, days, 150)
    macro = make_events(np.resize(["ease", "tighten"], len(switches)), calendar.close[switches] - 3 * HOUR, macro=True)
    for asset in (f"S{at:03}" for at in range(assets)):
        when = np.flatnonzero(rng.random(days) < 0.2)
        code, values, lean, last = rng.integers(6, size=len(when)), rng.normal(size=len(when)), np.zeros(days), [0] * 6
        for day, kind, value in zip(when, code, values, strict=True):
            last[kind] = day
            if kind == 2 and not (needs_easing and day // 150 % 2):
                lean[day : day + 10] += (1 + needs_easing) * (np.sign(last[0] - last[1]) if is_ordered else value)
        sequences[asset] = combine(make_events(TYPES[code].tolist(), calendar.close[when] - HOUR, values), macro)
        labels[asset] = (np.multiply.outer(0.9 * lean, [-1, 0, 1]) + rng.gumbel(size=(days, 3))).argmax(axis=1) - 1
    return gather(calendar, sequences, labels, every=2)
