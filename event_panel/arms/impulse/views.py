"""Two views of what came before a trigger: the last events one by one, or counts that tell nothing of their order.

A view numbers its sources. It describes all of them to the screen, and the few that were kept to a network as tokens.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from event_panel.arms.impulse.tracks import CLOCK, Tracks, Triggers
from event_panel.core.series import Array

SPARE = 3  # `context` is divided among a few more than the sources, since long histories only add noise
LOOKBACKS = (3, 5, 8, 11, 15, 20, 25, 30, 40, 50, 63, 80, 100, 126, 180, 252)  # in sessions
# A network sees these multiples of a lookback too. Otherwise ages would beat counts wherever the true one lies between.
NEARBY = (0.85, 0.9, 0.95, 1, 1.05, 1.1, 1.15)


class Description(NamedTuple):
    """Each array is (sources, triggers, features)."""

    blocks: list[Array]  # each is tested as a whole
    brief: Array  # three features. Their products between two sources are tested too
    ages: Array | None = None  # (sources, triggers) of each source's last event, by which two sources are ordered


class Tokens(NamedTuple):
    features: Array  # (triggers, slots, features). The first slot is the trigger itself
    ages: Array  # (triggers, slots), by which a recurrent network orders them
    sources: list[str | None]  # for each slot, the name of its type with its scope
    ranks: list[int]  # and 1 for the type's latest event, 2 for the one before...


@dataclass(frozen=True)
class EventsView:
    """A source is a type of event, seen through the ages and values of its last events."""

    tracks: Tracks

    def sources(self, trigger: int) -> int:
        return len(self.tracks.names)

    def describe(self, at: Triggers) -> Description:
        last = [self.tracks.last(source, at, 3) for source in range(len(self.tracks.names))]
        waits = np.array(self.tracks.waits, np.float32)[:, None]
        first, second, third = (np.array([ages[:, back] for ages, _ in last]) / waits for back in range(3))
        values = [np.array([own[:, back] for _, own in last]) for back in range(3)]
        spans = first, 4 * first, second / 2, third / 3, second - first, third - second
        sign = np.tanh(values[0])
        products = values[0] * _fade(2 * first), sign * np.tanh(values[1]), sign * np.tanh(at.value), np.abs(values[0])
        blocks = [np.stack([_fade(each) for each in spans], -1), np.stack([*values, *products], -1)]
        since = np.array([self.tracks.events_since(source, at, 1)[:, 0] for source in range(len(last))])
        blocks.append(np.stack([since == 0, since == 1], -1, dtype=np.float32))
        return Description(blocks, np.stack([_fade(first / 1.5), _fade(first / 0.4), sign], -1), first * waits)

    def tokens(self, at: Triggers, sources: list[int], context: int, macro: list[tuple[Tracks, int, int]]) -> Tokens:
        """Each source has slots of its own for its last events, so that a frequent type cannot crowd out a slow one.

        `macro` has more sources: their tracks, code and number of slots.
        """
        count = max(context // (len(sources) + SPARE), 1)
        usual = float(np.mean([self.tracks.waits[source] for source in sources] or [1]))
        chosen = [(self.tracks, source, count) for source in sources] + macro
        own_age = np.inf if at.code == CLOCK else -1.0  # so that the latest event comes last
        features, ages, ranks = [_own_token(at, 6)], [np.full((len(at.time), 1), own_age)], [1]
        names: list[str | None] = [None]
        for tracks, source, slots in chosen:
            wait, (age, value) = tracks.waits[source], tracks.last(source, at, slots + 1)
            gap, age, value, rank = np.diff(age), age[:, :-1], value[:, :-1], np.arange(1, slots + 1)
            recency = _fade(age / (wait if tracks.is_macro else usual) / rank)
            timing = (
                recency,
                np.log1p(age.clip(max=20 * wait)),
                _fade(gap / wait),
                _fade(tracks.events_since(source, at, slots)),
            )
            features.append(np.stack([value, np.tanh(3 * value), *timing], -1))
            ages.append(age)
            names += [tracks.label(source)] * slots
            ranks += rank.tolist()
        every_age = np.concatenate(ages, axis=1)
        # A token's position is given by which of the sources have had an event since.
        since = [own[:, :1] < every_age for own in ages[1 : len(sources) + 1]]
        joined = np.concatenate(
            [np.concatenate(features, axis=1), *(each[..., None] for each in since)], -1, dtype=np.float32
        )
        return Tokens(joined, every_age, names, ranks)


@dataclass(frozen=True)
class CountsView:
    """A source is a type of event over one lookback, seen through its count and the sum of its values.

    Only the clock has sources: what came before an event is a matter of order.
    """

    tracks: Tracks

    def sources(self, trigger: int) -> int:
        return len(self.tracks.names) * len(LOOKBACKS) if trigger == CLOCK else 0

    def type_of(self, source: int) -> int:
        return source // len(LOOKBACKS)

    def describe(self, at: Triggers) -> Description:
        features = np.array([self._features(source, at) for source in range(self.sources(at.code))])
        return Description([features[..., :2], features[..., 2:]], features[..., :3])

    def tokens(self, at: Triggers, sources: list[int], context: int, macro: object) -> Tokens:
        own = (np.hstack([self._features(source, at, each) for each in NEARBY])[:, None] for source in sources)
        features = np.concatenate([_own_token(at, 4 * len(NEARBY)), *own], 1)
        names = [None, *(self.tracks.label(self.type_of(source)) for source in sources)]
        return Tokens(features, np.zeros(features.shape[:2]), names, [1] * len(names))

    def _features(self, source: int, at: Triggers, multiple: float = 1) -> Array:
        lookback = round(multiple * LOOKBACKS[source % len(LOOKBACKS)])
        count, total = self.tracks.within(self.type_of(source), at, lookback)
        return np.stack([np.minimum(count, 1), np.sqrt(count), total, np.tanh(3 * total)], -1)


View = EventsView | CountsView


def _own_token(at: Triggers, features: int) -> Array:
    token = np.zeros((len(at.value), 1, features), np.float32)
    token[:, 0, 0], token[:, 0, 1] = at.value, np.tanh(3 * at.value)
    return token


def _fade(span: Array) -> Array:
    return np.exp(-span.clip(max=20), dtype=np.float32)
