"""From a fold to a fitted, saved network, and from a saved network back to probabilities."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from event_panel.arms.base import Fit, Params
from event_panel.arms.baselines import ControlModel
from event_panel.arms.histories import ValueScale
from event_panel.arms.log_odds import LogOdds, to_log_odds, to_probabilities
from event_panel.arms.networks.loop import Model, in_order, scores, train
from event_panel.arms.networks.network import Architecture, Kind, MacroLayer, Network
from event_panel.arms.networks.tensors import Chunks, FoldTensors, macro_tensors
from event_panel.arms.order import OrderTerms
from event_panel.arms.regimes import RegimeTerms
from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

FORMAT = 2


@dataclass(frozen=True)
class Reading:
    """What a fitted network makes of a fold, for the macro layer to build on."""

    network: Network
    log_odds: LogOdds
    states: dict[Part, torch.Tensor]


def fit_network(kind: Kind, data: FoldData, params: Params, seed: int, training: Training, start: bytes) -> Fit:
    """Add to the control, whose weights `start` holds: first the terms of order, and then the network."""
    with isolated(seed):
        network, control = new_network(kind, data, params, training), ControlModel.of(start, data)
        scale, log_odds = network.design.own, control.log_odds(data)
        order = OrderTerms.fit(data, scale, log_odds)
        inputs = FoldTensors(data, scale, order.add_to(log_odds, data, scale), device())
        _check(network)
        saved = {
            "version": FORMAT,
            "design": asdict(network.design),
            "control": control.weights(),
            "order": asdict(order),
            "lambda_g": params["lambda_g"],
        }
        fit = _trained(network, network, inputs, seed, training, saved, "asset")
        _check(network)
        return fit


def fit_macro_layer(kind: Kind, data: FoldData, seed: int, training: Training, start: bytes) -> Fit:
    """Add to the network whose weights `start` holds, and which stays as it is: first regime terms, then the layer."""
    with isolated(seed):
        saved = load(start)
        plain, scale = read(kind, saved, data), ValueScale.fit(data.macro)
        design = plain.network.design
        regimes, log_odds = RegimeTerms.fit(data, design.own, scale, plain.log_odds)
        saved["macro"] = {"scale": asdict(scale), "per_type": training.macro_context, "regimes": asdict(regimes)}
        layer = MacroLayer(len(scale.names), design.d).to(device())
        inputs = macro_inputs(data, plain, log_odds, scale, training.macro_context)
        return _trained(layer, plain.network, inputs, seed, training, saved, "macro")


def predict_saved(kind: Kind, weights: bytes, data: FoldData, part: Part) -> Array:
    with isolated(0):
        saved = load(weights)
        plain = read(kind, saved, data)
        if "macro" not in saved:
            return to_probabilities(plain.log_odds[part])
        design, scale = plain.network.design, ValueScale(**saved["macro"]["scale"])
        layer = MacroLayer(len(scale.names), design.d).to(device())
        layer.load_state_dict(saved["macro_state"])
        log_odds = RegimeTerms(**saved["macro"]["regimes"]).add_to(plain.log_odds, data, design.own, scale)
        inputs = macro_inputs(data, plain, log_odds, scale, saved["macro"]["per_type"])
        added = scores(layer, inputs, chunks_for(plain.network, inputs, part))
        return to_probabilities(_with_scores(log_odds[part], added))


def new_network(kind: Kind, data: FoldData, params: Params, training: Training) -> Network:
    """An untrained network, which adds nothing."""
    design = Architecture(params["d"], params["layers"], training.context, ValueScale.fit(data.events))
    return Network(kind, design).to(device())


def macro_inputs(data: FoldData, plain: Reading, start: LogOdds, scale: ValueScale, per_type: int) -> FoldTensors:
    macro = macro_tensors(data.macro, scale, per_type, device())
    return FoldTensors(data, plain.network.design.own, start, device(), macro, plain.states)


def chunks_for(network: Network, inputs: FoldTensors, part: Part) -> Chunks:
    return Chunks(inputs, part, network.encoder.length, network.encoder.reach)


def _trained(
    model: Model,
    network: Network,
    inputs: FoldTensors,
    seed: int,
    training: Training,
    saved: dict[str, Any],
    scope: str,
) -> Fit:
    """Train a model on the network's chunks, and add its weights and gates to what is saved."""
    chunks = {part: chunks_for(network, inputs, part) for part in PARTS}
    curves, kept_epoch = train(model, inputs, chunks["train"], chunks["validation"], saved["lambda_g"], seed, training)
    validation, test = (
        to_probabilities(_with_scores(inputs.start[part], scores(model, inputs, chunks[part])))
        for part in ("validation", "test")
    )
    names = (inputs.data.macro if scope == "macro" else inputs.data.events).names
    gates = {f"{scope}:{name}": gate for name, gate in zip(names, model.gates().tolist(), strict=True)}
    saved["gates"] = saved.get("gates", {}) | gates
    saved[f"{scope}_state"] = {name: weight.cpu() for name, weight in model.state_dict().items()}
    file = io.BytesIO()
    torch.save(saved, file)
    return Fit(validation, test, curves, saved["gates"], file.getvalue(), kept_epoch)


