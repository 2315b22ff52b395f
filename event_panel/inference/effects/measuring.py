"""Each event's returns over a window or a horizon, or the reason why it has none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import EventWindows
from event_panel.inference.effects.models import Fit, Model, windows
from event_panel.inference.effects.occurrences import Cut, Occurrences

BLOCK = 2**16  # returns that are gathered at a time
NOT_A_MEMBER = "the asset is not a member at that time"
# Why an event is left out, by code. Code 0 is an event that is measured, and the first reason that holds is given.
REASONS = (
    None,
    "the asset is the benchmark",
    "the asset has no prices at that time",
    NOT_A_MEMBER,
    "the window runs past the end of the data",
    "the window lies before or after the asset's prices",
    "the window starts or ends on a day without a price",
    "the window spans a long gap or a jump that is left out",
    "the market or the factors lack a return in the window",
    "the estimation window has too few returns",
)


class Span(NamedTuple):
    """Sessions from day 0, both ends included. Those of a horizon count from the first close that sees the event."""

    first: int
    last: int
    is_horizon: bool = False

    @property
    def length(self) -> int:
        return self.last - self.first + 1

    @property
    def columns(self) -> dict[str, Any]:
        """How the tables name it."""
        return {"horizon": self.last} if self.is_horizon else {"day_from": self.first, "day_to": self.last}


@dataclass(frozen=True)
class Sample:
    """The events of one type under one model. `picks` are the numbers of some of them, rising."""

    events: Occurrences
    model: Model
    fit: Fit
    reach: Span  # holds every span that is measured, in days from day 0
    members_only: bool = True
    benchmarks: Sequence[int] = ()  # series whose events are not measured

    def take(self, picks: Array) -> "Sample":
        """Some of the events, without their cuts."""
        return replace(self, events=replace(self.events.take(picks), cuts=()), fit=self.fit.take(picks))

    def anchors(self, span: Span) -> Array:
        """The row that a span counts from, for each event."""
        return self.events.seen if span.is_horizon else self.events.day_0

    def first_days(self, picks: Array, span: Span) -> Array:
        sessions = self.events.seen_session if span.is_horizon else self.events.session_0
        return np.asarray(sessions[picks] + (self.model.returns.before + span.first))

    @cached_property
    def is_doubtful(self) -> Array:
        """Whether an event may be left out of some span, or outlive its asset. Few are, and only those are checked."""
        events, returns, reach = self.events, self.model.returns, self.reach
        starts = (events.day_0 + reach.first).clip(1, len(returns.day) - reach.length)
        is_doubtful = self.model.is_irregular(starts, reach.length) | np.isnan(self.fit.intercept)
        is_outside = ~(returns.is_member[events.day_0] & returns.is_member[events.seen]) & self.members_only
        return np.asarray(is_doubtful | is_outside | np.isin(events.series, self.benchmarks))

    def reasons(self, span: Span, picks: Array) -> Array:
        """The code among REASONS of each picked event."""
        codes, doubtful = np.zeros(len(picks), np.int8), self.is_doubtful[picks]
        model, returns, picks = self.model, self.model.returns, picks[doubtful]
        anchors, (own_unknown, market_unknown) = self.anchors(span)[picks], model.unknown
        start, end = ((anchors + each).clip(0, len(returns.day) - 2) for each in (span.first - 1, span.last))
        faults = [
            np.zeros(len(picks), bool),
            np.isin(self.events.series[picks], self.benchmarks),
            ~returns.is_listed[anchors],
            ~returns.is_member[anchors] & self.members_only,
            returns.day[anchors] + span.last > returns.last_day,
            ~(returns.is_listed[start] & returns.is_listed[start + 1]),
            ~(returns.is_priced[start] & returns.is_priced[end]),
            own_unknown[start] != own_unknown[end],
            (market_unknown[start] != market_unknown[end]) | ~(model.is_priced[start] & model.is_priced[end]),
            np.isnan(self.fit.intercept[picks]),
        ]
        codes[doubtful] = np.argmax(faults, axis=0)
        return codes

    def count(self, span: Span) -> int:
        return int(np.count_nonzero(self.reasons(span, np.arange(len(self.events.seen))) == 0))

    def own(self, picks: Array, span: Span, corrected: bool = False) -> Array:
        """(picks, days) of the asset's returns."""
        returns = self.model.returns.corrected if corrected else self.model.returns.own
        return np.asarray(windows(returns, span.length)[self.anchors(span)[picks] + span.first])

    def normal(self, picks: Array, span: Span, corrected: bool = False) -> Array:
        """(picks, days) of the model's returns, without its intercept."""
        places = self.first_days(picks, span) if self.model.is_by_day else self.anchors(span)[picks] + span.first
        return self.while_listed(
            self.model.normal(self.fit.loadings[picks], places, span.length, corrected), picks, span
        )

    def with_intercept(self, normal: Array, picks: Array, span: Span) -> Array:
        """Add the model's intercept to normal returns, in place."""
        if self.model.has_intercept:
            normal += self.fit.intercept[picks, None]
        return self.while_listed(normal, picks, span)

    def while_listed(self, normal: Array, picks: Array, span: Span) -> Array:
        """Outside an asset's prices the normal return is 0, like its own."""
        if (rows := self.is_doubtful[picks]).any():
            starts = self.anchors(span)[picks[rows]] + span.first
            normal[rows] *= windows(self.model.returns.is_listed, span.length)[starts]
        return normal

    def tested_returns(self, picks: Array, span: Span) -> Array:
        """(picks, days) of the abnormal returns that are tested: corrected for bounce, and without the intercept."""
        return np.asarray(self.own(picks, span, corrected=True) - self.normal(picks, span, corrected=True))

    def opening(self, picks: Array, span: Span) -> Array:
        """By day, how many of the picked events' windows have it as their first."""
        return np.bincount(self.first_days(picks, span), minlength=self.model.returns.days)

    def windows(self, span: Span, opening: Array, sums: Array, possible: Array | None = None) -> EventWindows:
        """`possible` has the days on which a macro event could have fallen. By default that is any day."""
        found = EventWindows(span.length, opening, sums)
        if not self.events.is_macro:
            return found
        return found.of_panel(
            self.model.returns.panel_days, None if possible is None else np.roll(possible, span.first)
        )


