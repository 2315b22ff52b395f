"""Mean paths: the abnormal return over a window that grows by one session at a time."""

from collections.abc import Iterator

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import EventWindows
from event_panel.inference.effects.measuring import Sample, Span, blocks, run_totals

BEFORE = 20  # sessions that a path reaches back


def growing_windows(
    sample: Sample, picks: Array, offsets: range, is_horizon: bool, possible: Array | None = None
) -> Iterator[EventWindows]:
    """For each offset, the picked events' windows from the first offset to that one. The offsets may run backwards."""
    whole, returns = Span(min(offsets), max(offsets), is_horizon), sample.model.returns
    is_held = returns.is_member if sample.members_only else returns.is_listed
    picks = picks[is_held[sample.anchors(whole)[picks]] & ~np.isnan(sample.fit.intercept[picks])]
    # The totals are of all these events. The few that are left out of a window are then taken off again.
    by_start, running = _by_start(sample, picks, whole), np.zeros(returns.days)
    anchored, doubtful = sample.opening(picks, Span(0, 0, is_horizon)), picks[sample.is_doubtful[picks]]
    for offset in offsets:
        span = Span(min(offset, offsets[0]), max(offset, offsets[0]), is_horizon)
        running += np.roll(by_start[:, offset - whole.first], offset - whole.first)
        opening, sums = np.roll(anchored, span.first), running.copy()
        for block in blocks(doubtful[sample.reasons(span, doubtful) > 0] if len(doubtful) else doubtful, span.length):
            days = sample.first_days(block, span)[:, None] + np.arange(span.length)
            opening -= sample.opening(block, span)
            sums -= np.bincount(days.ravel(), sample.tested_returns(block, span).ravel(), returns.days)
        yield sample.windows(span, opening, sums, possible)


def _by_start(sample: Sample, picks: Array, span: Span) -> Array:
    """(days, sessions): the total abnormal return at each session of the windows that open on each day."""
    totals = np.zeros((sample.model.returns.days, span.length))
    for block in blocks(picks, span.length):
        days = sample.first_days(block, span)
        firsts, sums = run_totals(sample.tested_returns(block, span), days)
        totals[days[firsts]] += sums
    return totals
