"""The arms that train networks: one for each effect that the screen finds. They load torch only when used."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from event_panel.arms.base import Fit, Params
from event_panel.arms.impulse.head import loss, market_effect
from event_panel.arms.impulse.model import ImpulseArm, ImpulseModel, remembered
from event_panel.arms.impulse.reading import Reading, Units
from event_panel.arms.impulse.responses import Response, Targets
from event_panel.arms.impulse.screen import Effect, screen
from event_panel.arms.impulse.states import macro_states
from event_panel.arms.impulse.tracks import Triggers
from event_panel.arms.impulse.views import CountsView, EventsView, Tokens
from event_panel.core.errors import Refusal
from event_panel.core.fingerprint import Fingerprint
from event_panel.core.series import Array
from event_panel.dataset.dataset import FoldSummary
from event_panel.dataset.folds import PARTS
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training

FORMAT = 3  # of the saved weights
# Of one effect's triggers, in training and in validation. Beyond these a network reads only some of the assets.
MOST_EXAMPLES, MOST_JUDGES = 120_000, 6_000
EncoderFactory = Callable[[int, int], Any]


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    effect: Effect
    settings: Params  # d, layers, lambda_g, context and macro_context
    weights: Any
    curves: dict[str, list[float]]
    kept_epoch: int
    gates: dict[str, float]  # by `scope:event`: the norm of the weights by which its tokens come in

    @property
    def trigger(self) -> int:
        return self.effect.trigger

    @property
    def response(self) -> Response:
        return self.effect.response

    def reads(self, reading: Reading) -> set[str]:
        return set(self.gates)


@dataclass(frozen=True)
class SavedNetworks:
    model: ImpulseModel[TrainedNetwork]
    settings: Params
    version: int = FORMAT


class NetworkArm(ImpulseArm[TrainedNetwork]):
    seeded = True
    searches_grid = True
    weights_file = "network.pt"
    lists_tried = 1  # of the screen's lists of effects

    def __init__(self, encoder: str | EncoderFactory, description: str, view: Any = EventsView) -> None:
        self.encoder, self.description, self.view_of = encoder, description, view

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        points = product(sorted(grid.d), sorted(grid.layers), sorted(grid.lambda_g))
        return [{"d": d, "layers": layers, "lambda_g": lambda_g} for d, layers, lambda_g in points]

    def seconds(self, fold: FoldSummary, params: Params, training: Training) -> float:
        """For the screen and one network. The number of steps does not grow with the data."""
        per_epoch = params.get("layers", 1) * (0.04 + 1e-5 * params.get("d", 32) ** 2)
        return 1e-6 * fold.training_events * fold.event_types + training.epochs * per_epoch

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        start_model, reading = self.start_model(data, start)
        settings = params | {"context": training.context, "macro_context": training.macro_context}
        view, train, validation = self.view_of(reading.own), reading.targets("train"), reading.targets("validation")
        screened = remembered(lambda: screen(view, train, validation), type(view).__name__, data.digest)
        models = [
            self.extended(
                start_model, reading, self._train(effects, reading, train, validation, settings, seed, training)
            )
            for effects in screened[: self.lists_tried]
        ]
        model = min(models, key=lambda each: loss(data.validation, self.log_odds(each, reading, "validation")))
        if self.uses_macro:
            return self._with_macro(model, data, settings, seed, training)
        return self._saved(model, reading, settings, model.learned)

    def impulses(self, learned: TrainedNetwork, reading: Reading, at: Triggers) -> Array:
        from event_panel.arms.networks.fitting import apply_network

        tokens = self._tokens(learned.effect, reading, at, learned.settings)
        plain = apply_network(self.encoder, learned.weights, tokens, learned.settings)
        return plain * learned.effect.factor(reading.macro, at)

    def load(self, weights: bytes) -> ImpulseModel[TrainedNetwork]:
        return _loaded(weights).model

    def _with_macro(
        self, plain: ImpulseModel[TrainedNetwork], data: FoldData, settings: Params, seed: int, training: Training
    ) -> Fit:
        """Add the effects that a macro state turns round, on what the plain networks leave of the returns."""
        own = Units.fit(data)
        model = replace(plain, units=replace(plain.units, macro=own.macro, macro_waits=own.macro_waits))
        reading, networks = Reading.of(data, model.units), []
        if states := macro_states(reading.macro, data.daily):
            market = market_effect(data, reading.macro, states, model.control.log_odds(data))
            train, validation = (self._less(reading.targets(part), model.learned, reading) for part in PARTS[:2])
            effects = screen(EventsView(reading.own), train, validation, states)[0]
            networks = self._train(effects, reading, train, validation, settings, seed, training)
            model = self.extended(replace(model, market=market), reading, networks)
        return self._saved(model, reading, settings, networks)

    def _train(
        self,
        effects: list[Effect],
        reading: Reading,
        train: Targets,
        validation: Targets,
        settings: Params,
        seed: int,
        training: Training,
    ) -> list[TrainedNetwork]:
        """Train each effect's network on what the earlier ones leave."""
        from event_panel.arms.networks.fitting import fit_network, require_valid_encoder
        from event_panel.arms.networks.loop import Examples

        def examples(effect: Effect, targets: Targets, most: int) -> Examples:
            at = targets.triggers(reading.own, effect.trigger, most)
            design = targets.design(at, effect.response, effect.factor(reading.macro, at))
            return Examples(self._tokens(effect, reading, at, settings), design @ design.T, design @ targets.returns)

        require_valid_encoder(self.encoder, settings)
        networks: list[TrainedNetwork] = []
        for effect in effects:
            train, validation = (self._less(each, networks[-1:], reading) for each in (train, validation))
            weights, trained, gates = fit_network(
                self.encoder,
                examples(effect, train, MOST_EXAMPLES),
                examples(effect, validation, MOST_JUDGES),
                effect.promise,
                settings,
                seed,
                training,
            )
            networks.append(TrainedNetwork(effect, settings, weights, *trained, gates))
        return networks

    def _less(self, targets: Targets, networks: list[TrainedNetwork], reading: Reading) -> Targets:
        for each in networks:
            at = targets.triggers(reading.own, each.trigger)
            targets = targets.less(at, each.response, self.impulses(each, reading, at))
        return targets

    def _tokens(self, effect: Effect, reading: Reading, at: Triggers, settings: Params) -> Tokens:
        macro = [
            (reading.macro, code, settings["macro_context"]) for code in (effect.state.types if effect.state else ())
        ]
        return self.view_of(reading.own).tokens(at, effect.sources, settings["context"], macro)

    def _saved(
        self, model: ImpulseModel[TrainedNetwork], reading: Reading, settings: Params, new: list[TrainedNetwork]
    ) -> Fit:
        """The curves and the kept epoch are those of the clearest new effect that validation confirmed."""
        from event_panel.arms.networks.fitting import save

        gates = {
            tracks.label(code): 0.0 for tracks in (reading.own, reading.macro) for code in range(len(tracks.names))
        }
        for event, gate in (item for each in model.kept for item in each.gates.items()):
            gates[event] = float(np.hypot(gates[event], gate))
        kept = [each for each in new if each in model.kept]
        curves = (kept or new)[0].curves if new else {"train_loss": [0.0], "validation_loss": [0.0]}
        weights = save(_SAVED.dump_python(SavedNetworks(model, settings)))
        return self.fit_of(
            model, reading, curves=curves, gates=gates, weights=weights, kept_epoch=kept[0].kept_epoch if kept else 0
        )


