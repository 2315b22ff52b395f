"""From a fold to a fitted, saved network, and from a saved network back to probabilities."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from event_panel.arms.base import Fit, Params
from event_panel.arms.baselines import ControlModel
from event_panel.arms.histories import ValueScale
from event_panel.arms.log_odds import LogOdds, to_log_odds, to_probabilities
from event_panel.arms.networks.loop import Model, scores, train
from event_panel.arms.networks.network import Architecture, Kind, MacroLayer, Network, RegisteredEncoder
from event_panel.arms.networks.tensors import Chunks, FoldTensors, MacroTensors, States, device
from event_panel.arms.order import OrderTerms
from event_panel.arms.regimes import RegimeTerms
from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

FORMAT = 2

Saved = dict[str, Any]  # the content of a weights file


@dataclass(frozen=True)
class AppliedNetwork:
    """A fitted network with its log-odds and final states on a fold, for the macro layer to build on."""

    network: Network
    log_odds: LogOdds
    states: States


def fit_network(kind: Kind, data: FoldData, params: Params, seed: int, training: Training, start: bytes) -> Fit:
    """Add to the control, whose weights `start` holds: first the terms of order, and then the network."""
    with isolated(seed):
        network, control = new_network(kind, data, params, training), ControlModel.of(start, data)
        scale, log_odds = network.design.own, control.log_odds(data)
        order = OrderTerms.fit(data, scale, log_odds)
        chunks = chunks_by_part(network, FoldTensors(data, scale, order.add_to(log_odds, data, scale)))
        _require_no_leak(network)
        saved = {
            "version": FORMAT,
            "design": asdict(network.design),
            "control": control.weights(),
            "order": asdict(order),
            "lambda_g": params["lambda_g"],
        }
        fit = _train_and_save(network, chunks, saved, seed, training)
        _require_no_leak(network)
        return fit


def fit_macro_layer(kind: Kind, data: FoldData, seed: int, training: Training, start: bytes) -> Fit:
    """Add to the network whose weights `start` holds, and which stays as it is: first regime terms, then the layer."""
    with isolated(seed):
        saved = load(start)
        plain, scale = apply_network(kind, saved, data), ValueScale.fit(data.macro)
        terms, log_odds = RegimeTerms.fit(data, plain.network.design.own, scale, plain.log_odds)
        saved["macro"] = {"scale": asdict(scale), "per_type": training.macro_context, "regimes": asdict(terms)}
        layer, chunks = new_macro_layer(plain, data, log_odds, scale, training.macro_context)
        return _train_and_save(layer, chunks, saved, seed, training)


def predict_saved(kind: Kind, weights: bytes, data: FoldData, part: Part) -> Array:
    """The probabilities that saved weights give for a part of any fold."""
    with isolated(0):
        saved = load(weights)
        plain = apply_network(kind, saved, data)
        if "macro" not in saved:
            return to_probabilities(plain.log_odds[part])
        own, scale = plain.network.design.own, ValueScale(**saved["macro"]["scale"])
        log_odds = RegimeTerms(**saved["macro"]["regimes"]).add_to(plain.log_odds, data, own, scale)
        layer, chunks = new_macro_layer(plain, data, log_odds, scale, saved["macro"]["per_type"])
        layer.load_state_dict(saved["macro_state"])
        return _probabilities(layer, chunks[part])


def new_network(kind: Kind, data: FoldData, params: Params, training: Training) -> Network:
    """An untrained network, which adds nothing."""
    design = Architecture(params["d"], params["layers"], training.context, ValueScale.fit(data.events))
    return Network(kind, design).to(device())


def new_macro_layer(
    plain: AppliedNetwork, data: FoldData, start: LogOdds, scale: ValueScale, per_type: int
) -> tuple[MacroLayer, dict[Part, Chunks]]:
    """An untrained layer over the fold's macro tokens, and the chunks that give it the plain network's states."""
    design = plain.network.design
    layer = MacroLayer(MacroTensors(data.macro, scale, per_type), design.d).to(device())
    return layer, chunks_by_part(plain.network, FoldTensors(data, design.own, start, plain.states))


def chunks_by_part(network: Network, inputs: FoldTensors) -> dict[Part, Chunks]:
    return {part: Chunks(inputs, part, network.encoder.length, network.encoder.reach) for part in PARTS}


def _train_and_save(model: Model, chunks: dict[Part, Chunks], saved: Saved, seed: int, training: Training) -> Fit:
    """Train a model, and add its weights and gates to what is saved."""
    curves, kept_epoch = train(model, chunks["train"], chunks["validation"], saved["lambda_g"], seed, training)
    validation, test = _probabilities(model, chunks["validation"]), _probabilities(model, chunks["test"])
    data = chunks["train"].inputs.data
    scope, names = ("macro", data.macro.names) if isinstance(model, MacroLayer) else ("asset", data.events.names)
    gates = {f"{scope}:{name}": gate for name, gate in zip(names, model.embedding.gate_sizes().tolist(), strict=True)}
    saved["gates"] = saved.get("gates", {}) | gates
    saved[f"{scope}_state"] = {name: weight.cpu() for name, weight in model.state_dict().items()}
    file = io.BytesIO()
    torch.save(saved, file)
    return Fit(validation, test, curves, saved["gates"], file.getvalue(), kept_epoch)


def load(weights: bytes) -> Saved:
    saved: Saved = torch.load(io.BytesIO(weights), weights_only=True)
    if saved.get("version") != FORMAT:
        raise Refusal(f"the weights have format {saved.get('version')!r}, not {FORMAT}. Fit the model again")
    return saved


@torch.no_grad()
def apply_network(kind: Kind, saved: Saved, data: FoldData) -> AppliedNetwork:
    scale = ValueScale(**saved["design"]["own"])
    network = Network(kind, Architecture(**saved["design"] | {"own": scale}))
    network.load_state_dict(saved["asset_state"])
    network.to(device()).eval()
    start = OrderTerms(**saved["order"]).add_to(ControlModel.of(saved["control"], data).log_odds(data), data, scale)
    log_odds, states = {}, {}
    for part, chunks in chunks_by_part(network, FoldTensors(data, scale, start)).items():
        pieces = [network.states(batch)[batch.read_at] for batch in chunks.in_order()]
        states[part] = torch.cat([torch.zeros(0, network.design.d, device=device()), *pieces])
        log_odds[part] = _with_scores(start[part], network.readout(states[part], chunks.samples.since))
    return AppliedNetwork(network, log_odds, states)


@torch.no_grad()
def _require_no_leak(network: Network) -> None:
    """Refuse a registered encoder through which one sample's events could reach another sample."""
    encoder, design = network.eval().encoder, network.design
    if not isinstance(encoder, RegisteredEncoder):
        return
    contexts = torch.randn(4, design.context, design.d, generator=torch.Generator().manual_seed(0)).to(device())
    alone = torch.cat([encoder.last_states(context[None]) for context in contexts])
    if not torch.allclose(encoder.last_states(contexts), alone, rtol=1e-3, atol=1e-4, equal_nan=True):
        raise Refusal(
            "the encoder's output for one window depends on the other windows of the batch, or on "
            "chance, so later events could leak into earlier samples. Pass batch_first=True to torch's "
            "layers, and use neither batch statistics nor dropout in eval mode"
        )


