"""One asset's events over its price."""

from datetime import date
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from event_panel.core.errors import Refusal
from event_panel.dataset.dataset import Dataset
from event_panel.report.style import COLOURS, GREY, MARKERS, figure, labels, short, styled
from event_panel.sources.cells.dates import local_days


def asset_figure(dataset: Dataset, asset: str, start: date | str | None, end: date | str | None) -> Figure:
    sequence, whole = dataset.sequences[asset], dataset.inputs.bars(asset)
    first, last = np.datetime64(start or whole.date[0], "D"), np.datetime64(end or whole.date[-1], "D")
    bars = whole.take((whole.date >= first) & (whole.date <= last))
    if not len(bars.date):
        raise Refusal(
            f"{asset} has no price from {first} to {last}. Its prices run from {whole.date[0]} to {whole.date[-1]}"
        )
    days = local_days(sequence.known_at - np.timedelta64(1, "us"), dataset.calendar.timezone)
    inside = (days >= bars.date[0]) & (days <= bars.date[-1])
    events, days = sequence.take(inside), days[inside]
    price = bars.close[np.searchsorted(bars.date, days, "right") - 1]
    with styled():
        axes = (drawn := figure(4.4)).subplots()
        marks, names = axes.plot(bars.date, bars.close, color="#3C4043", linewidth=0.8), ["close"]
        for code, colour, marker in zip(np.unique(events.code[~events.is_macro]), cycle(COLOURS), cycle(MARKERS)):
            own = (events.code == code) & ~events.is_macro
            marks += axes.plot(days[own], price[own], linestyle="", marker=marker, markersize=4, color=colour)
            names.append(events.names[code])
        if events.is_macro.any():
            macro = days[events.is_macro]
            marks += axes.plot(macro, np.full(len(macro), 0.02), "|", color=GREY, transform=axes.get_xaxis_transform())
            names.append("macro event")
        axes.set(title=short(asset), yscale="log", ylabel="close")
        axes.yaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter(minor_thresholds=(2, 0.5)))
        drawn.legend(marks, labels(names), loc="outside right upper", fontsize=8)
    return drawn
