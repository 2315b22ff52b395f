"""The event study's part of the report: its tables and its figures."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from event_panel.core.errors import Refusal, suggest
from event_panel.core.text import counted, matching
from event_panel.inference.effects import wording
from event_panel.lock.published import Folder
from event_panel.recipe import Recipe
from event_panel.report.style import COLOURS, GREY, MARKERS, NARROW, WIDTH, figure, labels, styled

MOST_HORIZONS, MOST_PATHS, MOST_ROWS = 4, 6, 30  # in a figure


class EffectsSection:
    def __init__(self, folder: Folder, recipe: Recipe) -> None:
        table, self.alpha = folder.table("effects"), recipe.inference.alpha
        self.rows, self.effects = table.to_pylist(), table.to_pandas()
        self.paths = folder.table("effect_paths").to_pandas()
        nearest = sorted(recipe.effects.horizons, key=lambda each: (abs(each - recipe.label.horizon), each))
        self.horizon, self.horizons = nearest[0], sorted(nearest[:MOST_HORIZONS])  # those nearest the label's
        self.definition, self.summary = wording.definition(recipe), wording.summary(self.rows, self.alpha)
        self.findings = wording.findings(self.rows, self.alpha)

    def tables(self) -> dict[str, pd.DataFrame]:
        header, cells = wording.overview(self.rows, self.alpha)
        tested = [row for row in self.rows if row["difference_p"] is not None]
        cuts = [row for row in tested if row["cut"] != "after" and row["horizon"] == self.horizon]
        pairs = [row for row in self.rows if row["cut"] == "after"]
        return {
            "effects": self.effects,
            "effect_paths": self.paths,
            "effects_overview": pd.DataFrame(cells, columns=header),
            "effects_by_cut": pd.DataFrame([_cells(row, cut=row["cut"], level=row["level"]) for row in cuts]),
            "ordered_pairs": pd.DataFrame(list(map(self._pair, pairs))),
        }

    def figures(self) -> Iterator[tuple[str, Figure]]:
        """A name that ends in `_narrow` is that figure as a phone shows it."""
        effects, paths = _with_names(self.effects), _with_names(self.paths)
        names, states = _clearest(effects, MOST_PATHS), _macro_state_rows(effects, self.horizon)
        for suffix, width, horizons, columns in (("", WIDTH, self.horizons, 3), ("_narrow", NARROW, [self.horizon], 2)):
            with styled(width):
                if names:
                    yield f"effects{suffix}", _forest(effects, horizons, self.alpha)
                    yield f"effect_paths{suffix}", _path_panels(paths, names[: 2 * columns], columns)
                if len(states):
                    yield f"effects_by_regime{suffix}", _by_macro_state(states, self.horizon, self.alpha)

    def _pair(self, row: wording.Row) -> dict[str, object]:
        chosen = {"when chosen": wording.basis_points(row["chosen_bp"])}
        cells = _cells(row, after=row["level"], horizon=row["horizon"], **chosen)
        return cells | {"confirmed": wording.is_confirmed(row, self.alpha)}


def _cells(row: wording.Row, **about: object) -> dict[str, object]:
    return {
        "event": wording.event_name(row),
        **about,
        "events": row["events"],
        "effect": wording.with_interval(row),
        "difference": wording.basis_points(row["difference_bp"]),
        "difference_q": row["difference_q"],
    }


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """The table with `name`, which tells a macro event from an asset's."""
    return table.assign(name=[wording.event_name(row) for row in table[["event", "scope"]].to_dict("records")])


def _clearest(effects: pd.DataFrame, most: int) -> list[str]:
    """The names of the tested event types with the least p-values, the least first."""
    whole = effects[effects["cut"] == "all"].dropna(subset="p_value")
    return list(whole.sort_values("p_value", kind="stable")["name"].unique()[:most])


