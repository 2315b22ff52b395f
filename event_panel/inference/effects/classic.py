"""The tests that event studies usually report. Each takes the events as independent, or nearly so, and none decides."""

import math
from collections.abc import Iterator, Sequence

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.measuring import Sample, Span, blocks
from event_panel.inference.effects.models import least_returns, windows

Statistic = tuple[str, int, float, float]  # the test, the number of events in it, its statistic and its p-value


class Estimation:
    """What the estimation windows of one type's events give to the tests of some spans.

    `cars` is (spans, events), with NaN for an event that is left out of a span.
    """

    def __init__(self, sample: Sample, spans: Sequence[Span], cars: Array, estimation: Sequence[int]) -> None:
        self.sample, self.spans, self.cars = sample, spans, cars
        before, returns = Span(*estimation[:2]), sample.model.returns  # type: ignore[arg-type]
        self.around = Span(min(span.first for span in spans), max(span.last for span in spans))
        self.variance, self.freedom, self.positive = np.full((3, cars.shape[1]), np.nan)
        self.rank_sums, self.rank_counts = np.zeros((2, len(spans), before.length + self.around.length))
        # By day 0, the sum of the events' residuals, each scaled to a length of 1.
        by_day, day = np.zeros((returns.days, before.length)), returns.day[sample.events.day_0]
        picks = np.flatnonzero(~np.isnan(cars).all(axis=0))
        for block in blocks(picks[np.argsort(day[picks])], before.length):
            abnormal, is_daily = self._abnormal(block, before)
            count = is_daily.sum(axis=1)
            centred = (abnormal - (abnormal.sum(axis=1) / count.clip(1))[:, None]) * is_daily
            squares = np.einsum("ed,ed->e", centred, centred)
            if not (kept := (count >= least_returns(estimation)) & (squares > 1e-16)).all():
                block, abnormal, is_daily, count, centred, squares = (
                    each[kept] for each in (block, abnormal, is_daily, count, centred, squares)
                )
            self.freedom[block] = count - max(sample.fit.inverse.shape[1], 1)
            self.variance[block], self.positive[block] = squares / self.freedom[block], (abnormal > 0).sum(1) / count
            days, firsts = np.unique(day[block], return_index=True)
            by_day[days] += np.add.reduceat(centred / np.sqrt(squares)[:, None], firsts)
            self._add_ranks(block, *map(np.hstack, zip((abnormal, is_daily), self._abnormal(block, self.around))))
        events = np.count_nonzero(~np.isnan(self.variance))
        # The mean correlation over all pairs of events, where a pair with different days 0 has none.
        self.correlation = (np.vdot(by_day, by_day) - events) / max(events * (events - 1), 1)

    def _abnormal(self, block: Array, span: Span) -> tuple[Array, Array]:
        """The abnormal returns, with 0 for each that is not a known return over one session, and which are."""
        own, normal = self.sample.textbook_returns(block, span)
        is_daily = windows(self.sample.model.is_daily, span.length)[self.sample.events.day_0[block] + span.first]
        return (own - normal) * is_daily, is_daily

    def _add_ranks(self, block: Array, abnormal: Array, is_daily: Array) -> None:
        """Rank each event's returns among themselves, on a scale from -0.5 to 0.5."""
        abnormal[~is_daily] = np.inf
        ranks, ordered = np.empty(abnormal.shape), np.sort(abnormal)
        np.put_along_axis(ranks, abnormal.argsort(), np.arange(1.0, abnormal.shape[1] + 1), axis=1)
        has_ties = ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] < np.inf)).any(axis=1)
        ranks[has_ties] = bn.rankdata(abnormal[has_ties], axis=1)  # which is several times slower
        is_in, is_daily = ~np.isnan(self.cars[:, block]), is_daily.astype(float)
        counts = is_in @ is_daily
        self.rank_sums += (is_in / (is_daily.sum(axis=1) + 1)) @ (ranks * is_daily) - counts / 2
        self.rank_counts += counts

    def standardised(self, at: int) -> Array:
        """Each CAR over its standard deviation, which takes in the error of the estimated parameters."""
        sample, span, model = self.sample, self.spans[at], self.sample.model
        scale = np.full(self.cars.shape[1], float(span.length))
        if model.has_intercept:
            for block in blocks(np.flatnonzero(~np.isnan(self.cars[at])), span.length):
                starts = sample.events.day_0[block] + span.first
                sums = model.gathered(model.market.plain[model.fixed :], starts, span.length).sum(axis=2)
                design = np.vstack([scale[block], sums])
                scale[block] += np.einsum("ae,eab,be->e", design, sample.fit.inverse[block], design)
        return np.asarray(self.cars[at] / np.sqrt(self.variance * scale))

    def tests(self, at: int) -> Iterator[Statistic]:
        cars, span, scaled = self.cars[at], self.spans[at], self.standardised(at)
        yield _t_test("t", cars)
        kept = ~np.isnan(scaled)
        count, freedom, share = int(kept.sum()), self.freedom[kept], self.positive[kept].sum() / max(kept.sum(), 1)
        yield _z_test("patell", count, scaled[kept].sum(), (freedom / (freedom - 2)).sum())
        yield _t_test("bmp", scaled)
        inflation = (1 + (count - 1) * self.correlation) / max(1 - self.correlation, 1e-12)
        yield _t_test("kolari_pynnonen", scaled, inflation)
        is_ranked = self.rank_counts[at] > 0
        daily = self.rank_sums[at] / np.sqrt(self.rank_counts[at].clip(1))
        in_span = daily[span.first - self.around.last - 1 :][: span.length]
        yield _z_test("rank", count, in_span.sum(), span.length * (daily @ daily) / max(is_ranked.sum(), 1))
        yield _z_test("sign", count, (cars[kept] > 0).sum() - count * share, count * share * (1 - share))


def contrast_tests(first: Estimation, second: Estimation, at: int) -> Iterator[Statistic]:
    """Welch's tests of the difference between two types' CARs, and between their standardised CARs."""
    yield _t_test("t", first.cars[at], less=second.cars[at])
    yield _t_test("bmp", first.standardised(at), less=second.standardised(at))


def _t_test(name: str, values: Array, inflation: float = 1.0, less: Array | None = None) -> Statistic:
    """`inflation` multiplies the variance."""
    from scipy.special import stdtr

    groups = [each[~np.isnan(each)] for each in (values, less) if each is not None]
    sizes = np.array([len(each) for each in groups])
    variances = np.array([each.var(ddof=1) / len(each) if len(each) > 1 else math.nan for each in groups])
    if not variances.sum() * inflation > 1e-24:
        return name, int(sizes.sum()), math.nan, math.nan
    statistic = (groups[0].mean() - sum(each.mean() for each in groups[1:])) / math.sqrt(variances.sum() * inflation)
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return name, int(sizes.sum()), statistic, 2 * stdtr(freedom, -abs(statistic))


def _z_test(name: str, events: int, total: float, variance: float) -> Statistic:
    statistic = total / math.sqrt(variance) if variance > 0 else math.nan
    return name, events, statistic, math.erfc(abs(statistic) / math.sqrt(2))
