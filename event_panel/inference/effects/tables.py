"""The tables `effects` and `effect_paths`."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from event_panel.core.series import Array
from event_panel.core.text import counted
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.returns import BEFORE, Returns
from event_panel.inference.effects import pairs
from event_panel.inference.effects.calendar_time import (
    LEAST_SPELLS,
    EventWindows,
    event_windows,
    path_event_windows,
    q_values,
    tested,
)
from event_panel.inference.effects.occurrences import Cut, Occurrences, occurrences, split_day, study_returns
from event_panel.inference.mean_test import MeanTest
from event_panel.recipe import Effects, Recipe

BP = 1e4
UNKNOWN = "unknown"  # the level of events that a cut cannot place. They take no part in its differences
Row = dict[str, Any]

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
EFFECTS = {
    "event": _TEXT,
    "horizon": _COUNT,
    **dict.fromkeys(["cut", "level"], _TEXT),
    "events": _COUNT,
    **dict.fromkeys(["mean_bp", "low_bp", "high_bp", "p_value", "q_value"], _NUMBER),
    **dict.fromkeys(["difference_bp", "difference_low_bp", "difference_high_bp"], _NUMBER),
    **dict.fromkeys(["difference_p", "difference_q", "chosen_bp", "raw_bp"], _NUMBER),
    **dict.fromkeys(["spells", "left_out"], _COUNT),
    **dict.fromkeys(["scope", "reason"], _TEXT),
}
PATHS = {
    "event": _TEXT,
    "session": _COUNT,
    **dict.fromkeys(["mean_bp", "low_bp", "high_bp"], _NUMBER),
    "events": _COUNT,
    "scope": _TEXT,
}
EFFECT_TABLES = ("effects", "effect_paths")


def effect_tables(recipe: Recipe, dataset: Dataset, last_day: np.datetime64) -> dict[str, pa.Table]:
    """Both tables by name, from the returns through `last_day`, which is a session."""
    spec, alpha = recipe.effects, recipe.inference.alpha
    returns = study_returns(spec, dataset, last_day)
    types = occurrences(spec, dataset, returns, last_day)
    split = int(dataset.calendar.index(split_day(dataset, last_day))) + BEFORE
    tables = effects_table(returns, types, spec, split, alpha), paths_table(returns, types, max(spec.horizons), alpha)
    return {
        name: table.append_column("through", pa.array(np.full(len(table), last_day)))
        for name, table in zip(EFFECT_TABLES, tables, strict=True)
    }


def effects_table(returns: Returns, types: Sequence[Occurrences], spec: Effects, split: int, alpha: float) -> pa.Table:
    """`split` is the first day of the returns on which pairs are tested."""
    rows: list[Row] = []
    for own in types:
        everything = Cut("all", ["all"], np.zeros(len(own.rows), int))
        for cut in (everything, *own.cuts):
            for horizon in sorted(spec.horizons):
                rows += _cut_rows(returns, own, cut, horizon, alpha)
    if spec.pairs:
        for pair in pairs.candidates(returns, [own for own in types if not own.is_macro], spec, split, alpha):
            rows += _pair_rows(returns, pair, spec.within, split, alpha)
    _add_q_values(rows)
    return _table(rows, EFFECTS)


def paths_table(returns: Returns, types: Sequence[Occurrences], reach: int, alpha: float) -> pa.Table:
    """The mean abnormal level at each session, measured from the first close that sees the event."""
    rows = []
    for own in types:
        count = int(returns.can_start[own.rows].sum())
        path = {0: (MeanTest(0.0, 0.0, 0.0) if count else MeanTest(math.nan), count)}
        for session, windows in path_event_windows(returns, own.rows, reach, own.is_macro):
            test = tested(windows.estimate(), alpha)
            path[session] = test if session > 0 else MeanTest(-test.mean, -test.high, -test.low), windows.count
        rows += [
            _named(own) | {"session": session, "events": count} | _in_basis_points(test)
            for session, (test, count) in sorted(path.items())
        ]
    return _table(rows, PATHS)


def _cut_rows(returns: Returns, own: Occurrences, cut: Cut, horizon: int, alpha: float) -> Iterator[Row]:
    """Each level's effect, and its difference from that of the other levels together."""
    groups = {int(code): own.rows[cut.code == code] for code in np.flatnonzero(np.bincount(cut.code + 1)) - 1}
    windows = {code: event_windows(returns, rows, horizon, own.is_macro) for code, rows in groups.items()}
    known = [code for code, each in windows.items() if code >= 0 and each.count]
    together = reduce(add, map(windows.__getitem__, known)) if len(known) > 1 else None
    for code in sorted(groups, key=lambda code: code < 0):
        level = cut.levels[code] if code >= 0 else UNKNOWN
        others = together - windows[code] if together and code in known else None
        row = _row(groups[code], windows[code], others, alpha) | _named(own) | {"cut": cut.name, "level": level}
        yield row | {"mirrors_last": len(known) == 2 and code == known[1]}


