"""The figures of the results, and of one asset's events."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from event_panel.arms.lineup import FREQUENCIES
from event_panel.core.errors import Refusal
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import PARTS
from event_panel.dataset.labels import CLASSES
from event_panel.report.style import COLOURS, GREY, MARKERS, add_legend, figure, is_narrow, labels, short, styled
from event_panel.report.tables import Contents, landmarks
from event_panel.sources.cells.dates import local_days

MOST_MARKS, BINS = 8, 10


def report_figures(contents: Contents, tables: dict[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    yield "arms_by_fold", _arms_by_fold(contents, tables["log_loss_by_fold"])
    if len(gains := contents.table("daily_gains")):
        yield "cumulative_gain", _cumulative_gain(contents, gains)
    yield "calibration", _calibration(contents)
    yield "class_balance", _class_balance(tables["class_balance"])
    yield "folds", _folds(contents)


def _styles(contents: Contents) -> dict[str, dict[str, Any]]:
    """Return each arm's colour and marker. The random arm is left out: it is so bad that it would flatten a scale."""
    arms = [arm for arm in contents.arms if arm != "random"] or ["random"]
    looks = zip(arms, cycle(COLOURS), cycle(MARKERS))
    return {arm: {"color": colour, "marker": marker} for arm, colour, marker in looks}


def _arms_by_fold(contents: Contents, losses: pd.DataFrame) -> Figure:
    losses, styles = losses.set_index("arm"), _styles(contents)
    axes = (drawn := figure(3)).subplots()
    values = losses.loc[FREQUENCIES] - losses if FREQUENCIES in losses.index else losses
    shown = [arm for arm in styles if arm != FREQUENCIES] or list(styles)
    for at, arm in enumerate(shown):
        places = np.arange(losses.shape[1]) + (0.6 * (at + 0.5) / len(shown) - 0.3)
        axes.plot(places, values.loc[arm], linestyle="", markersize=5, label=arm, **styles[arm])
    if FREQUENCIES in losses.index:
        axes.axhline(0, color=GREY, linewidth=1)
    axes.set_xticks(
        range(losses.shape[1]), losses.columns, rotation=0 if losses.shape[1] <= (3 if is_narrow() else 6) else 60
    )
    axes.set_ylabel("gain over class\nfrequencies (nats)" if FREQUENCIES in losses.index else "log loss")
    axes.grid(axis="y")
    add_legend(drawn)
    return drawn


def _cumulative_gain(contents: Contents, gains: pd.DataFrame) -> Figure:
    first, last = gains["date"].min(), gains["date"].max()
    events = landmarks(contents)
    events = events.take((events.known_at >= first) & (events.known_at <= last))
    names = [name for name, _ in Counter(events.event).most_common(MOST_MARKS)]
    drawn = figure(3 + 0.19 * len(names))
    heights = [3, 0.2 * len(names)] if names else [3]
    panels = drawn.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for claim, rows in gains.groupby("claim", sort=False):
        panels[0].plot(rows["date"], rows["gain"].cumsum(), label=claim, linewidth=1.4)
    panels[0].axhline(0, color=GREY, linewidth=1)
    for fold in contents.experiment.folds.values():
        panels[0].axvline(fold.test_start, color="#E8EAED", linewidth=1, zorder=0)
    panels[0].set_ylabel("sum of the dates' gains (nats)")
    add_legend(drawn)
    for row, name in enumerate(names):
        times = events.known_at[events.event == name]
        panels[1].plot(times, np.full(len(times), row), "|", color="#3C4043", markersize=7)
    if names:
        panels[1].set_yticks(range(len(names)), labels(names), fontsize=8)
        panels[1].set_ylim(len(names) - 0.4, -0.6)
        panels[1].grid(axis="y")
    return drawn


def _calibration(contents: Contents) -> Figure:
    drawn, styles = figure(7 if is_narrow() else 2.7), _styles(contents)
    panels = drawn.subplots(*(3, 1) if is_narrow() else (1, 3))
    for (label, name), axes in zip(CLASSES.items(), panels, strict=True):
        for arm, style in styles.items():
            rows = contents.predictions[arm]
            forecast = rows[f"p_{name}"].to_numpy()
            group = np.searchsorted(np.unique(np.quantile(forecast, np.arange(1, BINS) / BINS)), forecast)
            means = pd.DataFrame({"forecast": forecast, "seen": rows["label"] == label}).groupby(group).mean()
            in_legend = arm if label == 0 else None
            axes.plot(means["forecast"], means["seen"], markersize=3, linewidth=0.9, label=in_legend, **style)
        low, high = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
        axes.axline((low, low), slope=1, color=GREY, linewidth=1, linestyle="--", zorder=0)
        axes.set(title=name, xlabel="forecast", xlim=(low, high), ylim=(low, high))
        axes.locator_params(nbins=4)
    panels[0].set_ylabel("observed share")
    add_legend(drawn)
    return drawn


def _class_balance(shares: pd.DataFrame) -> Figure:
    folds = shares["fold"].unique()
    panels = (drawn := figure(0.8 + 0.24 * len(folds))).subplots(1, 3, sharey=True)
    for part, axes in zip(PARTS, panels, strict=True):
        rows, left = shares[shares["part"] == part], np.zeros(len(folds))
        for name, colour in zip(CLASSES.values(), (COLOURS[5], "#DADCE0", COLOURS[0]), strict=True):
            axes.barh(folds, rows[name], left=left, color=colour, label=name if part == "test" else None)
            left += rows[name].to_numpy()
        axes.set(title=part, xlim=(0, 1), xticks=[0, 0.5], xticklabels=["0", "50%"])
    panels[0].invert_yaxis()
    add_legend(drawn)
    return drawn


def _folds(contents: Contents) -> Figure:
    folds = contents.experiment.folds
    axes = (drawn := figure(0.6 + 0.24 * len(folds))).subplots()
    borders = np.array([list(vars(fold).values()) for fold in folds.values()])
    for at, (part, colour) in enumerate(zip(PARTS, ("#C6DAEA", COLOURS[1], COLOURS[0]), strict=True)):
        start, stop = borders[:, at], borders[:, at + 1]
        axes.barh(list(folds), stop - start, left=start, color=colour, edgecolor="white", label=part)
    axes.invert_yaxis()
    add_legend(drawn)
    return drawn


def asset_figure(dataset: Dataset, asset: str, start: date | str | None, end: date | str | None) -> Figure:
    """Draw one asset's events over its price, for `Study.plot`."""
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
