"""Where a fit runs, and the settings that make it repeatable there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from event_panel.core.errors import Refusal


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
