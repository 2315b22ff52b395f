"""The event study's figures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from event_panel.core.errors import Refusal, suggest
from event_panel.core.text import matching
from event_panel.inference.effects import wording
from event_panel.inference.effects.wording import Findings, Row
from event_panel.report.style import COLOURS, GREY, MARKERS, add_legend, figure, is_narrow, labels, styled, wrapped

MOST_SPANS, MOST_PANELS, MOST_ROWS = 4, 6, 30  # in a figure
AROUND = 5  # days on each side of the primary effect's window
DAYS, CUMULATIVE = "sessions from the event (day 0)", "cumulative abnormal return (bp)"
LEVELS = {"all": "all events", "era": "{}", "macro": "after {}"}  # the cuts beside the primary effect
Lines = Mapping[str, pd.DataFrame]  # paths by their names in a legend


def cumulative_paths(tables: Mapping[str, pa.Table]) -> pd.DataFrame:
    """The table with each event's `name`. Earlier methods lack it, and their paths are moved to start at 0."""
    if "cumulative_paths" in tables:
        paths = tables["cumulative_paths"].to_pandas()
    else:
        paths = tables["effect_paths"].to_pandas().rename(columns={"session": "day"})
        moved = paths["mean_bp"] - paths.groupby(["event", "scope"])["mean_bp"].transform("first")
        paths = paths.assign(mean_bp=moved, low_bp=np.nan, high_bp=np.nan, cut="all", level="all")
    return paths.assign(name=list(map(wording.event_name, paths[["event", "scope"]].to_dict("records"))))


