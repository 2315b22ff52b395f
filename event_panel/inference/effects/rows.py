"""The rows of `effects` and `window_effects`: an event or a contrast, over one span, in one level of a cut.

An event has one leg, which is its type's measured events. A contrast has two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add, sub
from typing import Any

import numpy as np

from event_panel.core.text import counted
from event_panel.inference.effects.calendar_time import (
    LEAST_SPELLS,
    Estimate,
    EventWindows,
    Test,
    alpha_estimate,
    tested,
)
from event_panel.inference.effects.measuring import REASONS, Measured

BP = 1e4
UNKNOWN = "unknown"  # the level of events that a cut cannot place. They take no part in its differences
OWN_BARS = "the window includes the bars on which the rule fires, so it has no test"
Row = dict[str, Any]


def net(legs: Sequence[EventWindows]) -> Estimate:
    """The first leg's mean, less the second's if there is one."""
    return reduce(Estimate.less, (each.estimate() for each in legs))


def cut_rows(legs: Sequence[Measured], cut: int, alpha: float) -> Iterator[Row]:
    """Each level's effect, and its difference from that of the other levels together."""
    codes = np.flatnonzero(np.bincount(np.concatenate([leg.cuts[cut].code for leg in legs]) + 1)) - 1
    windows = {code: [leg.windows(cut, code) for leg in legs] for code in codes.tolist()}
    known = [code for code, own in windows.items() if code >= 0 and all(each.count for each in own)]
    together = [reduce(add, each) for each in zip(*map(windows.__getitem__, known), strict=True)]
    for code in sorted(windows, key=lambda code: code < 0):
        row = level_row(legs, cut, code, windows[code], alpha)
        if code in known and len(known) > 1:
            rest = net(list(map(sub, together, windows[code])))
            row |= difference(net(windows[code]).less(rest), alpha, is_tested=row.get("reason") != OWN_BARS)
            row["mirrors_last"] = len(known) == 2 and code == known[1]
            if rest.spells < LEAST_SPELLS:
                row.setdefault("reason", f"the events to compare with lie {_too_few(rest.spells)}")
        yield row


def level_row(legs: Sequence[Measured], cut: int, code: int, windows: Sequence[EventWindows], alpha: float) -> Row:
    span, own_cut, estimate = legs[0].span, legs[0].cuts[cut], net(windows)
    has_own_bars, is_reaction = any(leg.has_own_bars for leg in legs), any(leg.is_reaction for leg in legs)
    test = Test(estimate.mean) if has_own_bars else tested(estimate, alpha)
    reasons = np.bincount(np.concatenate([leg.reason[leg.cuts[cut].code == code] for leg in legs]), minlength=1)
    why = "; ".join(f"{count:,} because {REASONS[at]}" for at, count in enumerate(reasons) if at and count)
    row: Row = span.columns | {"kind": "reaction" if is_reaction else "drift", "against": legs[0].sample.model.name}
    row |= {"cut": own_cut.name, "level": own_cut.levels[code] if code >= 0 else UNKNOWN}
    row |= {"events": reasons[0], "left_out": reasons[1:].sum(), "left_out_why": why or None, "spells": estimate.spells}
    row |= in_basis_points(test) | {"p_value": test.p_value, "t_value": test.t_value}
    if not all(each.count for each in windows):
        empty = "every event" if not reasons[0] else "every event of one side"
        return row | {"reason": f"{empty} is left out: {why}" if why else "there are no such events"}
    picks = [(leg, leg.in_level(cut, code)) for leg in legs]
    for column, name in {"raw_bp": "raw", "raw_held_bp": "held", "car_bp": "car", "bhar_bp": "bhar"}.items():
        row[column] = BP * reduce(sub, (getattr(leg, name)[own].mean() for leg, own in picks))
    row["median_bp"] = BP * reduce(sub, (np.median(leg.car[own]) for leg, own in picks))
    if has_own_bars or estimate.spells < LEAST_SPELLS:
        row["reason"] = OWN_BARS if has_own_bars else f"the events lie {_too_few(estimate.spells)}"
    if all(leg.has_alpha for leg in legs):
        portfolio = [
            replace(each, sums=leg.excess_sums.by_cut[cut][code]) for each, leg in zip(windows, legs, strict=True)
        ]
        intercept = tested(alpha_estimate(portfolio, legs[0].sample.model.market.plain[1:]), alpha)
        row |= {"alpha_bp": BP * intercept.mean, "alpha_p": intercept.p_value}
    return row


def difference(estimate: Estimate, alpha: float, is_tested: bool = True) -> Row:
    test = tested(estimate, alpha) if is_tested else Test(estimate.mean)
    ends = {"difference_low_bp": BP * test.low, "difference_high_bp": BP * test.high}
    return {"difference_bp": BP * test.mean, **ends, "difference_p": test.p_value}


def in_basis_points(test: Test) -> Row:
    return {"mean_bp": BP * test.mean, "low_bp": BP * test.low, "high_bp": BP * test.high}


def _too_few(spells: int) -> str:
    return f"in about {counted(spells, 'separate spell')} of time, and a test needs {LEAST_SPELLS}"