class DaySums:
    """For each of some cuts, (levels, days): the total return over the open windows of each level's events.

    The last level is that of the events which the cut cannot place.
    """

    def __init__(self, cuts: Sequence[Cut], days: int) -> None:
        self.cuts, self.by_cut = cuts, [np.zeros((len(cut.levels) + 1, days)) for cut in cuts]

    def add(self, picks: Array, first_days: Array, returns: Array) -> None:
        firsts, totals = run_totals(returns, first_days, *(cut.code[picks] for cut in self.cuts[1:]))
        for cut, sums in zip(self.cuts, self.by_cut, strict=True):
            places = cut.code[picks[firsts]] % len(sums) * sums.shape[1] + first_days[firsts]
            np.add.at(sums.ravel(), (places[:, None] + np.arange(returns.shape[1])).ravel(), totals.ravel())


class Measured:
    """One type's events over a span. The returns of an event that is left out are NaN."""

    def __init__(self, sample: Sample, span: Span) -> None:
        events, model = sample.events, sample.model
        self.sample, self.span, self.reason = sample, span, sample.reasons(span, np.arange(len(events.seen)))
        self.picks = np.flatnonzero(self.reason == 0)
        self.cuts = [Cut("all", ["all"], np.zeros(len(self.reason), int)), *events.cuts]
        delay = (events.seen_session - events.session_0).max(initial=0)
        self.is_reaction = not span.is_horizon and span.first <= delay
        self.has_own_bars = not span.is_horizon and events.reads_moves and span.first < delay
        self.has_alpha = model.name == "factors" and not (span.is_horizon or self.is_reaction or events.is_macro)
        # The sums of the tested returns, and of the returns less the risk-free rate.
        self.sums, self.excess_sums = (DaySums(self.cuts, model.returns.days) for _ in range(2))
        # `raw` is the sum of the asset's daily returns, and `held` the same compounded.
        self.raw, self.held, self.car, self.bhar, self.tested = np.full((5, len(self.reason)), np.nan)
        for block in blocks(self.picks, span.length):
            self._add(block)

    def _add(self, block: Array) -> None:
        sample, span, market = self.sample, self.span, self.sample.model.market
        own, corrected, normal = sample.own(block, span), sample.own(block, span, True), sample.normal(block, span)
        tested = corrected - (normal if market.corrected is market.plain else sample.normal(block, span, True))
        days, ones = sample.first_days(block, span), np.ones(span.length)
        self.sums.add(block, days, tested)
        if self.has_alpha:
            risk_free = sample.while_listed(windows(market.plain[0], span.length)[days], block, span)
            self.excess_sums.add(block, days, corrected - risk_free)
        normal = sample.with_intercept(normal, block, span)
        self.raw[block], self.tested[block], self.held[block] = own @ ones, tested @ ones, _compounded(own)
        self.car[block], self.bhar[block] = self.raw[block] - normal @ ones, self.held[block] - _compounded(normal)

    def in_level(self, cut: int, code: int) -> Array:
        """The measured events of a level."""
        return self.picks[self.cuts[cut].code[self.picks] == code] if cut else self.picks

    def windows(self, cut: int = 0, code: int = 0) -> EventWindows:
        opening, by_day = self.sample.opening(self.in_level(cut, code), self.span), self.cuts[cut].by_day
        possible = None if by_day is None else by_day == code
        return self.sample.windows(self.span, opening, self.sums.by_cut[cut][code], possible)


def _compounded(returns: Array) -> Array:
    return np.asarray(np.add(returns.T, 1, order="C").prod(axis=0) - 1)


def run_totals(values: Array, *keys: Array) -> tuple[Array, Array]:
    """The first row of each run of rows with the same keys, and the total of the run's values."""
    is_first = np.zeros(len(values), bool)
    for key in keys:
        is_first[1:] |= key[1:] != key[:-1]
    is_first[0] = True
    return np.flatnonzero(is_first), values if is_first.all() else np.add.reduceat(values, np.flatnonzero(is_first))


def blocks(picks: Array, length: int) -> Iterator[Array]:
    """The picks in parts whose windows of that length fit in the processor's cache."""
    return (picks[at : at + BLOCK // length] for at in range(0, len(picks), BLOCK // length))
