"""The event study's part of the report."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd
from matplotlib.figure import Figure

from event_panel.inference.effects import wording
from event_panel.lock.published import Folder
from event_panel.recipe import Recipe
from event_panel.report import effect_figures as figures
from event_panel.report.style import narrow

MOST_HORIZONS, MOST_PATHS = 4, 6  # in a figure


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
        yield from self._figures(self.horizons, 3)
        with narrow():
            yield from ((f"{name}_narrow", figure) for name, figure in self._figures([self.horizon], 2))

    def _figures(self, horizons: list[int], columns: int) -> Iterator[tuple[str, Figure]]:
        effects = figures.with_names(self.effects)
        if names := figures.clearest(effects, MOST_PATHS):
            yield "effects", figures.forest(effects, horizons, self.alpha)
            yield "effect_paths", figures.path_panels(self._named_paths, names[: 2 * columns], columns)
        if len(figures.regime_rows(effects, self.horizon)):
            yield "effects_by_regime", figures.by_regime(effects, self.horizon, self.alpha)

    @cached_property
    def _named_paths(self) -> pd.DataFrame:
        return figures.with_names(self.paths)

    def _pair(self, row: wording.Row) -> dict[str, object]:
        about = {
            "after": row["level"],
            "horizon": row["horizon"],
            "when chosen": wording.basis_points(row["chosen_bp"]),
        }
        return _cells(row, **about) | {"confirmed": wording.is_confirmed(row, self.alpha)}


def _cells(row: wording.Row, **about: object) -> dict[str, object]:
    return {
        "event": wording.event_name(row),
        **about,
        "events": row["events"],
        "effect": wording.with_interval(row),
        "difference": wording.basis_points(row["difference_bp"]),
        "difference_q": row["difference_q"],
    }
