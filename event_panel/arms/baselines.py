"""Arms that look at no events."""

import json
import zlib

import numpy as np

from event_panel.arms.base import Arm, Fit, Params
from event_panel.arms.histories import rows_by_asset
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData, Rows
from event_panel.recipe import Training


def shares(counts: Array) -> Array:
    """Class shares with one added to each count, so that a class never seen keeps a finite loss."""
    return (counts + 1.0) / (counts.sum(axis=-1, keepdims=True) + 3.0)


def class_frequencies(rows: Rows) -> Array:
    return shares(np.bincount(rows.target, minlength=3))


class Majority(Arm):
    description = "The class frequencies of the training rows."
    weights_file = "frequencies.json"

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        frequencies = class_frequencies(data.train)
        validation, test = (np.tile(frequencies, (len(rows), 1)) for rows in (data.validation, data.test))
        content = {"version": 1, "frequencies": frequencies.tolist()}
        return Fit(validation, test, weights=json.dumps(content).encode())


class Trailing(Arm):
    description = "The panel's class frequencies among labels that ended in the two years before the sample."

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        return Fit(shares(data.validation.trailing), shares(data.test.trailing))


class Random(Arm):
    description = "Probabilities drawn at random for each row, with no class preferred."
    seeded = True

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        return Fit(_draw(data, data.validation, seed), _draw(data, data.test, seed))


def _draw(data: FoldData, rows: Rows, seed: int) -> Array:
    """Each asset has its own stream with a draw for every day, so that other rows do not move a row."""
    probabilities = np.empty((len(rows), 3))
    for asset, own in rows_by_asset(rows):
        days = rows.date[own].view(np.int64)
        stream = np.random.PCG64([seed, zlib.crc32(data.assets[asset].encode())])
        stream.advance(3 * int(days[0]) % 2**128)
        weights = 0.05 + np.random.Generator(stream).random((days[-1] - days[0] + 1, 3))[days - days[0]]
        probabilities[own] = weights / weights.sum(axis=1, keepdims=True)
    return probabilities
