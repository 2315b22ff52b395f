"""Mean paths: the abnormal return over a window that grows by one session at a time."""

from collections.abc import Iterator

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import EventWindows
from event_panel.inference.effects.measuring import Sample, Span, blocks
from event_panel.inference.effects.occurrences import Cut

BEFORE = 20  # sessions that a path reaches back


def growing_windows(
    sample: Sample, picks: Array, offsets: range, is_horizon: bool, possible: Array | None = None
) -> Iterator[EventWindows]:
    """For each offset, the picked events' windows from the first offset to that one. The offsets may run backwards."""
    whole, returns = Span(min(offsets), max(offsets), is_horizon), sample.model.returns
    anchors = sample.anchors(whole)
    # An event is doubtful if some of its windows are left out and others are not.
    is_clear = sample.reasons(whole, picks) == 0
    ends = anchors[picks[is_clear]] + np.array([[whole.first - 1], [whole.last]])
    is_clear[is_clear] = np.equal(*np.searchsorted(sample.model.irregular_rows, ends, "right"))
    clear, doubtful = picks[is_clear], picks[~is_clear]
    doubtful = doubtful[returns.is_listed[anchors[doubtful]] & ~np.isnan(sample.fit.intercept[doubtful])]
    doubtful = doubtful[returns.is_member[anchors[doubtful]] | (not sample.members_only)]
    every = np.concatenate([clear, doubtful])
    by_start, running = _by_start(sample, every, whole), np.zeros(returns.days)
    anchored = np.bincount(returns.day[anchors[every]], minlength=returns.days)
    one_level = [Cut("all", [], np.zeros(len(anchors), int))]
    for offset in offsets:
        span = Span(min(offset, offsets[0]), max(offset, offsets[0]), is_horizon)
        running += np.roll(by_start[:, offset - whole.first], offset)
        opening, sums = np.roll(anchored, span.first), running.copy()
        if len(doubtful) and len(broken := doubtful[sample.reasons(span, doubtful) > 0]):
            opening, sums = opening - sample.opening(broken, span), sums - sample.day_sums(broken, span, one_level)[1][0][0]
        yield sample.windows(span, opening, sums, possible)


def _by_start(sample: Sample, picks: Array, span: Span) -> Array:
    """(days, sessions): the total abnormal return at each session around the events of each day."""
    returns = sample.model.returns
    totals, day = np.zeros((returns.days, span.length)), returns.day[sample.anchors(span)]
    for block in blocks(picks[np.argsort(day[picks])], span.length):
        days, firsts = np.unique(day[block], return_index=True)
        totals[days] += np.add.reduceat(sample.tested_returns(block, span), firsts)
    return totals
