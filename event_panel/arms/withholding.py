"""A fold with some events withheld, for the claims that set an arm against itself."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from event_panel.arms.histories import DAY, rows_by_asset
from event_panel.core.series import Array
from event_panel.core.text import matching
from event_panel.dataset.folds import PARTS
from event_panel.dataset.samples import FoldData, Rows, Tokens, seen

DELAY_DAYS = 230  # far from any whole number of quarters


def without_events(data: FoldData, patterns: Collection[str]) -> FoldData:
    """The same samples, as if the events that fit had never been."""
    (events, own_left), (macro, macro_left) = (_without(tokens, patterns) for tokens in (data.events, data.macro))

    def recounted(rows: Rows) -> Rows:
        start = data.starts[rows.asset]
        own_seen = own_left[start + rows.own_seen] - own_left[start]
        return replace(rows, own_seen=own_seen, macro_seen=macro_left[rows.macro_seen])

    train, validation, test = (recounted(data.part(part)) for part in PARTS)
    return replace(
        data, starts=own_left[data.starts], events=events, macro=macro, train=train, validation=validation, test=test
    )


def with_delayed_events(data: FoldData, patterns: Collection[str]) -> FoldData:
    """The same training and validation. After them, the asset events that fit come DELAY_DAYS late.

    An arm fitted to this is the very model that the real fold gives, and only the timing of those events is lost.
    """
    events, border = data.events, data.validation.taken_at.max()
    fits = ~_stays(events, patterns)[events.code]
    late = events.known_at + DELAY_DAYS * DAY
    on_time, delayed = np.flatnonzero(~fits | (events.known_at < border)), np.flatnonzero(fits & (late >= border))
    source = np.concatenate([on_time, delayed])
    joined = replace(
        events.take(source),
        known_at=np.concatenate([events.known_at[on_time], late[delayed]]),
        in_training=np.concatenate([events.in_training[on_time], np.zeros(len(delayed), bool)]),
    )
    asset = np.repeat(np.arange(len(data.assets)), np.diff(data.starts))[source]
    events = joined.take(np.lexsort((joined.known_at.view(np.int64), asset)))
    starts = np.append(0, np.cumsum(np.bincount(asset, minlength=len(data.assets))))
    own_seen = np.empty_like(data.test.own_seen)
    for at, own in rows_by_asset(data.test):
        own_seen[own] = seen(events.known_at[starts[at] : starts[at + 1]], data.test.taken_at[own])
    return replace(data, starts=starts, events=events, test=replace(data.test, own_seen=own_seen))


def _stays(tokens: Tokens, patterns: Collection[str]) -> Array:
    """For each code, whether no pattern fits it. The last code is that of the types that training never saw."""
    fitting = matching(patterns, tokens.names)
    return np.array([*(name not in fitting for name in tokens.names), True])


def _without(tokens: Tokens, patterns: Collection[str]) -> tuple[Tokens, Array]:
    """The tokens that are left, and for each number of the original ones from 0 to all, how many of them are."""
    stays = _stays(tokens, patterns)
    left = tokens.take(stays[tokens.code])
    names = tuple(name for name, is_kept in zip(tokens.names, stays, strict=False) if is_kept)
    code = (np.cumsum(stays, dtype=np.int32) - 1)[left.code]
    return replace(left, names=names, code=code), np.append(0, np.cumsum(stays[tokens.code]))