def _pair_rows(returns: Returns, pair: pairs.Pair, within: int, split: int, alpha: float) -> Iterator[Row]:
    rows = pair.second.rows[returns.day[pair.second.rows] >= split]
    is_after = pairs.follows(np.sort(pair.first.rows), rows, within)
    for horizon, earlier in sorted(pair.earlier.items()):
        after, alone = (event_windows(returns, rows[own], horizon) for own in (is_after, ~is_after))
        about = {"cut": "after", "level": pair.first.name, "chosen_bp": BP * earlier.mean}
        yield _row(rows[is_after], after, alone, alpha) | _named(pair.second) | about


def _row(rows: Array, windows: EventWindows, others: EventWindows | None, alpha: float) -> Row:
    returns, estimate, count = windows.returns, windows.estimate(), windows.count
    test = tested(estimate, alpha)
    row = _in_basis_points(test) | {"horizon": windows.length, "p_value": test.p_value, "spells": estimate.spells}
    row |= {"events": count, "left_out": len(rows) - count}
    if not count:
        return row | {"reason": "no event has a whole window of returns"}
    row["raw_bp"] = BP * returns.summed(rows[returns.is_whole(rows, windows.length)], windows.length)[0].mean()
    if estimate.spells < LEAST_SPELLS:
        row["reason"] = f"the events lie {_too_few(estimate.spells)}"
    if others is not None and others.count:
        rest = others.estimate()
        mean, low, high, p_value = tested(estimate.less(rest), alpha)
        row |= {"difference_bp": BP * mean, "difference_low_bp": BP * low, "difference_high_bp": BP * high}
        row["difference_p"] = p_value
        if rest.spells < LEAST_SPELLS:
            row.setdefault("reason", f"the events to compare with lie {_too_few(rest.spells)}")
    return row


def _too_few(spells: int) -> str:
    return f"in about {counted(spells, 'separate spell')} of time, and a test needs {LEAST_SPELLS}"


def _named(own: Occurrences) -> Row:
    return {"event": own.name, "scope": "macro" if own.is_macro else "asset"}


def _in_basis_points(test: MeanTest) -> Row:
    return {"mean_bp": BP * test.mean, "low_bp": BP * test.low, "high_bp": BP * test.high}


def _add_q_values(rows: list[Row]) -> None:
    """Correct over all effects and differences together. The two rows of a cut with two levels share one test."""
    differences = [math.nan if row.get("mirrors_last") else row.get("difference_p", math.nan) for row in rows]
    effects, between = q_values(np.array([row["p_value"] for row in rows] + differences)).reshape(2, -1)
    last = math.nan
    for row, effect, difference in zip(rows, effects, between, strict=True):
        row["q_value"], row["difference_q"] = effect, last if row.get("mirrors_last") else difference
        if "difference_bp" in row:
            last = difference


def _table(rows: list[Row], types: dict[str, pa.DataType]) -> pa.Table:
    """NaN becomes null."""
    columns = {name: [row.get(name) for row in rows] for name in types}
    return pa.table({name: pa.array(values, types[name], from_pandas=True) for name, values in columns.items()})
