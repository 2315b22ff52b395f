"""The arm that searches for readable patterns: a trigger, and up to two conditions on what came before it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from event_panel.arms.base import Fit, Params
from event_panel.arms.impulse.grammar import Before, Condition, of_one_type, of_two_types
from event_panel.arms.impulse.model import ImpulseArm, ImpulseModel
from event_panel.arms.impulse.reading import Reading
from event_panel.arms.impulse.responses import TRIAL_CURVES, Response, Targets
from event_panel.arms.impulse.tracks import CLOCK, TICK, Tracks, Triggers, ticks
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

MOST_PATTERNS, MOST_PAIRED, LEADERS = 8, 30, 3
MOST_TRIGGERS, MOST_CELLS = 30_000, 300_000_000  # of one type, and of all types times their conditions
FEWEST_TRIGGERS = 20  # on either side of a condition


@dataclass(frozen=True)
class Pattern:
    trigger: int
    conditions: list[Condition]
    response: Response
    when: float  # the impulse where all the conditions hold
    otherwise: float

    def holds(self, tracks: Tracks, at: Triggers) -> Array:
        past = Before(tracks, at)
        return np.all([np.ones(len(at.asset), bool), *(each.holds(past) for each in self.conditions)], axis=0)

    def reads(self, reading: Reading) -> set[str]:
        return {reading.own.label(code) for each in self.conditions for code in each.types}

    def sides(self, tracks: Tracks, at: Triggers) -> Iterator[tuple[str, Triggers]]:
        """Yield the words and the triggers of the pattern, and of its complement."""
        trigger, holds = "any day" if self.trigger == CLOCK else tracks.names[self.trigger], self.holds(tracks, at)
        if not self.conditions:
            yield trigger, at
            return
        words = " and ".join(each.words(tracks.names) for each in self.conditions)
        yield f"{trigger}, when {words}", at.take(holds)
        yield f"{trigger}, unless {words}", at.take(~holds)


@dataclass(frozen=True)
class SavedPatterns:
    model: ImpulseModel[Pattern]
    version: int = 1


_SAVED = TypeAdapter(SavedPatterns)


class Patterns(ImpulseArm[Pattern]):
    description = "A search over readable patterns: a trigger, and conditions on the events before it."
    weights_file = "patterns.json"
    seconds_per_cell = 3e-6

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        model, reading = self.start_model(data, start)
        model = self.extended(model, reading, search_patterns(reading.own, reading.targets("train")))
        return self.fit_of(model, reading, weights=_SAVED.dump_json(SavedPatterns(model)))

    def impulses(self, learned: Pattern, reading: Reading, at: Triggers) -> Array:
        return np.where(learned.holds(reading.own, at), learned.when, learned.otherwise)

    def load(self, weights: bytes) -> ImpulseModel[Pattern]:
        return _SAVED.validate_json(weights).model

    def occurrences(self, model: ImpulseModel[Pattern], data: FoldData) -> dict[str, Triggers]:
        """Return, by its words, where in a fold each kept pattern holds, and where its complement does."""
        tracks, found = Reading.of(data, model.units).own, dict[str, Triggers]()
        days = np.arange(0, len(data.daily.closes), TICK)
        clock = ticks(np.repeat(np.arange(len(data.assets)), len(days)), np.tile(days, len(data.assets)))
        for each in model.kept:
            found.update(each.sides(tracks, clock if each.trigger == CLOCK else tracks.by_type[each.trigger]))
        return found


class Candidate(NamedTuple):
    surplus: float  # its squared t statistic less 2 ln K, for the K candidates of its kind
    conditions: list[Condition]
    impulses: Array  # of the triggers, with the effect's sign


def search_patterns(tracks: Tracks, targets: Targets) -> list[Pattern]:
    """Pick the best pattern in turn, each on what the earlier ones leave of the returns."""
    codes, single = [*range(len(tracks.names)), CLOCK], list(of_one_type(tracks))
    conditions = len(single) + 2.5 * min(len(codes), MOST_PAIRED) ** 2
    most = min(MOST_TRIGGERS, MOST_CELLS // (len(codes) * conditions))
    triggers = {
        code: at for code in codes if len((at := targets.triggers(tracks, code, most)).asset) >= FEWEST_TRIGGERS
    }
    price = 2 * math.log(len(codes) * len(TRIAL_CURVES))
    found = {code: _Search(tracks, at, targets).best(single, price) for code, at in triggers.items()}
    patterns, fresh = list[Pattern](), set(found)
    while found and len(patterns) < MOST_PATTERNS:
        # A pattern on any day can restate one that has a trigger, less plainly, and so must be twice as clear.
        code = max(found, key=lambda code: found[code].surplus / (2 if code == CLOCK else 1))
        at, best = triggers[code], found[code]
        if best.surplus <= 0:
            break
        if code not in fresh:
            found[code] = _Search(tracks, at, targets).best(single, price)
            fresh.add(code)
            continue
        response = targets.response_to(at, best.impulses)
        holds = Pattern(code, best.conditions, response, 0, 0).holds(tracks, at)
        if any((each.trigger, each.conditions) == (code, best.conditions) for each in patterns):
            del found[code]
            continue
        patterns.append(Pattern(code, best.conditions, response, *_levels(targets, at, response, holds)))
        targets, fresh = targets.less(at, response, np.where(holds, patterns[-1].when, patterns[-1].otherwise)), set()
    return patterns


def _levels(targets: Targets, at: Triggers, response: Response, holds: Array) -> tuple[float, float]:
    """Return the impulses on either side of a condition. Their common part is shrunk by its noise."""
    fitted = targets.design(at, response).T @ np.column_stack([holds - holds.mean(), np.ones(len(holds))])
    normal = fitted.T @ fitted + 1e-6 * np.eye(2)
    contrast, common = np.linalg.solve(normal, fitted.T @ targets.returns)
    common *= 0 if at.code == CLOCK else max(1 - 2 / (common**2 * normal[1, 1] + 1e-9), 0)
    return float(common + contrast * (1 - holds.mean())), float(common - contrast * holds.mean())


class _Search:
    """One trigger's candidates. All are ranked by a rough statistic, and the leaders get the exact one."""

    def __init__(self, tracks: Tracks, at: Triggers, targets: Targets) -> None:
        self.tracks, self.at, self.past = tracks, at, Before(tracks, at)
        self.designs: list[Any] = [
            targets.design(at, Response(list(curve))) for curve in TRIAL_CURVES[: 1 if at.code == CLOCK else None]
        ]
        self.products = np.column_stack([design @ targets.returns for design in self.designs])
        # Effects that are not yet explained make the returns noisier than the standardising supposes.
        noise = np.array([(design.data**2).sum() + 1e-9 for design in self.designs])
        self.products /= np.sqrt(np.maximum((self.products**2).sum(axis=0) / noise, 1))
        centred = self.products - self.products.mean(axis=0)
        self.scaled = np.column_stack([centred / (centred.std(axis=0) + 1e-9), np.ones(len(centred))]).astype(
            np.float32
        )

    def best(self, single: list[Condition], price: float) -> Candidate:
        rough = self._rough(single)
        by_type = dict.fromkeys(single[at].a for at in np.argsort(-rough, kind="stable") if single[at].types)
        paired = list(of_two_types(self.tracks, list(by_type)[:MOST_PAIRED]))
        every, rough = single + paired, np.append(rough, self._rough(paired))
        leaders, choice = [every[at] for at in np.argsort(-rough, kind="stable")[:LEADERS]], 2 * math.log(len(every))
        found = [self._exact([each], price + choice) for each in leaders]
        if self.at.code != CLOCK:
            found.append(self._exact([], price))
        if (first := max(found, key=lambda each: each.surplus)).conditions and first.surplus > -choice / 2:
            for side in (first.conditions[0], first.conditions[0].negated()):
                seconds = every + [each.negated() for each in every]
                second = seconds[self._rough(seconds, side.holds(self.past)).argmax()]
                found.append(self._exact(sorted([side, second], key=lambda each: each.is_negated), price + 2 * choice))
        return max(found, key=lambda each: each.surplus)

    def _rough(self, conditions: Sequence[Condition], also: Array | bool = True) -> Array:
        """Return each condition's squared t statistic at its best curve, as if no two responses overlapped."""
        sums = np.array([(each.holds(self.past) & also).astype(np.float32) @ self.scaled for each in conditions])
        sums, total = sums.reshape(len(conditions), self.scaled.shape[1]), len(self.scaled)
        count = sums[:, -1]
        is_usable = np.minimum(count, total - count) >= FEWEST_TRIGGERS
        return np.where(is_usable, (sums[:, :-1] ** 2).max(axis=1) / (count * (1 - count / total) + 1e-9), 0)

    def _exact(self, conditions: list[Condition], price: float) -> Candidate:
        signal = np.ones(len(self.products), np.float32)
        if conditions:
            holds = np.all([each.holds(self.past) for each in conditions], axis=0)
            signal = (holds - holds.mean()).astype(np.float32) * (min(holds.sum(), (~holds).sum()) >= FEWEST_TRIGGERS)
        scores = signal @ self.products / np.sqrt([((design.T @ signal) ** 2).sum() + 1e-9 for design in self.designs])
        best = scores[np.abs(scores).argmax()]
        return Candidate(float(best**2 - price), conditions, np.sign(best) * signal)
