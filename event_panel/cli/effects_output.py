"""The event study as text for a terminal."""

import textwrap

import pyarrow as pa

from event_panel.cli.output import grid
from event_panel.core.text import counted, first_few
from event_panel.inference.effects import wording
from event_panel.inference.wording import SCOPE
from event_panel.recipe import Recipe

IN_BRIEF, IN_FULL = 5, 40  # findings


def brief(effects: pa.Table, recipe: Recipe, most: int = IN_BRIEF) -> str:
    rows, alpha = effects.to_pylist(), recipe.inference.alpha
    found = [f"  {each}" for each in first_few(wording.findings(rows, alpha), most)]
    return "\n".join([textwrap.fill(f"Effects: {wording.summary(rows, alpha)}", 100), *found])


def full(effects: pa.Table, recipe: Recipe) -> str:
    rows, alpha = effects.to_pylist(), recipe.inference.alpha
    header, cells = wording.overview(rows, alpha)
    notes = (
        f"Intervals have a level of {100 * (1 - alpha):g}%, and * marks a q-value of {alpha:g} or less. The table"
        f" `effects` has all {counted(len(rows), 'row')}, with the p-values, the cuts, and the reason for each missing"
        f" test. {SCOPE}"
    )
    parts = [textwrap.fill(wording.definition(recipe), 100), grid(header, cells), brief(effects, recipe, IN_FULL)]
    return "\n\n".join([*parts, textwrap.fill(notes, 100)])
