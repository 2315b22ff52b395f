"""Aggregated event features: what a sample saw, as one row of numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from event_panel.arms.histories import DAY, ValueScale, days_since, event_numbers, fading, latest, rows_by_asset
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData, Rows, Tokens, seen

WINDOW_DAYS = (7, 30, 91, 365)
DECAY_DAYS = (3, 15, 90)
# Keeps a close that lies exactly one window back on the same side of the border when the clocks change.
_MARGIN = np.timedelta64(12, "h")

Column = tuple[str, Array]


def feature_matrix(data: FoldData, part: Part) -> tuple[list[str], Array]:
    """Feature names, and a float32 row for each sample of a part.

    Macro events count as well, unless the fold comes from `without_macro()`.
    """
    rows = data.part(part)
    columns = dict(_asset_columns(data, rows)) | dict(_macro_columns(data.macro, rows))
    names = list(columns)
    matrix = np.empty((len(rows), len(names)), np.float32, order="F")
    for at, name in enumerate(names):
        matrix[:, at] = columns.pop(name)
    return names, matrix


def standardised_features(data: FoldData) -> tuple[dict[str, Any], dict[Part, Array]]:
    """The features' names, centres and spreads in training, and each part's matrix in those units."""
    named = {part: feature_matrix(data, part) for part in PARTS}
    names, train = named["train"]
    centre = train.mean(axis=0, dtype=float).astype(np.float32)
    # The floor keeps a feature that hardly moved in training from exploding when it moves later.
    spread = np.array([max(column.std(dtype=float), 0.05) for column in train.T], np.float32)
    for _, matrix in named.values():
        matrix -= centre
        matrix /= spread
    scalers = {"features": names, "centre": centre.tolist(), "spread": spread.tolist()}
    return scalers, {part: matrix for part, (_, matrix) in named.items()}


def _asset_columns(data: FoldData, rows: Rows) -> Iterator[Column]:
    before = np.empty((len(WINDOW_DAYS), len(rows)), np.int64)
    for asset, own in rows_by_asset(rows):
        known_at = data.events.known_at[data.starts[asset] : data.starts[asset + 1]]
        before[:, own] = seen(known_at, _window_starts(rows.taken_at[own]))
    return _columns("asset", data.events, data.starts[rows.asset], before, rows.own_seen, rows.taken_at)


def _macro_columns(macro: Tokens, rows: Rows) -> Iterator[Column]:
    before = seen(macro.known_at, _window_starts(rows.taken_at))
    return _columns("macro", macro, np.zeros_like(rows.macro_seen), before, rows.macro_seen, rows.taken_at)


def _window_starts(taken_at: Array) -> Array:
    return taken_at - np.array(WINDOW_DAYS)[:, None] * DAY - _MARGIN


def _columns(
    scope: str, tokens: Tokens, start: Array, before: Array, visible: Array, taken_at: Array
) -> Iterator[Column]:
    """Each row's history begins at `start`; it sees `visible` events, `before` of them outside a window."""
    scale = ValueScale.fit(tokens)
    values = np.concatenate([np.zeros(1, np.float32), np.nan_to_num(scale.values(tokens))])
    rules = [name.partition(".")[0] for name in tokens.names]
    stop, window_start = start + visible, start + before

    def last_of(chosen: Array) -> Array:
        return event_numbers(start, latest(chosen)[stop] - start)

    for code, name in enumerate(tokens.names):
        label, chosen = f"{scope}:{name}", tokens.code == code
        running = np.concatenate([[0], np.cumsum(chosen)])
        for days, counts in zip(WINDOW_DAYS, running[stop] - running[window_start], strict=True):
            yield f"{label}:count_{days}d", counts.astype(np.float32)
        last = last_of(chosen)
        age = days_since(tokens, last, taken_at).astype(np.float32)
        for days in DECAY_DAYS:
            yield f"{label}:recency_{days}d", fading(age, days)
        if scale.spread[code] > 0:
            yield f"{label}:last_value", values[last]
            yield f"{label}:recent_value", values[last] * fading(age, DECAY_DAYS[1])
        same_rule = [at for at, rule in enumerate(rules) if rule == rules[code]]
        if len(same_rule) > 1:
            in_force = (last > 0) & (last == last_of(np.isin(tokens.code, same_rule)))
            yield f"{label}:in_force", in_force.astype(np.float32)
