"""An expression's values, for trying it out before it goes into a rule."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from event_panel.core.errors import Refusal
from event_panel.dataset.cross_section import cross_sections
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events import compile_rules
from event_panel.dataset.input_files import column_faults
from event_panel.recipe import Rule

NAME = ""  # which no rule of a recipe has


def evaluate(dataset: Dataset, expression: str) -> pa.Table:
    """`asset`, `date` and `value` for every bar. A condition is 1 or 0, and what is unknown is null."""
    inputs = dataset.inputs
    try:
        rules = compile_rules(dataset.recipe.events | {NAME: Rule(state=expression)}, inputs.vocabulary, ())
    except Refusal as refusal:
        raise Refusal(*(fault.message for fault in refusal.faults)) from None
    own = next(rule for rule in rules if rule.name == NAME)
    if faults := list(column_faults([own], inputs.tables)):
        raise Refusal(*faults)
    inputs, node = replace(inputs, rules=rules if any(each.event for each in own.nodes) else (own,)), own.inputs[0]
    shared, kind, pieces = cross_sections(inputs), pa.string() if node.type == "text" else pa.float64(), []
    for bars in map(inputs.bars, dataset.assets):
        values = pa.array(inputs.rules_on(bars, shared.of(bars.asset)).at_closes(node), kind, from_pandas=True)
        pieces.append(pa.table({"asset": np.full(len(values), bars.asset), "date": bars.date, "value": values}))
    return pa.concat_tables(pieces)
