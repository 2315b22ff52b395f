"""The tests that event studies usually report. Each takes the events as independent, or nearly so, and none decides."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import bottleneck as bn
import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.measuring import BLOCK, Sample, Span, blocks
from event_panel.inference.effects.models import least_returns, windows

Statistic = tuple[str, int, float, float]  # the test, the number of events in it, its statistic and its p-value


class Estimation:
    """What the estimation windows of one type's events give to the tests of some spans.

    `cars` is (spans, events), with NaN for an event that is left out of a span.
    """

    def __init__(self, sample: Sample, spans: Sequence[Span], cars: Array, estimation: Sequence[int]) -> None:
        self.sample, self.spans, self.cars = sample, spans, cars
        self.before, self.least = Span(estimation[0], estimation[1]), least_returns(estimation)
        self.around = Span(min(span.first for span in spans), max(span.last for span in spans))
        self.variance, self.freedom, self.positive = np.full((3, cars.shape[1]), np.nan)
        self.rank_sums, self.rank_counts = np.zeros((2, len(spans), self.before.length + self.around.length))
        # By day 0, the sum of the events' residuals, each scaled to a length of 1.
        self.residuals = np.zeros((sample.model.returns.days, self.before.length))
        is_in = ~np.isnan(cars)
        spans_code = 2 ** np.arange(len(spans)) @ is_in
        for code in np.unique(spans_code[spans_code > 0]):  # events that count in the same spans are ranked together
            for block in blocks(np.flatnonzero(spans_code == code), self.rank_sums.shape[1]):
                self._add(block, is_in[:, block[0]])
        events = int(np.count_nonzero(~np.isnan(self.variance)))
        # The mean correlation over all pairs of events, where a pair with different days 0 has none.
        self.correlation = (np.vdot(self.residuals, self.residuals) - events) / max(events * (events - 1), 1)

    def _add(self, block: Array, in_spans: Array) -> None:
        abnormal, length = self._abnormal(block), self.before.length
        before = abnormal[:, :length]
        count, total = np.full(len(block), length), before @ np.ones(length)
        if (gapped := np.isnan(total)).any():
            count[gapped], total[gapped] = (~np.isnan(before[gapped])).sum(axis=1), np.nansum(before[gapped], axis=1)
        centred = before - (total / count.clip(1))[:, None]
        if gapped.any():
            centred[gapped] = np.nan_to_num(centred[gapped])
        squares = np.einsum("ed,ed->e", centred, centred)
        if not (kept := (count >= self.least) & (squares > 1e-16)).all():
            return self._add(block[kept], in_spans) if kept.any() else None
        self.freedom[block] = count - max(self.sample.fit.inverse.shape[1], 1)
        self.variance[block] = squares / self.freedom[block]
        self.positive[block] = (before > 0).sum(axis=1, dtype=np.int16) / count
        days = self.sample.events.session_0[block]
        distinct = days[np.diff(days, prepend=-1) > 0]
        self.residuals[distinct] += (days == distinct[:, None]) / np.sqrt(squares) @ centred
        sums, counts = _rank_totals(abnormal)
        self.rank_sums[in_spans] += sums
        self.rank_counts[in_spans] += counts

    def _abnormal(self, block: Array) -> Array:
        """The abnormal returns of the estimation window and around the event. NaN is no return over one session."""
        model, abnormal = self.sample.model, np.empty((len(block), self.before.length + self.around.length))
        for span, part in zip((self.before, self.around), np.hsplit(abnormal, [self.before.length]), strict=True):
            np.subtract(self.sample.own(block, span), self.sample.normal(block, span), out=part)
            starts = self.sample.events.day_0[block] + span.first
            if (rows := model.is_irregular(starts, span.length)).any():
                part[rows] = np.where(windows(model.is_daily, span.length)[starts[rows]], part[rows], np.nan)
        abnormal -= self.sample.fit.intercept[block, None]
        return abnormal

    def standardised(self, at: int) -> Array:
        """Each CAR over its standard deviation, which takes in the error of the estimated parameters."""
        sample, span, model = self.sample, self.spans[at], self.sample.model
        scale = np.full(self.cars.shape[1], float(span.length))
        if model.has_intercept:
            rows = sample.events.day_0
            places, running = model.returns.day[rows] if model.is_by_day else rows, model.running[model.fixed :]
            last, before = (running.take(places + each, axis=1, mode="clip") for each in (span.last, span.first - 1))
            design = np.vstack([scale, last - before])
            scale += np.einsum("ae,eab,be->e", design, sample.fit.inverse, design)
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


def _rank_totals(values: Array) -> tuple[Array, Array]:
    """Rank each row's values on a scale from -0.5 to 0.5. Returns each column's sum of ranks, and how many it has."""
    width = values.shape[1]
    # Each value carries its column in its last 12 bits, since `sort` is three times as fast as `argsort`.
    keys = values.view(np.int64) & ~0xFFF
    keys |= np.arange(width)
    keys.view(float).sort()
    is_plain = ((keys[:, 1:] ^ keys[:, :-1]).view(np.uint64).min(axis=1) > 0xFFF) & ~np.isnan(keys[:, -1].view(float))
    sums, counts = np.zeros(width), np.full(width, is_plain.sum())
    if not is_plain.all():  # the rows with ties or gaps
        ranks, keys = bn.nanrankdata(values[~is_plain], axis=1), keys[is_plain]
        sums += bn.nansum(ranks / (bn.nansum(ranks * 0 + 1, axis=1)[:, None] + 1), axis=0)
        counts += (~np.isnan(ranks)).sum(axis=0)
    sums += np.bincount((keys & 0xFFF).ravel(), _scaled_ranks(width)[: keys.size], width)
    return sums - counts / 2, counts


@cache
def _scaled_ranks(width: int) -> Array:
    return np.tile(np.arange(1, width + 1) / (width + 1), BLOCK // width)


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
