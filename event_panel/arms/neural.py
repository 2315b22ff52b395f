"""The arms that train a network. They load torch only to fit or to predict."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from event_panel.arms.base import CONTROL, Arm, Fit, Params
from event_panel.core.errors import Refusal
from event_panel.core.fingerprint import Fingerprint
from event_panel.core.series import Array
from event_panel.dataset.dataset import FoldSummary
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training

EncoderFactory = Callable[[int, int], Any]
TIME_OVER_TRANSFORMER = {"transformer": 1.0, "gru": 0.8, "lstm": 0.6}


class NetworkArm(Arm):
    seeded = True
    searches_grid = True
    weights_file = "network.pt"
    starts_from: str | None = CONTROL

    def __init__(self, encoder: str | EncoderFactory, description: str, uses_macro: bool = False) -> None:
        self.encoder, self.description, self.uses_macro = encoder, description, uses_macro

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        points = product(sorted(grid.d), sorted(grid.layers), sorted(grid.lambda_g))
        return [{"d": d, "layers": layers, "lambda_g": lambda_g} for d, layers, lambda_g in points]

    def seconds(self, fold: FoldSummary, params: Params, training: Training) -> float:
        """More events keep a network learning for more epochs. A registered encoder reads a context for each event."""
        epochs = min(max(fold.training_events / 25_000, 8), training.epochs)
        per_event = params["layers"] * (2.4e-6 + 7.3e-10 * params["d"] ** 2)
        factor = TIME_OVER_TRANSFORMER[self.encoder] if isinstance(self.encoder, str) else training.context / 4
        return epochs * fold.training_events * per_event * factor

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        from event_panel.arms.networks.fitting import fit_macro_layer, fit_network

        plain = fit_network(self.encoder, data, params, seed, training, start)
        return fit_macro_layer(self.encoder, data, seed, training, plain.weights) if self.uses_macro else plain

    def predict(self, weights: bytes, data: FoldData, part: Part) -> Array:
        """The probabilities that a saved model, `Fit.weights`, gives for a part of any fold."""
        from event_panel.arms.networks.fitting import predict_saved

        return predict_saved(self.encoder, weights, data, part)


class MacroTransformer(NetworkArm):
    """Builds on the plain Transformer of the same seed, at the settings that validation selected for that."""

    starts_from = "transformer"
    searches_grid = False
    seconds_per_cell = 1.2e-6

    def __init__(self) -> None:
        super().__init__("transformer", "The fitted Transformer, with a layer that attends to macro events.", True)

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [{}]

    def seconds(self, fold: FoldSummary, params: Params, training: Training) -> float:
        return Arm.seconds(self, fold, params, training)

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        from event_panel.arms.networks.fitting import fit_macro_layer

        return fit_macro_layer(self.encoder, data, seed, training, start)


class EncoderArm(NetworkArm):
    """A researcher's torch module in the place of the built-in encoders."""

    def __init__(self, factory: EncoderFactory, uses_macro: bool) -> None:
        if not callable(factory) or (hasattr(factory, "state_dict") and not isinstance(factory, type)):
            raise Refusal(
                f"a {type(factory).__name__} cannot build encoders. Pass a class or function that takes "
                "(d, layers) and returns a new torch module, as every fit starts afresh"
            )
        super().__init__(factory, "A registered encoder over the asset's events.", uses_macro)
        self.fingerprint = Fingerprint(factory, uses_macro, sample=partial(_try_encoder, factory))


def _try_encoder(factory: EncoderFactory) -> None:
    import torch

    factory(8, 1)(torch.zeros(2, 16, 8))
