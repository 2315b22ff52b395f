"""Training speed on one thread: the example's first fold with daily samples, d=64 and 2 layers."""

import time
from copy import deepcopy
from itertools import count

import torch
import yaml
from torch.nn import functional as F

from event_panel.arms.networks import fitting, loop
from event_panel.recipe import Training
from event_panel.study import EXAMPLE, Study
from event_panel_tests.arms.reference import PerSample

PARAMS = {"d": 64, "layers": 2, "lambda_g": 1e-3}
BATCH = 256  # the reference's best, of 64 to 2,048


def daily_fold(folder):
    recipe = folder / "daily.yaml"
    recipe.write_text(yaml.safe_dump(yaml.safe_load(EXAMPLE.read_text()) | {"samples": {"every": 1}}))
    dataset = Study(recipe, home=folder / "home", progress=False).pipeline.dataset
    return dataset.fold_data(dataset.folds[0])


def _start(data, kind, macro=False):
    network = fitting.new_network(kind, macro, data, PARAMS, Training())
    inputs = fitting.inputs_for(network, data)
    return network, inputs, *(fitting.chunks_for(network, inputs, part) for part in ("train", "validation"))


def _validation_loss(network, inputs, validation):
    return F.cross_entropy(loop.scores(network, inputs, validation), validation.samples.target).item()


def shared_pass(data, kind, macro=False, seed=0, epochs=5):
    """After each epoch: CPU seconds of training so far, samples so far, and the validation loss."""
    with fitting.isolated(seed):
        network, inputs, chunks, validation = _start(data, kind, macro)
        steps, spent = loop.steps_per_epoch(chunks), 0
        passes = loop.epochs(
            network, inputs, chunks, steps, PARAMS["lambda_g"], seed, Training(epochs=epochs)
        )
        started = time.process_time()
        for epoch, (average, _) in enumerate(passes, start=1):
            spent += time.process_time() - started
            yield spent, epoch * chunks.rows, _validation_loss(average, inputs, validation)
            started = time.process_time()


def per_sample(data, kind, seed=0, every=20):
    """The same, every few steps, with the same optimiser and averaging of weights."""
    with fitting.isolated(seed):
        network, inputs, _, validation = _start(data, kind)
        reference, average = PerSample(network, inputs, data.train), deepcopy(network)
        optimizer, spent = loop.optimizer_for(network, Training().learning_rate), 0
        for step in count():
            started, rows = time.process_time(), torch.randint(len(data.train), (BATCH,))
            loss = F.cross_entropy(reference.log_odds(rows), reference.samples.target[rows])
            optimizer.zero_grad()
            (loss + PARAMS["lambda_g"] * network.gates().sum()).backward()
            optimizer.step()
            loop.move_average(list(average.parameters()), list(network.parameters()), step)
            spent += time.process_time() - started
            if (step + 1) % every == 0:
                yield spent, (step + 1) * BATCH, _validation_loss(average, inputs, validation)
