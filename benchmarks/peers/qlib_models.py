"""Qlib's Transformer, GRU and LightGBM on a world of `benchmarks.learning`. It runs in the benchmark's environment.

Each gets 60 days of features, as in Alpha360, and the forward return standardised within each date. Validation chooses
between two settings and stops the training. The seconds are those of the chosen setting alone.
"""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import qlib
import torch
from qlib.contrib.model.gbdt import LGBModel
from qlib.contrib.model.pytorch_gru import GRU
from qlib.contrib.model.pytorch_transformer import TransformerModel
from qlib.workflow import R

TRAINING = {"n_epochs": 12, "early_stop": 3, "batch_size": 256, "metric": "loss", "GPU": -1, "seed": 0}


def dataset(world):
    """What Qlib's models ask of a dataset."""
    frames = {}
    for segment, part in {"train": "train", "valid": "validation", "test": "test"}.items():
        features, date = world[f"x_{part}"], world[f"date_{part}"]
        label = pd.Series(world.get(f"y_{part}", np.zeros(len(date))))
        label = ((label - label.groupby(date).transform("mean")) / label.groupby(date).transform("std")).fillna(0)
        columns = {"feature": pd.DataFrame(features.reshape(len(date), -1)), "label": label.clip(-3, 3).to_frame()}
        frames[segment] = pd.concat(columns, axis=1)

    def prepare(segments, col_set, data_key):
        return frames[segments][col_set] if isinstance(segments, str) else [frames[each] for each in segments]

    return SimpleNamespace(prepare=prepare, segments=frames)


def transformer(features, rate):
    model = TransformerModel(d_feat=features, d_model=32, nhead=2, num_layers=2, lr=rate, **TRAINING)
    for layer in model.model.transformer_encoder.layers:  # its 2,048 units would take ten times as long
        layer.linear1, layer.linear2 = torch.nn.Linear(32, 64), torch.nn.Linear(64, 32)
    model.train_optimizer = torch.optim.Adam(model.model.parameters(), rate)
    return model


def main(source, target):
    torch.set_num_threads(1)
    qlib.init(provider_uri=str(Path(source).parent), logging_level="ERROR")
    R.start_exp(experiment_name="benchmark", uri=f"sqlite:///{Path(source).with_suffix('.db')}")
    world = dict(np.load(source))
    data, features, found = dataset(world), world["x_train"].shape[1], {}
    candidates = {
        "Qlib's Transformer": [transformer(features, rate) for rate in (1e-3, 4e-3)],
        "Qlib's GRU": [
            GRU(d_feat=features, hidden_size=32, num_layers=1, lr=rate, **TRAINING) for rate in (2e-3, 1e-2)
        ],
        "Qlib's LightGBM": [
            LGBModel(num_leaves=leaves, learning_rate=0.05, min_data_in_leaf=50, colsample_bytree=0.8, num_threads=1)
            for leaves in (8, 64)
        ],
    }
    for name, models in candidates.items():
        fits = []
        for model in models:
            started = time.process_time()
            model.fit(data) if isinstance(model, LGBModel) else model.fit(data, {}, Path(source).with_suffix(".pt"))
            validation, test = (model.predict(data, segment) for segment in ("valid", "test"))
            fit = {"validation": validation - validation.mean(), "test": test - validation.mean()}
            fit = {part: each.tolist() for part, each in fit.items()} | {"seconds": time.process_time() - started}
            fits.append((np.nan_to_num(validation.corr(data.segments["valid"]["label"].iloc[:, 0])), fit))
        found[name] = max(fits, key=lambda each: each[0])[1]
    R.end_exp()
    Path(target).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