def _probabilities(model: Model, chunks: Chunks) -> Array:
    return to_probabilities(_with_scores(chunks.inputs.start[chunks.part], scores(model, chunks)))


def _with_scores(log_odds: Array, class_scores: torch.Tensor) -> Array:
    """The log-odds once three class scores are added. In double precision, so that scores of 0 change nothing."""
    return to_log_odds(to_probabilities(log_odds) * np.exp(class_scores.double().clamp(-30, 30).cpu().numpy()))


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """One thread, a fresh random state and sums in a fixed order inside the block, and the caller's own after it."""
    gpus = [device().index] if device().type == "cuda" else []
    try:
        with ExitStack() as restore:
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            # A GPU otherwise sums the gradient of `index_select` as its threads happen to finish.
            if gpus and not torch.are_deterministic_algorithms_enabled():
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                restore.callback(torch.use_deterministic_algorithms, False)
                torch.use_deterministic_algorithms(True, warn_only=True)  # a registered encoder may have none
            with torch.random.fork_rng(devices=gpus), torch.enable_grad():
                torch.manual_seed(seed)
                yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        if "out of memory" not in str(error):
            raise
        raise Refusal(
            "the GPU ran out of memory. Each worker holds a fit on it, and finished fits are kept: run again with "
            "fewer --workers, or with CUDA_VISIBLE_DEVICES= (empty) to use the CPU"
        ) from None
