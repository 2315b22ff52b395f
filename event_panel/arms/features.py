"""What each sample saw, as a row of aggregated event features or as a padded row of its last events."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from event_panel.arms.histories import (
    DAY,
    ValueScale,
    count_by,
    days_since,
    event_numbers,
    fading,
    last_by,
    numbers_by_type,
    rows_by_asset,
)
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData, Rows, Tokens, seen

LOOKBACK_DAYS = (7, 30, 91, 365)
DECAY_DAYS = (3, 15, 90)
# Keeps a close that lies exactly one lookback ago on the same side of the border when the clocks change.
_MARGIN = np.timedelta64(12, "h")
MOST_HIDDEN = 40

Column = tuple[str, Array]


def feature_matrix(data: FoldData, part: Part) -> tuple[list[str], Array]:
    """Feature names, and a float32 row for each sample of a part.

    Macro events count as well, unless the fold comes from `without_macro()`.
    """
    names = []
    content = bytearray()  # grows in place, so the columns are never held twice
    for name, column in _feature_columns(data, part):
        names.append(name)
        content += column.data
    return names, np.frombuffer(content, np.float32).reshape(len(names), len(data.part(part))).T


def ranked_features(data: FoldData, levels: int) -> tuple[list[str], dict[Part, Array]]:
    """The features' names, and each part's matrix of their ranks among `levels` quantiles of training."""
    names, ranks = [], []
    for named in zip(*(_feature_columns(data, part) for part in PARTS), strict=True):
        train, *later = (column for _, column in named)
        names.append(named[0][0])
        edges = np.unique(np.sort(train)[len(train) * np.arange(levels) // levels])
        ranks.append(np.searchsorted(edges, np.concatenate([train, *later])).astype(np.uint8))
    stops = np.cumsum([len(data.part(part)) for part in PARTS])
    matrix = np.array(ranks, np.uint8).reshape(len(ranks), stops[-1]).T
    return names, dict(zip(PARTS, np.split(matrix, stops[:-1]), strict=True))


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


def hide_each(names: list[str], features: dict[Part, Array], added: Callable[[Array], Array]) -> dict[str, Array]:
    """Return how a model's test log-odds change when one type's features are held at their training means.

    `added` gives the model's (rows, 2) log-odds for some features. Only the MOST_HIDDEN types that go most closely with
    those on validation are tried.
    """
    test, validation = features["test"], features["validation"][:: len(features["validation"]) // 20_000 + 1]
    if not len(test) or not (spread := (forecast := added(validation)).std(axis=0)).any():
        return {}
    scaled = (forecast - forecast.mean(axis=0)) / (spread + 1e-9)
    closeness = np.abs(scaled.T @ validation).max(axis=0) / (validation.std(axis=0) + 1e-6)
    columns = defaultdict(list)
    for column in np.argsort(-closeness[: len(names)], kind="stable"):
        columns[names[column].rpartition(":")[0]].append(column)
    whole, hidden, changes = added(test), test.copy(), {}
    for event, own in islice(columns.items(), MOST_HIDDEN):
        means = features["train"][:, own].mean(axis=0)
        hidden[:, own] = means if test.dtype.kind == "f" else means.round()
        changes[event], hidden[:, own] = added(hidden) - whole, test[:, own]
    return changes


def _feature_columns(data: FoldData, part: Part) -> Iterator[Column]:
    rows = data.part(part)
    for name, column in chain(_asset_columns(data, rows), _macro_columns(data.macro, rows)):
        yield name, column.astype(np.float32, copy=False)


def _asset_columns(data: FoldData, rows: Rows) -> Iterator[Column]:
    before = np.empty((len(LOOKBACK_DAYS), len(rows)), np.int64)
    for asset, own in rows_by_asset(rows):
        known_at = data.events.known_at[data.starts[asset] : data.starts[asset + 1]]
        before[:, own] = seen(known_at, _lookback_starts(rows.taken_at[own]))
    return _columns("asset", data.events, data.starts[rows.asset], before, rows.own_seen, rows.taken_at)


def _macro_columns(macro: Tokens, rows: Rows) -> Iterator[Column]:
    taken_at, first, day = np.unique(rows.taken_at, return_index=True, return_inverse=True)
    before, visible = seen(macro.known_at, _lookback_starts(taken_at)), rows.macro_seen[first]
    by_day = _columns("macro", macro, np.zeros_like(visible), before, visible, taken_at)
    return ((name, column[day]) for name, column in by_day)


def _lookback_starts(taken_at: Array) -> Array:
    return taken_at - np.array(LOOKBACK_DAYS)[:, None] * DAY - _MARGIN


def _columns(
    scope: str, tokens: Tokens, start: Array, before: Array, visible: Array, taken_at: Array
) -> Iterator[Column]:
    """Each row's history begins at `start`; it sees `visible` events, `before` of them before each lookback."""
    scale = ValueScale.fit(tokens)
    values = np.concatenate([np.zeros(1, np.float32), np.nan_to_num(scale.values(tokens))])
    stop, lookback_starts = start + visible, start + before
    by_type = numbers_by_type(tokens.code, len(tokens.names))
    states: dict[str, list[Array]] = defaultdict(list)
    for name, numbers in zip(tokens.names, by_type, strict=True):
        states[name.partition(".")[0]].append(numbers)
    by_rule = {rule: np.sort(np.concatenate(own)) for rule, own in states.items() if len(own) > 1}
    for code, (name, numbers) in enumerate(zip(tokens.names, by_type, strict=True)):
        label, so_far = f"{scope}:{name}", count_by(numbers, stop)
        for days, lookback_start in zip(LOOKBACK_DAYS, lookback_starts, strict=True):
            yield f"{label}:count_{days}d", (so_far - count_by(numbers, lookback_start)).astype(np.float32)
        last = event_numbers(start, last_by(numbers, stop) - start)
        age = days_since(tokens, last, taken_at).astype(np.float32)
        for days in DECAY_DAYS:
            yield f"{label}:recency_{days}d", fading(age, days)
        if scale.spread[code] > 0:
            yield f"{label}:last_value", values[last]
            yield f"{label}:recent_value", values[last] * fading(age, DECAY_DAYS[1])
        if (rule := name.partition(".")[0]) in by_rule:
            in_force = (last > 0) & (last == last_by(by_rule[rule], stop))
            yield f"{label}:in_force", in_force.astype(np.float32)