def _forest(effects: pd.DataFrame, horizons: Sequence[int], alpha: float) -> Figure:
    """Each event type's effect with its interval, in a panel for each horizon."""
    whole = effects[(effects["cut"] == "all") & effects["name"].isin(_clearest(effects, MOST_ROWS))]
    middle = whole[whole["horizon"] == horizons[len(horizons) // 2]].sort_values("mean_bp", ascending=False)
    groups = [list(own["name"]) for _, own in middle.groupby("scope")]
    drawn = figure(1.1 + 0.2 * len(middle) + 0.25 * len(groups))
    # A macro event moves the whole panel, and so has a scale of its own.
    grid = drawn.subplots(len(groups), len(horizons), squeeze=False, height_ratios=[len(each) + 0.5 for each in groups])
    for names, panels in zip(groups, grid, strict=True):
        for horizon, axes in zip(horizons, panels, strict=True):
            rows = whole[whole["horizon"] == horizon].set_index("name").reindex(names)
            _intervals(axes, rows, np.arange(len(names)), rows["q_value"] <= alpha, COLOURS[0], "o")
            _name_rows(axes, names, axes is panels[0])
    for horizon, top, bottom in zip(horizons, grid[0], grid[-1], strict=True):
        top.set_title(counted(horizon, "session"))
        bottom.set_xlabel("bp")
    return drawn


def _by_macro_state(cut: pd.DataFrame, horizon: int, alpha: float) -> Figure:
    """Each asset event's effect in each macro state. A filled mark differs from the other states."""
    names = list(cut.sort_values("difference_p", kind="stable")["name"].unique()[:MOST_ROWS])
    levels = sorted(cut["level"].unique())
    axes = (drawn := figure(1.2 + (0.06 + 0.1 * len(levels)) * len(names))).subplots()
    marks = []
    for at, (level, colour, marker) in enumerate(zip(levels, cycle(COLOURS), cycle(MARKERS))):
        rows = cut[cut["level"] == level].set_index("name").reindex(names)
        places = np.arange(len(names)) + 0.7 * ((at + 0.5) / len(levels) - 0.5)
        _intervals(axes, rows, places, rows["difference_q"] <= alpha, colour, marker)
        marks.append(Line2D([], [], color=colour, marker=marker, markerfacecolor="white"))
    _name_rows(axes, names, True)
    axes.set_xlabel(f"bp over {counted(horizon, 'session')}")
    drawn.legend(marks, labels(f"after {level}" for level in levels), loc="outside upper left", ncols=2)
    return drawn


def _macro_state_rows(effects: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """The rows of the macro cut in which an asset event's difference was tested."""
    cut = effects[(effects["cut"] == "macro") & (effects["scope"] == "asset") & (effects["horizon"] == horizon)]
    return cut.dropna(subset="difference_p")


def _path_panels(paths: pd.DataFrame, names: Sequence[str], columns: int) -> Figure:
    """A panel for each event type's mean path."""
    columns = min(columns, len(names))
    rows = math.ceil(len(names) / columns)
    panels = (drawn := figure(0.5 + 1.8 * rows)).subplots(rows, columns, squeeze=False).ravel()
    for name, label, axes in zip(names, labels(names), panels, strict=False):
        _path(axes, paths[paths["name"] == name], COLOURS[0])
        axes.set_title(label, fontsize=9)
        axes.locator_params(nbins=4)
    for axes in panels[len(names) :]:
        axes.remove()
    drawn.supxlabel("sessions after the first close that sees the event", fontsize=10)
    drawn.supylabel("bp", fontsize=10)
    return drawn


def chosen_paths(paths: pd.DataFrame, patterns: Sequence[str]) -> Figure:
    """The mean paths of the events that these patterns name, together."""
    paths, known = _with_names(paths), list(paths["event"].unique())
    for pattern in patterns:
        if not matching([pattern], known):
            raise Refusal(f"there is no event {pattern!r}. {suggest(pattern, known)}")
    groups = dict(list(paths[paths["event"].isin(matching(patterns, known))].groupby("name", sort=False)))
    with styled():
        axes = (drawn := figure(4.2)).subplots()
        lines = [_path(axes, own, colour) for own, colour in zip(groups.values(), cycle(COLOURS))]
        axes.set(xlabel="sessions after the first close that sees the event", ylabel="mean abnormal return (bp)")
        axes.set_title(f"Returns through {paths['through'].max()}")
        counts = (own["events"].max() for own in groups.values())
        names = [f"{label} ({count:,})" for label, count in zip(labels(groups), counts, strict=True)]
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    return drawn


def _path(axes: Axes, rows: pd.DataFrame, colour: str) -> Line2D:
    (line,) = axes.plot(rows["session"], rows["mean_bp"], color=colour, linewidth=1.4)
    axes.fill_between(rows["session"], rows["low_bp"], rows["high_bp"], color=colour, alpha=0.16, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    return line


def _intervals(
    axes: Axes, rows: pd.DataFrame, places: np.ndarray, is_filled: pd.Series, colour: str, marker: str
) -> None:
    axes.hlines(places, rows["low_bp"], rows["high_bp"], color=colour, linewidth=1.1)
    fills = np.where(is_filled, colour, "white")
    axes.scatter(rows["mean_bp"], places, 20, fills, marker=marker, edgecolors=colour, linewidths=1, zorder=3)


def _name_rows(axes: Axes, names: Sequence[str], is_named: bool) -> None:
    axes.axvline(0, color=GREY, linewidth=1, zorder=0)
    axes.set_yticks(range(len(names)) if is_named else [], labels(names) if is_named else [], fontsize=8.5)
    axes.hlines(range(len(names)), 0, 1, transform=axes.get_yaxis_transform(), color="#F1F3F4", zorder=0)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="x", labelsize=8.5)
    axes.locator_params(axis="x", nbins=3)
