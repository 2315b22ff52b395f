"""Each event's returns over a window or a horizon, or the reason why it has none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from event_panel.core.series import Array
from event_panel.inference.effects.calendar_time import EventWindows
from event_panel.inference.effects.models import Fit, Model, windows
from event_panel.inference.effects.occurrences import Cut, Occurrences

BLOCK = 2**15  # returns that are gathered at a time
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
    """The events of one type under one model."""

    events: Occurrences
    model: Model
    fit: Fit
    members_only: bool = True
    benchmarks: Sequence[int] = ()  # series whose events are not measured

    def take(self, picks: Array) -> "Sample":
        """Some of the events, without their cuts."""
        return replace(self, events=replace(self.events.take(picks), cuts=()), fit=self.fit.take(picks))

    def anchors(self, span: Span) -> Array:
        """The row that a span counts from, for each event."""
        return self.events.seen if span.is_horizon else self.events.day_0

    def reasons(self, span: Span, picks: Array | slice = slice(None)) -> Array:
        """The code among REASONS of each event, or of those picked."""
        model, returns, anchors = self.model, self.model.returns, self.anchors(span)[picks]
        start, end = (np.clip(anchors + each, 0, len(returns.day) - 2) for each in (span.first - 1, span.last))
        own_unknown, market_unknown = model.unknown
        faults = [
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
        return np.select(faults, range(1, len(REASONS)))

    def tested_returns(self, picks: Array, span: Span) -> Array:
        """(picks, days) of the abnormal returns that are tested: corrected for bounce, and without the intercept."""
        starts = self.anchors(span)[picks] + span.first
        normal = self.model.normal(self.fit.take(picks), starts, span.length, corrected=True)
        return np.asarray(windows(self.model.returns.corrected, span.length)[starts] - normal)

    def textbook_returns(self, picks: Array, span: Span) -> tuple[Array, Array]:
        """(picks, days) of the asset's returns, and of its normal returns with the model's intercept."""
        returns, starts, fit = self.model.returns, self.anchors(span)[picks] + span.first, self.fit.take(picks)
        normal = self.model.normal(fit, starts, span.length)
        if self.model.has_intercept:
            normal += fit.intercept[:, None] * windows(returns.is_listed, span.length)[starts]
        return windows(returns.own, span.length)[starts], normal

    def opening(self, picks: Array, span: Span) -> Array:
        """By day, how many of the picked events' windows have it as their first."""
        returns = self.model.returns
        return np.bincount(returns.day[self.anchors(span)[picks]] + span.first, minlength=returns.days)

    def day_sums(self, picks: Array, span: Span, cuts: Sequence[Cut]) -> tuple[Array, list[Array]]:
        """Each event's tested return, and for each cut (levels, days): the total over the open windows of a level.

        The last level is that of the events which the cut cannot place.
        """
        returns, summed = self.model.returns, np.full(len(self.events.seen), np.nan)
        sums = [np.zeros((len(cut.levels) + 1, returns.days)) for cut in cuts]
        for block in blocks(picks, span.length):
            tested, first_days = self.tested_returns(block, span), returns.day[self.anchors(span)[block]] + span.first
            summed[block] = tested.sum(axis=1)
            for cut, total in zip(cuts, sums, strict=True):
                places = (cut.code[block] % len(total) * returns.days + first_days)[:, None] + np.arange(span.length)
                np.add.at(total.ravel(), places.ravel(), tested.ravel())
        return summed, sums

    def windows(self, span: Span, opening: Array, sums: Array, possible: Array | None = None) -> EventWindows:
        """`possible` has the days on which a macro event could have fallen. By default that is any day."""
        found, returns = EventWindows(span.length, opening, sums), self.model.returns
        if not self.events.is_macro:
            return found
        first_days = None if possible is None else np.roll(possible, span.first)
        return found.of_panel(returns.by_day(returns.panel), first_days)


class EventReturns(NamedTuple):
    """Each event's returns over a span. They are NaN for one that is left out."""

    reason: Array
    raw: Array  # the sum of the asset's daily returns
    held: Array  # the same compounded
    car: Array
    bhar: Array


def event_returns(sample: Sample, span: Span) -> EventReturns:
    reason = sample.reasons(span)
    raw, held, car, bhar = np.full((4, len(reason)), np.nan)
    for block in blocks(np.flatnonzero(reason == 0), span.length):
        own, normal = sample.textbook_returns(block, span)
        raw[block], held[block] = own.sum(axis=1), (1 + own).prod(axis=1) - 1
        car[block], bhar[block] = raw[block] - normal.sum(axis=1), held[block] + 1 - (1 + normal).prod(axis=1)
    return EventReturns(reason, raw, held, car, bhar)


def blocks(picks: Array, length: int) -> Iterator[Array]:
    """The picks in parts whose windows of that length fit in the processor's cache."""
    return (picks[at : at + BLOCK // length] for at in range(0, len(picks), BLOCK // length))
