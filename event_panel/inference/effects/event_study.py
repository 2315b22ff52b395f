"""The event study of one dataset: which events are measured under which models, and the rows that they give."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from operator import sub

import numpy as np

from event_panel.core.series import Array
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.returns import daily_returns
from event_panel.inference.effects import classic, pairs
from event_panel.inference.effects.calendar_time import Test, tested
from event_panel.inference.effects.diagnostics import OtherDays, decided_by
from event_panel.inference.effects.measuring import Measured, Sample, Span
from event_panel.inference.effects.models import Model, against_factors, against_market, against_mean_day, fit_model
from event_panel.inference.effects.occurrences import occurrences, split_day
from event_panel.inference.effects.paths import BEFORE, growing_windows
from event_panel.inference.effects.rows import BP, Row, cut_rows, difference, in_basis_points, level_row, net
from event_panel.recipe import Recipe

Subject = tuple[Row, list[int]]  # an event or a contrast: its name and scope, and its legs' places among the types


class EventStudy:
    """It reads the returns through `last_day`, which is a session."""

    def __init__(self, recipe: Recipe, dataset: Dataset, last_day: np.datetime64) -> None:
        self.spec, self.alpha, self.dataset = (spec := recipe.effects), recipe.inference.alpha, dataset
        self.windows = [Span(*window) for window in sorted(spec.windows)]
        self.horizons = [Span(1, horizon, is_horizon=True) for horizon in sorted(spec.horizons)]
        spans = [Span(-BEFORE, 0), *self.windows, *self.horizons]
        self.days = range(min(span.first for span in spans), max(span.last for span in spans) + 1)  # of a path
        self.reach = Span(self.days[0], self.days[-1] + 1)
        tickers = [ticker for ticker in (spec.benchmark, recipe.label.benchmark) if ticker]
        self.benchmarks = list(map(dataset.assets.index, tickers))  # the first is the market
        panel, before = map(dataset.inputs.bars, dataset.assets), 2 - spec.estimation[0]
        after = max(self.reach.last, spec.within)
        self.returns = daily_returns(panel, dataset.calendar, last_day, before, after, tickers)
        self.types = occurrences(spec, dataset, self.returns, last_day)
        self.split = int(dataset.calendar.index(split_day(dataset, last_day))) + before
        self.dates = dataset.calendar.date.take(np.arange(self.returns.days) - before, mode="clip")

    def model(self, name: str) -> Model:
        if name == "factors":
            assert self.dataset.inputs.factors is not None
            return against_factors(self.returns, self.dataset.inputs.factors, self.dataset.calendar)
        return against_market(name, self.returns, None if name == "panel" else next(iter(self.benchmarks), None))

    @cached_property
    def first_samples(self) -> list[Sample]:
        """Every type under the model that decides."""
        mean_day = against_mean_day(self.spec.against[0], self.returns)
        return self.samples_of(self.model(self.spec.against[0]), False) + self.samples_of(mean_day, True)

    def samples(self, model: str) -> list[Sample]:
        """No model applies to a macro event, so only the first has those."""
        return self.first_samples if model == self.spec.against[0] else self.samples_of(self.model(model), False)

    def samples_of(self, model: Model, is_macro: bool) -> list[Sample]:
        types = [own for own in self.types if own.is_macro == is_macro]
        fit = fit_model(model, np.concatenate([np.empty(0, int), *(own.day_0 for own in types)]), self.spec.estimation)
        who = self.spec.members_only, self.benchmarks
        stops = np.cumsum([len(own.day_0) for own in types], dtype=int)
        return [
            Sample(own, model, fit.take(slice(stop - len(own.day_0), stop)), self.reach, *who)
            for own, stop in zip(types, stops, strict=True)
        ]

    def subjects(self, samples: Sequence[Sample]) -> Iterator[Subject]:
        """Each type that has events, and then each contrast."""
        places = {sample.events.name: at for at, sample in enumerate(samples)}
        named = [(sample.events.name, [at]) for at, sample in enumerate(samples) if len(sample.events.seen)]
        contrasts = sorted(self.spec.contrasts.items())
        named += [(name, [places[leg] for leg in legs]) for name, legs in contrasts if legs[0] in places]
        for name, legs in named:
            yield {"event": name, "scope": "macro" if samples[legs[0]].events.is_macro else "asset"}, legs

    def effect_rows(self, model: str) -> tuple[list[Row], list[Row]]:
        """The rows of the windows under a model. For the first, also those of the horizons, and the classic tests."""
        samples, is_first = self.samples(model), model == self.spec.against[0]
        rows, tests, spans = list[Row](), list[Row](), self.windows + self.horizons * is_first
        for named, places in self.subjects(samples):
            by_span = [[Measured(samples[at], span) for at in places] for span in spans]
            for cut in range(len(by_span[0][0].cuts) if spans else 0):
                for legs in by_span:
                    more = self._diagnostics(legs) if is_first and not cut else {}
                    rows += [named | row | more for row in cut_rows(legs, cut, self.alpha)]
            if is_first:
                tests += [named | row for row in self._classic_rows(by_span[: len(self.windows)])]
        return rows, tests

    @cached_property
    def _other_days(self) -> OtherDays:
        return OtherDays(self.first_samples[0].model, self.spec.members_only)

    def _diagnostics(self, legs: Sequence[Measured]) -> Row:
        if not all(len(leg.picks) for leg in legs) or any(leg.has_own_bars for leg in legs):
            return {}
        windows, assets = [leg.windows() for leg in legs], self.dataset.assets
        by_day = reduce(sub, (each.sums / each.count for each in windows))
        by_asset = reduce(sub, (self._by_series(leg)[: len(assets)] for leg in legs))
        what, given = decided_by(tested(net(windows), self.alpha), by_day, self.dates, by_asset, assets)
        row: Row = {"decided_by": what or None, "decided_bp": BP * given}
        if not legs[0].sample.events.is_macro:
            row["other_days_bp"] = BP * reduce(
                sub, (self._other_days.mean(leg.sample, leg.picks, leg.span) for leg in legs)
            )
        return row

    def _by_series(self, leg: Measured) -> Array:
        """What each series gives to a leg's mean."""
        totals = np.bincount(leg.sample.events.series[leg.picks], leg.tested[leg.picks], self.returns.panel)
        return totals / len(leg.picks)

    def _classic_rows(self, by_span: Sequence[Sequence[Measured]]) -> Iterator[Row]:
        by_span = [legs for legs in by_span if not any(leg.has_own_bars for leg in legs)]
        spans = [legs[0].span for legs in by_span]
        sides = [
            classic.Estimation(side[0].sample, spans, np.array([leg.car for leg in side]), self.spec.estimation)
            for side in zip(*by_span, strict=True)
        ]
        for at, span in enumerate(spans):
            found = sides[0].tests(at) if len(sides) == 1 else classic.contrast_tests(sides[0], sides[1], at)
            for statistic in found:
                cells = dict(zip(("test", "events", "statistic", "p_value"), statistic, strict=True))
                yield span.columns | cells

    def pair_rows(self) -> Iterator[Row]:
        samples = {each.events.name: each for each in self.first_samples if not each.events.is_macro}
        spec, horizons, types = self.spec, sorted(self.spec.horizons), [each.events for each in samples.values()]
        if not spec.pairs or not types or self.split > self.returns.last_day:
            return
        market = self.model("panel" if spec.against[0] in ("panel", "factors") else "benchmark")
        chosen = pairs.candidates(pairs.Period(market, spec, 0, self.split), types, horizons, self.alpha)
        later = pairs.Period(market, spec, self.split, self.returns.last_day + 1)
        for first, second, earlier in chosen:
            is_later = self.returns.day[second.seen] >= self.split
            sample = samples[second.name].take(
                is_later & (pairs.lags(first, len(self.returns.day), spec.within)[second.seen] > 0)
            )
            for span, added in zip(self.horizons, later.added(first, second, horizons), strict=True):
                leg = Measured(sample, span)
                about = {"cut": "after", "level": first.name, "chosen_bp": BP * earlier[span.last].mean}
                row = level_row([leg], 0, 0, [leg.windows()], self.alpha) | difference(added, self.alpha)
                if math.isnan(row["difference_p"]):
                    row.setdefault("reason", "too few of the two events come apart from each other for a test")
                yield {"event": second.name, "scope": "asset"} | row | about

    def _path(
        self, places: Sequence[int], offsets: range, is_horizon: bool, level: tuple[int, int] | None = None
    ) -> Iterator[tuple[Test, int]]:
        """The test and the number of events at each offset. `level` has the places of a cut and of one level in it."""
        sides = []
        for sample in map(self.first_samples.__getitem__, places):
            picks, possible = np.arange(len(sample.events.seen)), None
            if level:
                cut = sample.events.cuts[level[0]]
                picks, possible = picks[cut.code == level[1]], np.asarray(cut.by_day == level[1])
            sides.append(growing_windows(sample, picks, offsets, is_horizon, possible))
        for legs in zip(*sides, strict=True):
            yield tested(net(legs), self.alpha), sum(each.count for each in legs)

    def path_rows(self) -> Iterator[Row]:
        """The mean abnormal level at each session, measured from the first close that sees the event."""
        for named, places in self.subjects(self.first_samples):
            back = list(self._path(places, range(0, -BEFORE, -1), True))[::-1]
            path = [(Test(-test.mean, -test.high, -test.low), count) for test, count in back]
            count = sum(self.first_samples[at].count(Span(1, 0, True)) for at in places)
            path.append((Test(0.0, 0.0, 0.0) if count else Test(), count))
            path += self._path(places, range(1, self.horizons[-1].last + 1), True)
            for session, (test, count) in enumerate(path, -BEFORE):
                yield named | {"session": session, "events": count} | in_basis_points(test)

    def cumulative_rows(self, by_state: Sequence[Row]) -> Iterator[Row]:
        """The mean abnormal return from before the event to each day. The subjects `by_state` get each state's too."""
        for named, places in self.subjects(self.first_samples):
            levels: dict[tuple[str, str], tuple[int, int] | None] = {("all", "all"): None}
            for at, cut in enumerate(self.first_samples[places[0]].events.cuts):
                if cut.name == "macro" and named in by_state:
                    levels |= {(cut.name, level): (at, code) for code, level in enumerate(cut.levels)}
            for (name, level), place in levels.items():
                path = list(self._path(places, self.days, False, place))
                start = (Test(0.0, 0.0, 0.0) if path[0][1] else Test(), path[0][1])
                for day, (test, count) in enumerate([start, *path], self.days[0] - 1):
                    yield named | {"cut": name, "level": level, "day": day, "events": count} | in_basis_points(test)
