"""Trains the network of one effect, and applies a saved one. The only part of a fit that needs torch."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from event_panel.arms.base import Params
from event_panel.arms.impulse.views import Tokens
from event_panel.arms.networks import loop
from event_panel.arms.networks.network import Kind, Network, device, require_no_leak
from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.recipe import Training

State = dict[str, torch.Tensor]


def fit_network(
    kind: Kind,
    examples: loop.Examples,
    validation: loop.Examples,
    promise: float,
    params: Params,
    seed: int,
    training: Training,
) -> tuple[State, loop.Trained, dict[str, float]]:
    """Return the weights, how training went, and how much each event type's tokens are used."""
    with isolated(seed):
        network = _network(kind, examples.tokens, params)
        trained = loop.train(network, examples, validation, promise, params["lambda_g"], training)
        require_no_leak(network)
        weights = {name: weight.cpu() for name, weight in network.state_dict().items()}
        slots = list(zip(examples.tokens.sources, network.input_norms().norm(dim=1).tolist(), strict=True))
        gates = {event: math.hypot(*(norm for own, norm in slots if own == event)) for event, _ in slots if event}
        return weights, trained, gates


def apply_network(kind: Kind, weights: State, tokens: Tokens, params: Params) -> Array:
    with isolated(0):
        network = _network(kind, tokens, params)
        network.load_state_dict(weights)
        return loop.impulses(network, tokens)


def require_valid_encoder(kind: Kind, params: Params) -> None:
    """Try a registered encoder, so that a faulty one is refused even where the screen leaves it nothing to learn."""
    if isinstance(kind, str):
        return
    with isolated(0):
        require_no_leak(Network(kind, 1, 1, params["d"], params["layers"], params["context"]).to(device()))


def save(content: Any) -> bytes:
    file = io.BytesIO()
    torch.save(content, file)
    return file.getvalue()


def load(weights: bytes) -> Any:
    return torch.load(io.BytesIO(weights), weights_only=True)


def _network(kind: Kind, tokens: Tokens, params: Params) -> Network:
    return Network(
        kind, tokens.features.shape[1], tokens.features.shape[2], params["d"], params["layers"], params["context"]
    ).to(device())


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
