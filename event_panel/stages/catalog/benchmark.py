"""Finds the return that labels are measured against."""

import numpy as np

from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.dataset.labels import Benchmark, make_benchmark
from event_panel.stages.stage import Cached, Given


def benchmark(given: Given) -> Benchmark:
    inputs, label = given.raw_streams, given.label
    if label.relative_to == "none":
        return Benchmark(np.empty(0), np.empty(0))
    if label.benchmark is not None and label.benchmark not in inputs.histories:
        message = f"{label.benchmark!r} is not among the prices. {suggest(label.benchmark, inputs.histories)}"
        raise Refusal(Fault(message, key=("label", "benchmark")))
    tickers = inputs.histories if label.benchmark is None else [label.benchmark]
    return make_benchmark(label, map(inputs.bars, tickers), inputs.calendar, inputs.last_day)


STAGE = Cached(
    name="benchmark",
    description="One row is a session with the return that `label.relative_to` subtracts. Empty without that key.",
    reads=("raw_streams",),
    settings=("label",),
    compute=benchmark,
    output=Benchmark,
    show=lambda pipeline, selection: {"relative to": pipeline.recipe.label.relative_to},
)
