"""The inputs of a study with the future cut off or rewritten, or with prices in other units."""

from dataclasses import replace

import numpy as np

from event_panel.core.series import Array, Bars
from event_panel.dataset.inputs import Inputs
from event_panel.sources import MacroTable, StreamTable


def cut(inputs: Inputs, last: np.datetime64) -> Inputs:
    """Only what was known at the close of `last`."""
    close = inputs.calendar.close_of(last)
    panel = [bars.take(bars.date <= last) for bars in map(inputs.bars, inputs.histories)]
    streams = {name: table.take(table.known_at <= close) for name, table in inputs.streams.items()}
    announced = inputs.announced and inputs.announced.take(inputs.announced.known_at <= close)
    attributes = inputs.attributes and inputs.attributes.take(inputs.attributes.known_at <= close)
    return replace(inputs.with_bars(panel), streams=streams, announced=announced, attributes=attributes)


def rewritten(inputs: Inputs, last: np.datetime64) -> Inputs:
    """The same up to the close of `last`, and wild after it."""
    close = inputs.calendar.close_of(last)
    random = np.random.default_rng(0)

    def other(values: Array, later: Array) -> Array:
        shuffled = random.permutation(values)
        return np.where(
            later, shuffled if values.dtype == object else shuffled * -3 + random.normal(size=len(values)), values
        )

    def new_bars(bars: Bars) -> Bars:
        factors = np.exp(random.normal(0, 0.3, (2, len(bars.date))) * (bars.date > last))
        return replace(
            bars, columns={name: each * factors[int("volume" in name)] for name, each in bars.columns.items()}
        )

    def new_stream(table: StreamTable) -> StreamTable:
        return replace(
            table, columns={name: other(each, table.known_at > close) for name, each in table.columns.items()}
        )

    def new_macro(table: MacroTable) -> MacroTable:
        later = table.known_at > close
        return replace(table, event=other(table.event, later), value=other(table.value, later))

    return replace(
        inputs.with_bars(map(new_bars, map(inputs.bars, inputs.histories))),
        streams={name: new_stream(table) for name, table in inputs.streams.items()},
        announced=inputs.announced and new_macro(inputs.announced),
        attributes=inputs.attributes and new_stream(inputs.attributes),
    )


def rescaled(bars: Bars, prices: float, volume: float) -> Bars:
    """Raw columns stay: they are what was quoted on the day."""
    factors = {name: 1 if name.startswith("raw_") else volume if name == "volume" else prices for name in bars.columns}
    return replace(bars, columns={name: values * factors[name] for name, values in bars.columns.items()})