def load(weights: bytes) -> dict[str, Any]:
    saved: dict[str, Any] = torch.load(io.BytesIO(weights), weights_only=True)
    if saved.get("version") != FORMAT:
        raise Refusal(f"the weights have format {saved.get('version')!r}, not {FORMAT}. Fit the model again")
    return saved


@torch.no_grad()
def read(kind: Kind, saved: dict[str, Any], data: FoldData) -> Reading:
    scale = ValueScale(**saved["design"]["own"])
    network = Network(kind, Architecture(**saved["design"] | {"own": scale}))
    network.load_state_dict(saved["asset_state"])
    network.to(device()).eval()
    start = OrderTerms(**saved["order"]).add_to(ControlModel.of(saved["control"], data).log_odds(data), data, scale)
    inputs, log_odds, states = FoldTensors(data, scale, start, device()), {}, {}
    for part in PARTS:
        chunks = chunks_for(network, inputs, part)
        pieces = [network.states(inputs, batch)[batch.read_at] for batch in in_order(chunks)]
        states[part] = torch.cat([torch.zeros(0, network.design.d, device=device()), *pieces])
        log_odds[part] = _with_scores(start[part], network.readout(states[part], chunks.samples.since))
    return Reading(network, log_odds, states)


@torch.no_grad()
def _check(network: Network) -> None:
    design = network.design
    tokens = torch.randn(4, design.context, design.d, generator=torch.Generator().manual_seed(0))
    network.eval().encoder.check(tokens.to(device()))


def _with_scores(log_odds: Array, class_scores: torch.Tensor) -> Array:
    """The log-odds once three class scores are added. In double precision, so that scores of 0 change nothing."""
    return to_log_odds(to_probabilities(log_odds) * np.exp(class_scores.double().clamp(-30, 30).cpu().numpy()))


def device() -> torch.device:
    """The CPU, unless CUDA works. Workers have consecutive process ids, which spreads them over the GPUs."""
    if not torch.cuda.is_available():  # an old driver counts GPUs that it cannot use
        return torch.device("cpu")
    return torch.device("cuda", os.getpid() % torch.cuda.device_count())


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """One thread, a fresh random state and sums in a fixed order inside the block, and the caller's own after it."""
    threads, gpus = torch.get_num_threads(), [device().index] if device().type == "cuda" else []
    torch.set_num_threads(1)
    try:
        with _fixed_order(bool(gpus)), torch.random.fork_rng(devices=gpus), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        if "out of memory" not in str(error):
            raise
        raise Refusal(
            "the GPU ran out of memory. Each worker holds a fit on it, and finished fits are kept: run again with "
            "fewer --workers, or with CUDA_VISIBLE_DEVICES= (empty) to use the CPU"
        ) from None
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _fixed_order(is_on_gpu: bool) -> Iterator[None]:
    """A GPU otherwise sums the gradient of `index_select` as its threads happen to finish."""
    if not is_on_gpu or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)  # a registered encoder may have no such version
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
