"""Reads and validates the study's files."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.provenance import dataset_code
from event_panel.core.series import Bars, Calendar, StreamRows
from event_panel.dataset.events import CompiledRule
from event_panel.dataset.input_files import files_digest
from event_panel.dataset.inputs import Inputs
from event_panel.stages.stage import Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.outputs import Outputs
    from event_panel.stages.pipeline import Pipeline

SETTINGS = ("prices", "universe", "attributes", "streams", "macro", "events")


@dataclass(frozen=True)
class TickerInputs:
    """What a stage by ticker is given. It uses `rules` only if it declares the setting `events`."""

    bars: Bars
    streams: dict[str, StreamRows]
    calendar: Calendar
    rules: tuple[CompiledRule, ...]
    last_day: np.datetime64
    last_known: np.datetime64


def view(outputs: "Outputs", ticker: str | None) -> Inputs | TickerInputs:
    inputs = outputs.inputs
    if ticker is None:
        return inputs
    streams = inputs.stream_rows(ticker)
    return TickerInputs(inputs.bars(ticker), streams, inputs.calendar, inputs.rules, inputs.last_day, inputs.last_known)


def view_key(outputs: "Outputs", ticker: str | None) -> str:
    inputs = outputs.inputs
    if ticker is None:
        settings = [getattr(outputs.recipe, name) for name in SETTINGS]
        return digest(inputs.span_key, inputs.histories, inputs.panel, inputs.tables, inputs.announced, settings)
    return digest(inputs.span_key, inputs.histories[ticker].key, inputs.stream_rows(ticker))


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    return dataset_code(), files_digest(pipeline.recipe), [getattr(pipeline.recipe, name) for name in SETTINGS]


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    inputs = pipeline.dataset.inputs
    return {
        "tickers": len(inputs.histories),
        "prices": sum(history.days for history in inputs.histories.values()),
        "from": str(inputs.first_day),
        "through": str(inputs.last_day),
        "stream rows": {name: len(stream.known_at) for name, stream in inputs.streams.items()},
        "left out": list(inputs.panel.left_out[:50]),
    }


STAGE = Step(
    name="raw_streams",
    description="The validated prices, universe, attributes and streams (6.1).",
    settings=SETTINGS,
    run=lambda pipeline, selection: pipeline.continued,
    version=version,
    view=view,
    view_key=view_key,
    show=show,
)
