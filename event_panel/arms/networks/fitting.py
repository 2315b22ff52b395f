"""From a fold to a fitted, saved network, and from a saved network back to probabilities."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import torch

from event_panel.arms.base import Fit, Params
from event_panel.arms.baselines import class_frequencies
from event_panel.arms.histories import ValueScale
from event_panel.arms.networks.chunks import Chunks
from event_panel.arms.networks.encoders import Kind
from event_panel.arms.networks.loop import scores, train
from event_panel.arms.networks.network import Architecture, Network
from event_panel.arms.networks.tensors import FoldTensors
from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

FORMAT = 1


def fit_network(kind: Kind, uses_macro: bool, data: FoldData, params: Params, seed: int, training: Training) -> Fit:
    with isolated(seed):
        network = new_network(kind, uses_macro, data, params, training)
        inputs = inputs_for(network, data)
        _check(network)
        chunks, validation = (chunks_for(network, inputs, part) for part in ("train", "validation"))
        curves = train(network, inputs, chunks, validation, params["lambda_g"], seed, training)
        _check(network)
        names = [f"asset:{name}" for name in data.events.names]
        names += [f"macro:{name}" for name in data.macro.names if uses_macro]
        return Fit(
            _probabilities(network, inputs, validation),
            _probabilities(network, inputs, chunks_for(network, inputs, "test")),
            curves,
            dict(zip(names, network.gates().tolist(), strict=True)),
            _save(network),
            int(np.argmin(curves["validation_loss"])),
        )


def predict_saved(kind: Kind, weights: bytes, data: FoldData, part: Part) -> Array:
    with isolated(0):
        network = load_network(kind, weights)
        inputs = inputs_for(network, data)
        return _probabilities(network, inputs, chunks_for(network, inputs, part))


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """One thread and a fresh random state inside the block, and the caller's own after it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def new_network(kind: Kind, uses_macro: bool, data: FoldData, params: Params, training: Training) -> Network:
    """An untrained network, which predicts the class frequencies."""
    scales = ValueScale.fit(data.events), ValueScale.fit(data.macro) if uses_macro else None
    design = Architecture(params["d"], params["layers"], training.context, training.macro_context, *scales)
    network = Network(kind, design)
    network.prior.copy_(torch.from_numpy(np.log(class_frequencies(data.train))))
    return network.to(_device())


def load_network(kind: Kind, weights: bytes) -> Network:
    saved = torch.load(io.BytesIO(weights), weights_only=True)
    if saved.get("version") != FORMAT:
        raise Refusal(f"the weights have format {saved.get('version')!r}, not {FORMAT}. Fit the model again")
    design = saved["design"]
    scales = {scope: ValueScale(**design[scope]) for scope in ("own", "macro") if design[scope]}
    network = Network(kind, Architecture(**design | scales))
    network.load_state_dict(saved["state"])
    return network.to(_device())


def inputs_for(network: Network, data: FoldData) -> FoldTensors:
    design = network.design
    return FoldTensors(data, design.own, design.macro, design.macro_context, network.prior.device)


def chunks_for(network: Network, inputs: FoldTensors, part: Part) -> Chunks:
    return Chunks(inputs, inputs.data.part(part), network.encoder.length, network.encoder.reach)


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@torch.no_grad()
def _check(network: Network) -> None:
    design = network.design
    tokens = torch.randn(4, design.context, design.d, generator=torch.Generator().manual_seed(0))
    network.eval().encoder.check(tokens.to(network.prior.device))


def _probabilities(network: Network, inputs: FoldTensors, chunks: Chunks) -> Array:
    return scores(network, inputs, chunks).double().clamp(-30, 30).softmax(1).cpu().numpy()


def _save(network: Network) -> bytes:
    state = {name: weight.cpu() for name, weight in network.state_dict().items()}
    file = io.BytesIO()
    torch.save({"version": FORMAT, "design": asdict(network.design), "state": state}, file)
    return file.getvalue()