def effects_figures(findings: Findings, paths: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    whole, by_state = (dict(list(paths[paths["cut"] == cut].groupby("name", sort=False))) for cut in ("all", "macro"))
    tested = sorted((row for row in findings.whole if row["p_value"] is not None), key=lambda row: row["p_value"])
    if (primary := findings.primary) and primary["mean_bp"] is not None:
        yield "primary", _primary(findings, primary, whole[wording.event_name(primary)])
    for name, kind in (("reactions", "reaction"), ("effects", "drift")):
        if rows := [row for row in tested if wording.kind(row) == kind]:
            yield name, _forest(findings, rows)
    # The states of one rule share a panel.
    rules = list(dict.fromkeys(wording.event_name(row).partition(".")[0] for row in tested))[:MOST_PANELS]
    states = {rule: [name for name in whole if name.partition(".")[0] == rule] for rule in rules}
    if panels := {rule: {name.partition(".")[2]: whole[name] for name in names} for rule, names in states.items()}:
        yield "effect_paths", _path_panels(panels)
    if panels := {name: dict(list(own.groupby("level"))) for name, own in list(by_state.items())[:MOST_ROWS]}:
        yield "paths_by_regime", _path_panels(panels)
    if rows := [row for row in findings.rows if row["cut"] == "macro" and row["difference_p"] is not None]:
        yield "effects_by_regime", _by_macro_state(sorted(rows, key=lambda row: row["difference_p"]), findings.alpha)


def _primary(findings: Findings, primary: Row, path: pd.DataFrame) -> Figure:
    """The path through the primary effect's window, and the effect in each era and macro state."""
    first, last = primary.get("day_from", 1), primary.get("day_to", primary.get("horizon"))
    path = path[path["day"].between(first - AROUND - 1, last + AROUND)]
    left, right = (drawn := figure(5 if is_narrow() else 2.9)).subplots(*(2, 1) if is_narrow() else (1, 2))
    _path(left, path.assign(mean_bp=path["mean_bp"] - path["mean_bp"].iloc[0], low_bp=np.nan), COLOURS[0])
    left.axvspan(first - 1, last, color=COLOURS[1], alpha=0.2, linewidth=0)
    left.set(xlabel=DAYS, ylabel="cumulative (bp)")
    left.locator_params(axis="x", integer=True)
    rows = [row for row in findings.rows if wording.title(row) == wording.title(primary) and row["low_bp"] is not None]
    rows = [row for row in rows if row["cut"] in LEVELS][: 2 * MOST_PANELS] or [primary]
    is_found = wording.is_found(primary["q_value"], findings.alpha)
    _intervals(right, rows, np.arange(len(rows)), [is_found and row is primary for row in rows])
    _name_rows(right, [LEVELS[row["cut"]].format(row["level"]) for row in rows])
    right.set_xlabel(f"bp, {wording.span(primary)}")
    drawn.suptitle(wrapped(wording.event_name(primary)), x=0.01, ha="left", fontsize=10)
    return drawn


def _forest(findings: Findings, clearest: Sequence[Row]) -> Figure:
    """The clearest effects with their intervals, in a panel for each of the clearest windows or horizons."""
    chosen = list(dict.fromkeys(map(wording.span, clearest)))[: 1 if is_narrow() else MOST_SPANS]
    spans = [each for each in dict.fromkeys(map(wording.span, findings.whole)) if each in chosen]
    rows = {(wording.event_name(row), wording.span(row)): row for row in clearest}
    named = {wording.event_name(row): row["scope"] for row in clearest if wording.span(row) in chosen}
    # A macro event moves the whole panel, and so has a scale of its own.
    groups = [sorted(name for name in list(named)[:MOST_ROWS] if named[name] == scope) for scope in ("asset", "macro")]
    groups = list(filter(None, groups))
    drawn = figure(1.0 + sum(0.25 + _height(names) for names in groups))
    grid = drawn.subplots(len(groups), len(spans), squeeze=False, height_ratios=[len(each) + 0.5 for each in groups])
    for names, panels in zip(groups, grid, strict=True):
        for span, axes in zip(spans, panels, strict=True):
            own = {at: rows[name, span] for at, name in enumerate(names) if (name, span) in rows}
            filled = [wording.is_found(row["q_value"], findings.alpha) for row in own.values()]
            _intervals(axes, list(own.values()), np.array(list(own)), filled)
            _name_rows(axes, names, axes is panels[0])
    for span, top, bottom in zip(spans, grid[0], grid[-1], strict=True):
        top.set_title(span)
        bottom.set_xlabel("bp")
    return drawn


def _by_macro_state(clearest: Sequence[Row], alpha: float) -> Figure:
    """Each event's effect in each macro state, over the span of the clearest difference."""
    span = wording.span(clearest[0])
    rows = [row for row in clearest if wording.span(row) == span]
    names, levels = (
        list(dict.fromkeys(map(wording.event_name, rows)))[:MOST_ROWS],
        sorted({row["level"] for row in rows}),
    )
    axes, marks = (drawn := figure(0.9 + max(_height(names), (0.06 + 0.1 * len(levels)) * len(names)))).subplots(), []
    for at, (level, colour, marker) in enumerate(zip(levels, cycle(COLOURS), cycle(MARKERS))):
        own = [row for row in rows if row["level"] == level and wording.event_name(row) in names]
        places = np.array([names.index(wording.event_name(row)) for row in own]) + 0.7 * (
            (at + 0.5) / len(levels) - 0.5
        )
        _intervals(axes, own, places, [wording.is_confirmed(row, alpha) for row in own], colour, marker)
        marks.append(Line2D([], [], color=colour, marker=marker, markerfacecolor="white"))
    _name_rows(axes, names)
    axes.set_xlabel(f"bp, {span}")
    add_legend(drawn, marks, [f"after {level}" for level in levels])
    return drawn


def _path_panels(panels: Mapping[str, Lines]) -> Figure:
    """Of more lines than there are colours, a panel has some from across the range."""
    columns = 1 if is_narrow() else min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    grid = (drawn := figure(0.6 + (3 if len(panels) == 1 else 2.3) * rows)).subplots(rows, columns, squeeze=False)
    for lines, title, axes in zip(panels.values(), panels, grid.ravel(), strict=False):
        names = sorted(lines, key=lambda name: (len(name), name))  # so that q10 follows q9
        names = [names[at] for at in np.unique(np.linspace(0, len(names) - 1, len(COLOURS)).round().astype(int))]
        marks = [
            _path(axes, lines[name], colour, len(names) <= 3) for name, colour in zip(names, COLOURS, strict=False)
        ]
        if any(names):
            axes.legend(marks, labels(names), loc="best", fontsize=8.5, ncols=1 + (len(names) > 5), labelspacing=0.15)
        axes.set_title(wrapped(title))
    for axes in grid.ravel()[len(panels) :]:
        axes.remove()
    drawn.supxlabel(DAYS, fontsize=10)
    drawn.supylabel(CUMULATIVE, fontsize=10)
    return drawn


def chosen_paths(paths: pd.DataFrame, patterns: Sequence[str]) -> Figure:
    """The paths of the events that these patterns name, together."""
    paths = paths[paths["cut"] == "all"]
    known = list(paths["event"].unique())
    for pattern in patterns:
        if not matching([pattern], known):
            raise Refusal(f"there is no event {pattern!r}. {suggest(pattern, known)}")
    groups = dict(list(paths[paths["event"].isin(matching(patterns, known))].groupby("name", sort=False)))
    with styled():
        axes = (drawn := figure(4.2)).subplots()
        lines = [_path(axes, own, colour) for own, colour in zip(groups.values(), cycle(COLOURS))]
        axes.set(xlabel=DAYS, ylabel=CUMULATIVE, title=f"Returns through {paths['through'].max()}")
        counts = (own["events"].max() for own in groups.values())
        names = [f"{label} ({count:,})" for label, count in zip(labels(groups), counts, strict=True)]
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    return drawn


def _path(axes: Axes, rows: pd.DataFrame, colour: str, has_band: bool = True) -> Line2D:
    (line,) = axes.plot(rows["day"], rows["mean_bp"], color=colour, linewidth=1.4)
    if has_band:
        axes.fill_between(rows["day"], rows["low_bp"], rows["high_bp"], color=colour, alpha=0.14, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    return line


def _intervals(
    axes: Axes,
    rows: Sequence[Row],
    places: np.ndarray,
    is_filled: Sequence[bool],
    colour: str = COLOURS[0],
    marker: str = "o",
) -> None:
    mean, low, high = (np.array([row[name] for row in rows], float) for name in ("mean_bp", "low_bp", "high_bp"))
    axes.hlines(places, low, high, color=colour, linewidth=1.1)
    fills = [colour if each else "white" for each in is_filled]
    axes.scatter(mean, places, 20, fills or None, marker=marker, edgecolors=colour, linewidths=1, zorder=3)


def _height(names: Sequence[str]) -> float:
    """The inches that rows with these names need."""
    return len(names) * (0.2 + 0.15 * max(label.count("\n") for label in labels(names)))


def _name_rows(axes: Axes, names: Sequence[str], is_named: bool = True) -> None:
    axes.axvline(0, color=GREY, linewidth=1, zorder=0)
    axes.set_yticks(range(len(names)) if is_named else [], labels(names) if is_named else [], fontsize=8.5)
    axes.hlines(range(len(names)), 0, 1, transform=axes.get_yaxis_transform(), color="#F1F3F4", zorder=0)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="x", labelsize=8.5)
    axes.locator_params(axis="x", nbins=3)