class CountsArm(NetworkArm):
    """The rival of the claim `sequence`. A poor choice by its screen would pass for an effect of order."""

    lists_tried = 2

    def __init__(self) -> None:
        super().__init__(
            "transformer", "The Transformer, given counts and sums of values over many lookbacks.", CountsView
        )


class MacroTransformer(NetworkArm):
    """Builds on the plain Transformer of the same seed, at the settings that validation selected for that."""

    starts_from = "transformer"
    searches_grid = False
    uses_macro = True

    def __init__(self) -> None:
        super().__init__("transformer", "The fitted Transformer, and more for the effects that a macro state turns.")

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [{}]

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        plain = _loaded(start)
        return self._with_macro(plain.model, data, plain.settings, seed, training)


class EncoderArm(NetworkArm):
    """A researcher's torch module in the place of the built-in encoders."""

    def __init__(self, factory: EncoderFactory, uses_macro: bool) -> None:
        if not callable(factory) or (hasattr(factory, "state_dict") and not isinstance(factory, type)):
            raise Refusal(
                f"a {type(factory).__name__} cannot build encoders. Pass a class or function that takes "
                "(d, layers) and returns a new torch module, as every fit starts afresh"
            )
        super().__init__(factory, "A registered encoder over the asset's events.")
        self.uses_macro = uses_macro
        self.fingerprint = Fingerprint(factory, uses_macro, sample=partial(_try_encoder, factory))


_SAVED = TypeAdapter(SavedNetworks)


def _loaded(weights: bytes) -> SavedNetworks:
    from event_panel.arms.networks.fitting import load

    content = load(weights)
    if content.get("version") != FORMAT:
        raise Refusal(f"the weights have format {content.get('version')!r}, not {FORMAT}. Fit the model again")
    return _SAVED.validate_python(content)


def _try_encoder(factory: EncoderFactory) -> None:
    import torch

    factory(8, 1)(torch.zeros(2, 16, 8))
