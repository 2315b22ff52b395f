"""Training speed on one thread: the example's first fold with daily samples, d=64 and 2 layers."""

import json
import time
from itertools import count, islice, takewhile

import torch
import yaml
from event_panel.arms.networks.tensors import FoldTensors
from torch.nn import functional as F

from benchmarks.dataset import QLIB
from benchmarks.measure import table, timed
from event_panel.arms.baselines import ControlModel
from event_panel.arms.histories import ValueScale
from event_panel.arms.networks import fitting, loop
from event_panel.arms.networks.loop import Optimizer
from event_panel.core.home import EXAMPLE
from event_panel.recipe import Training
from event_panel.study import Study
from event_panel_tests.arms.reference import PerSample

PARAMS = {"d": 64, "layers": 2, "lambda_g": 1e-3}
BATCH = 256


def daily_fold(folder):
    recipe = folder / "daily.yaml"
    recipe.write_text(yaml.safe_dump(yaml.safe_load(EXAMPLE.read_text()) | {"samples": {"every": 1}}))
    dataset = Study(recipe, home=folder / "home", progress=False).runner.dataset
    return dataset.fold_data(dataset.folds[0])


def _start(data, kind):
    network = fitting.new_network(kind, data, PARAMS, Training())
    inputs = FoldTensors(data, network.design.own, ControlModel.of(b"", data).log_odds(data))
    return network, fitting.chunks_by_part(network, inputs)


def _validation_loss(network, validation):
    samples = validation.samples
    return F.cross_entropy(samples.start + loop.scores(network, validation), samples.target).item()


def shared_pass(data, kind, seed=0, epochs=5):
    """After each epoch: CPU seconds of training so far, samples so far, and the validation loss."""
    with fitting.isolated(seed):
        yield from _passes(*_start(data, kind), seed, epochs)


def macro_pass(data, epochs=5):
    """The same for the macro arm's layer, with the time to read the Transformer's states once."""
    settings = Training(epochs=1)
    saved = fitting.load(fitting.fit_network("transformer", data, PARAMS, 0, settings, b"").weights)
    with fitting.isolated(0):
        started = time.process_time()
        plain, scale = fitting.apply_network("transformer", saved, data), ValueScale.fit(data.macro)
        layer, chunks = fitting.new_macro_layer(plain, data, plain.log_odds, scale, settings.macro_context)
        preparing = time.process_time() - started
        for seconds, samples, loss in _passes(layer, chunks, 0, epochs):
            yield preparing + seconds, samples, loss


def _passes(network, chunks, seed, epochs):
    spent = 0
    passes = loop.epochs(network, chunks["train"], PARAMS["lambda_g"], seed, Training(epochs=epochs))
    started = time.process_time()
    for epoch, (average, _) in enumerate(passes, start=1):
        spent += time.process_time() - started
        yield spent, epoch * chunks["train"].rows, _validation_loss(average, chunks["validation"])
        started = time.process_time()


def per_sample(data, kind, seed=0, every=20):
    """The same, every few steps, with the same optimiser and averaging of weights."""
    with fitting.isolated(seed):
        network, chunks = _start(data, kind)
        reference = PerSample(network, chunks["train"].inputs, "train")
        optimizer, spent = Optimizer(network, Training().learning_rate), 0
        for step in count():
            started, rows = time.process_time(), torch.randint(len(data.train), (BATCH,))
            loss = F.cross_entropy(
                reference.samples.start[rows] + reference.scores(rows), reference.samples.target[rows]
            )
            optimizer.step(loss + PARAMS["lambda_g"] * network.embedding.gate_sizes().sum())
            spent += time.process_time() - started
            if (step + 1) % every == 0:
                yield spent, (step + 1) * BATCH, _validation_loss(optimizer.average(), chunks["validation"])


def training(scratch):
    data = daily_fold(scratch)
    qlib = json.loads(timed(*QLIB, "training").output.splitlines()[-1])
    list(shared_pass(data, "transformer", epochs=1))  # loads what torch loads on first use

    def rate(points):
        *_, (seconds, samples, _) = points
        return samples / seconds

    reference = rate(islice(per_sample(data, "transformer"), 2))
    plain, macro = rate(shared_pass(data, "transformer")), rate(macro_pass(data))
    ours = {
        "transformer": plain,
        "transformer_macro, on a fitted transformer": macro,
        "Both, one after the other": 1 / (1 / plain + 1 / macro),
        "gru": rate(shared_pass(data, "gru")),
        "lstm": rate(shared_pass(data, "lstm")),
    }
    rows = [
        [name, f"{each:,.0f}", f"{each / qlib['transformer']:.0f}", f"{each / qlib['gru']:.0f}"]
        for name, each in ours.items()
    ]
    peers = {"Qlib's Transformer": qlib["transformer"], "Qlib's GRU": qlib["gru"], "Per-sample reference": reference}
    rows += [[name, f"{each:,.0f}", "", ""] for name, each in peers.items()]
    table(
        "Training: daily samples, d=64, 2 layers, one thread",
        ["", "Samples a second", "Over Qlib's Transformer", "Over its GRU"],
        rows,
    )
    print(
        f"\nThe shared pass trains {ours['transformer'] / reference:.0f} times as many samples a second as the"
        " reference."
    )
    table(
        "CPU seconds to the same validation loss",
        ["Seed", "Loss", "Shared pass", "Reference", "Ratio"],
        (_race(data, seed) for seed in range(3)),
    )


def _race(data, seed):
    """To within 0.002 of the worse of the two's best losses. The reference gets two passes over the data."""
    ours = list(shared_pass(data, "transformer", seed=seed))
    theirs = list(takewhile(lambda point: point[1] <= 2 * len(data.train), per_sample(data, "transformer", seed)))
    goal = max(min(loss for *_, loss in each) for each in (ours, theirs)) + 0.002
    fast, slow = (next(seconds for seconds, _, loss in each if loss <= goal) for each in (ours, theirs))
    return [str(seed), f"{goal:.4f}", f"{fast:.1f}", f"{slow:.1f}", f"{slow / fast:.0f}"]
