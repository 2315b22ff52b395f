"""What to know before trusting a mean: what the same assets did on other days, and whether a few returns decide it."""

from collections.abc import Sequence

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import Test
from event_panel.inference.effects.measuring import Sample, Span
from event_panel.inference.effects.models import Model

FEW_ASSETS = 3
ONE_DAY = "the day"


class OtherDays:
    """Running totals of the days on which an asset's events would be measured, of its returns and of the market's."""

    def __init__(self, model: Model, members_only: bool) -> None:
        returns = model.returns
        counts = returns.is_known & model.is_known & (returns.is_member if members_only else returns.is_listed)
        series = (counts, returns.corrected, *map(model.by_row, model.market.corrected))
        self.running = np.column_stack([np.cumsum(each * counts) for each in series])
        self.totals = self.running[returns.starts[1:] - 1] - self.running[returns.starts[:-1]]

    def mean(self, sample: Sample, picks: Array, span: Span) -> float:
        """The mean over events of what the asset gives in as many days, outside the windows of these events."""
        last = np.sort(sample.anchors(span)[picks]) + span.last
        before = np.maximum(last - span.length, np.append(0, last[:-1]))  # so that overlapping windows count once
        series = sample.events.series[picks]
        assets = np.flatnonzero(counts := np.bincount(series))
        firsts, running = (counts.cumsum() - counts)[assets], self.running
        other = self.totals[assets] - np.add.reduceat(running.take(last, axis=0) - running.take(before, axis=0), firsts)
        days, own, market = other[:, 0], other[:, 1], other[:, 2:]
        loadings = np.column_stack([np.bincount(series, each)[assets] for each in sample.fit.loadings[picks].T])
        abnormal = (counts[assets] * own - (loadings * market).sum(axis=1))[days > 0] / days[days > 0]
        return float(span.length * abnormal.sum() / counts[assets][days > 0].sum()) if days.any() else np.nan


def decided_by(test: Test, by_day: Array, dates: Array, by_asset: Array, assets: Sequence[str]) -> tuple[str, float]:
    """The day or the few assets that give over half of a tested mean, and what they give. Otherwise an empty text.

    Any part of a mean near 0 is over half of it. So a day must also be large beside the interval, and assets are named
    only if the interval excludes 0.
    """
    sign, half = np.sign(test.mean), abs(test.mean) / 2
    # A wrong close gives a return that the next day's undoes.
    day = np.minimum(sign * by_day, sign * np.convolve(by_day, np.ones(3), "same")).argmax()
    if min(sign * by_day[day], sign * by_day[day - 1 : day + 2].sum()) > np.maximum(half, (test.high - test.low) / 5):
        return f"{ONE_DAY} {dates[day]}", by_day[day]
    largest = np.argsort(-sign * by_asset)[: min(FEW_ASSETS, np.count_nonzero(by_asset) // 4)]
    given = by_asset[largest].cumsum()
    if test.low * test.high > 0 and (count := np.count_nonzero(sign * given <= half)) < len(largest):
        return f"the asset{'s' if count else ''} {', '.join(assets[at] for at in largest[: count + 1])}", given[count]
    return "", np.nan
