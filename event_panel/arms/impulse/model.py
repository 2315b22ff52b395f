"""The fitted model of a network arm or of the patterns, and what those arms have in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from event_panel.arms.base import CONTROL, Arm, Fit
from event_panel.arms.baselines import ControlModel
from event_panel.arms.impulse.head import SLOPES, MarketEffect, SizeCurve, best_slope, shifted, size_curves
from event_panel.arms.impulse.reading import Reading, Units
from event_panel.arms.impulse.responses import Response, calmness, expected_moves
from event_panel.arms.impulse.tracks import CLOCK, TICK, Triggers, at_samples
from event_panel.arms.log_odds import to_probabilities
from event_panel.core.digest import digest
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData

MOST_REMEMBERED = 200
T = TypeVar("T")


class Learned(Protocol):
    """What gives the impulses of one trigger: a network, or a pattern."""

    @property
    def trigger(self) -> int: ...
    @property
    def response(self) -> Response: ...
    def reads(self, reading: Reading) -> set[str]:
        """Return the `scope:event` of each type on which its impulses depend, beside the trigger."""


L = TypeVar("L", bound=Learned)


@dataclass(frozen=True)
class ImpulseModel(Generic[L]):
    control: ControlModel
    units: Units
    size_curves: list[SizeCurve]
    learned: list[L] = field(default_factory=list)
    slopes: dict[int, float] = field(default_factory=dict)  # by trigger, and 0 unless validation confirms it
    market: MarketEffect | None = None

    @property
    def kept(self) -> list[L]:
        return [each for each in self.learned if self.slopes[each.trigger]]

    def events(self, reading: Reading) -> set[str]:
        """Return the `scope:event` of each type on which the forecast depends."""
        own = {each.code for each in self.size_curves} | {each.trigger for each in self.kept} - {CLOCK}
        macro = self.market.state.types if self.market else ()
        named = {*map(reading.own.label, own), *map(reading.macro.label, macro)}
        return named.union(*(each.reads(reading) for each in self.kept))


class ImpulseArm(Arm, Generic[L]):
    """Adds to the control the size curves, and then the shift of the returns that the open impulses promise."""

    starts_from: str | None = CONTROL

    @abstractmethod
    def impulses(self, learned: L, reading: Reading, at: Triggers) -> Array: ...

    @abstractmethod
    def load(self, weights: bytes) -> ImpulseModel[L]: ...

    def predict(self, weights: bytes, data: FoldData, part: Part) -> Array:
        """Return the probabilities that a saved model, `Fit.weights`, gives for a part of any fold."""
        model = self.load(weights)
        return to_probabilities(self.log_odds(model, Reading.of(data, model.units), part))

    def log_odds(self, model: ImpulseModel[L], reading: Reading, part: Part) -> Array:
        shift = np.zeros(len(reading.data.part(part)))
        for each in model.kept:
            shift += model.slopes[each.trigger] * self._moves(each, reading, part)
        return shifted(*self._before_impulses(model, reading, part, shift))

    def start_model(self, data: FoldData, start: bytes) -> tuple[ImpulseModel[L], Reading]:
        """Return the model that has learned no impulse yet, and the fold in its units."""
        control, units = ControlModel.of(start, data), remembered(lambda: Units.fit(data), "units", data.digest)
        reading, log_odds = Reading.of(data, units), control.log_odds(data)
        curves = remembered(lambda: size_curves(data, reading.own, log_odds), "sizes", data.digest, start)
        return ImpulseModel(control, units, curves), reading

    def extended(self, model: ImpulseModel[L], reading: Reading, new: list[L]) -> ImpulseModel[L]:
        """Return the model with more impulses. Validation chooses the slope of each of their triggers, in turn."""
        learned, slopes = model.learned + new, dict(model.slopes)
        if not new:
            return model
        log_odds, market = self._before_impulses(model, reading, "validation", 0)
        moves: dict[int, Any] = {}
        for each in model.kept + [each for each in learned if each not in model.kept]:
            moves[each.trigger] = moves.get(each.trigger, 0) + self._moves(each, reading, "validation")
        for trigger in dict.fromkeys(each.trigger for each in new):
            others = market + sum(slope * moves[code] for code, slope in slopes.items() if code != trigger)
            slopes[trigger] = best_slope(reading.data, "validation", log_odds, others, moves[trigger], SLOPES)
        return replace(model, learned=learned, slopes=slopes)

    def fit_of(self, model: ImpulseModel[L], reading: Reading, **rest: Any) -> Fit:
        def hide_each() -> dict[str, Array]:
            events = sorted(model.events(reading))
            return {event: self.log_odds(model, reading.without(event), "test") - test for event in events}

        validation, test = (self.log_odds(model, reading, part) for part in ("validation", "test"))
        return Fit.from_log_odds({"validation": validation, "test": test}, hide_each=hide_each, **rest)

    def _before_impulses(self, model: ImpulseModel[L], reading: Reading, part: Part, shift: Any) -> tuple[Array, Array]:
        """Return the log-odds with the size curves, and `shift` with the market's own added."""
        rows = reading.data.part(part)
        log_odds, samples = model.control.of_rows(rows), at_samples(reading.data, rows)
        for curve in model.size_curves:
            log_odds[:, 0] += curve.added(reading.own, samples)
        return log_odds, shift + (model.market.shift(reading.macro, samples) if model.market else np.zeros(len(rows)))

    def _moves(self, learned: L, reading: Reading, part: Part) -> Array:
        """Return what one trigger's impulses promise for each sample's horizon, in standard deviations."""
        data, rows, response = reading.data, reading.data.part(part), learned.response
        samples = at_samples(data, rows)
        if not len(rows):
            return np.zeros(0)
        if learned.trigger == CLOCK:
            moves = self.impulses(learned, reading, samples) * np.sqrt(data.horizon / TICK)
        else:
            at = reading.own.by_type[learned.trigger]
            at = at.take(
                (at.session > samples.session.min() - len(response.curve)) & (at.session <= samples.session.max())
            )
            moves = expected_moves(at, self.impulses(learned, reading, at), response, samples, data.horizon)
        return moves * calmness(rows.volatility, reading.units.volatility) ** response.power


_remembered: dict[str, Any] = {}


def remembered(compute: Callable[[], T], *name: Any) -> T:
    """Return `compute()`, which every network, grid point and seed of a fold needs, once for each process."""
    if (key := digest(name)) not in _remembered:
        if len(_remembered) >= MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = compute()
    return _remembered[key]
