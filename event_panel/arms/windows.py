"""A fold as padded tensors, one window a sample, for models trained outside a study."""

from typing import Any

import numpy as np

from event_panel.arms.histories import ValueScale, days_since, event_numbers
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData, Tokens


def token_windows(data: FoldData, part: Part, length: int = 32) -> dict[str, Any]:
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
        **_window(data.events, own, rows.taken_at),
        **{f"macro_{key}": array for key, array in _window(data.macro, macro, rows.taken_at).items()},
        "target": rows.target.astype(np.int64),
    }
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def _window(tokens: Tokens, number: Array, taken_at: Array) -> dict[str, Array]:
    value = np.insert(ValueScale.fit(tokens).values(tokens), 0, np.nan)[number]
    return {
        "mask": number > 0,
        "code": np.insert(tokens.code.astype(np.int64), 0, 0)[number],
        "value": np.nan_to_num(value),
        "has_value": np.isfinite(value),
        "age": np.where(number > 0, days_since(tokens, number, taken_at[:, None]), 0).astype(np.float32),
    }