def padded_tokens(data: FoldData, part: Part, length: int = 32) -> dict[str, Any]:
    """The last `length` asset events and macro events of each sample, padded on the left.

    Every tensor but `target` is (samples, length). `mask` is true for an event; `code` indexes
    `data.events.names`, one past the end for a type that training never saw; `value` is scaled on training
    data, 0 where `has_value` is false; `age` is in days before the sample. Padding holds zeros. The same
    keys with `macro_` in front describe macro events. `target` is 0, 1 or 2 for down, flat or up.
    """
    import torch

    rows = data.part(part)
    back = np.arange(1 - length, 1)
    own = event_numbers(data.starts[rows.asset][:, None], rows.own_seen[:, None] + back)
    macro = np.maximum(rows.macro_seen[:, None] + back, 0)
    arrays = {
        **_padded(data.events, own, rows.taken_at),
        **{f"macro_{key}": array for key, array in _padded(data.macro, macro, rows.taken_at).items()},
        "target": rows.target.astype(np.int64),
    }
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def _padded(tokens: Tokens, number: Array, taken_at: Array) -> dict[str, Array]:
    value = np.insert(ValueScale.fit(tokens).values(tokens), 0, np.nan)[number]
    return {
        "mask": number > 0,
        "code": np.insert(tokens.code.astype(np.int64), 0, 0)[number],
        "value": np.nan_to_num(value),
        "has_value": np.isfinite(value),
        "age": np.where(number > 0, days_since(tokens, number, taken_at[:, None]), 0).astype(np.float32),
    }
