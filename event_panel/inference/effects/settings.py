"""The check that the settings of the event study name only things which the study has."""

from collections import Counter
from collections.abc import Iterator

from event_panel.core.errors import Fault, Faults, suggest
from event_panel.dataset.dataset import Dataset
from event_panel.inference.effects.occurrences import attribute_levels, reads_moves
from event_panel.recipe import Effects, Recipe

MAX_LEVELS = 200


def require_effect_settings(recipe: Recipe, dataset: Dataset) -> None:
    spec, names, faults = recipe.effects, dataset.macro.names, Faults()
    if "benchmark" in spec.against and not (spec.benchmark or recipe.label.benchmark):
        faults.append(Fault("needs a ticker among the prices. Add benchmark: TICKER", key=("effects", "against")))
    if "factors" in spec.against and not recipe.factors:
        faults.append(Fault("needs the factors' returns. Add factors: {path: FILE}", key=("effects", "against")))
    if spec.benchmark is not None and spec.benchmark not in dataset.assets:
        message = f"{spec.benchmark!r} is not among the prices. {suggest(spec.benchmark, dataset.assets)}"
        faults.append(Fault(message, key=("effects", "benchmark")))
    for name in spec.regimes or ():
        if name not in names:
            message = f"there is no macro event {name!r}. {suggest(name, names)}"
            faults.append(Fault(message, key=("effects", "regimes")))
    for name in spec.attributes:
        if (count := len(attribute_levels(dataset, name))) > MAX_LEVELS:
            message = f"{name} takes {count:,} values, and a cut may have {MAX_LEVELS}. Group them in the file"
            faults.append(Fault(message, key=("effects", "by")))
    faults += _named_event_faults(spec, dataset)
    with recipe.located():
        faults.refuse()


def _named_event_faults(spec: Effects, dataset: Dataset) -> Iterator[Fault]:
    """The faults of the contrasts and the primary effect."""
    of_assets = {name for summary in dataset.summaries.values() for name in summary["events"]}
    events = Counter([*sorted(of_assets), *dataset.macro.names])
    named = [(event, ("contrasts", name)) for name, legs in spec.contrasts.items() for event in legs]
    if spec.primary and spec.primary.event not in spec.contrasts:
        named.append((spec.primary.event, ("primary", "event")))
    for event, key in named:
        if event not in events:
            yield Fault(f"the study has no event {event!r}. {suggest(event, events)}", key=("effects", *key))
        elif events[event] > 1:
            yield Fault(f"{event!r} is both an asset event and a macro event. Rename the rule", key=("effects", *key))
    for name, (first, second) in spec.contrasts.items():
        if name in events:
            yield Fault("is also the name of an event. Rename the contrast", key=("effects", "contrasts", name))
        elif first in events and second in events and (first in of_assets) != (second in of_assets):
            message = "sets an asset event against a macro event. Name two of one kind"
            yield Fault(message, key=("effects", "contrasts", name))
    if spec.primary and spec.primary.window and spec.primary.window[0] <= 0:
        legs = spec.contrasts.get(spec.primary.event, [spec.primary.event])
        rules, used = dataset.inputs.rules, {leg.partition(".")[0] for leg in legs if leg in of_assets}
        if any(rule.name in used and not rule.spec.release and reads_moves(rule, rules) for rule in rules):
            message = "includes the bars on which a price rule fires, and so has no test. Start it after day 0"
            yield Fault(message, key=("effects", "primary", "window"))
