"""The leak probes: change what a sample must not depend on, and see that nothing moves."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from event_panel.arms.lineup import recipe_arms
from event_panel.audits import alterations, comparisons
from event_panel.audits.finding import Audit, Finding, day, remembered
from event_panel.core.errors import Fault, Key, Refusal
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.building import build_in_memory
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.functions import ACROSS_ASSETS
from event_panel.dataset.inputs import Inputs
from event_panel.recipe import Recipe

PROBES = {
    "cut": "Cutting the data at a date moves no earlier event, label, sample or scaler.",
    "rewrite": "Rewriting the data after a date moves no earlier event, label, sample or scaler.",
    "rescale": "Scaling an asset's adjusted prices or volumes moves no event.",
}
CUTS = (0.45, 0.7, 0.9)  # of the way through the data
MOST_ASSETS = 24
# Powers of two change no digit of a ratio.
SCALES = ((2.0**-12, 2.0**17), (2.0**12, 2.0**-19))


def leak_findings(dataset: Dataset, probe: str) -> list[Finding]:
    """What one of PROBES finds. None of them trains."""
    find = _rescale if probe == "rescale" else _alter
    return remembered(dataset, probe, lambda: ("", list(dict.fromkeys(find(dataset, probe))))).findings


def leak_faults(probe: str, dataset: Dataset) -> list[str]:
    return [finding.detail for finding in leak_findings(dataset, probe)]


def leak_audit(dataset: Dataset, training: Recipe | None) -> Audit:
    """`training` is the recipe whose arms are probed too."""
    findings = [finding for probe in PROBES for finding in leak_findings(dataset, probe)]
    summary = (
        f"Assets rescaled: {len(dataset.assets):,}. Assets cut and rewritten, to compare earlier events, labels, "
        f"samples and scalers: {len(_spread(dataset))}."
    )
    if training:
        arms = {name: arm.identity for name, arm in recipe_arms(training).items()}
        settings = arms, training.grid, training.training
        trained = remembered(dataset, "training", lambda: _retrain(training, dataset), settings)
        summary, findings = f"{summary} {trained.summary}", findings + trained.findings
    return Audit(summary, tuple(findings))


def refuse_leaky_rules(dataset: Dataset) -> None:
    faults: dict[Key, Fault] = {}
    rules = {f"the rule {rule.name} ": rule.key for rule in (*dataset.inputs.macro_rules, *dataset.inputs.rules)}
    for probe in PROBES:
        for finding in leak_findings(dataset, probe):
            key = next((key for start, key in rules.items() if finding.detail.startswith(start)), ())
            faults.setdefault(key, dataset.recipe.locate(Fault(finding.detail, key=key)))
    if faults:  # what follows from a leaky rule would hide it
        raise Refusal(*([fault for key, fault in faults.items() if key] or faults.values()))


def _rescale(dataset: Dataset, probe: str) -> Iterator[Finding]:
    inputs = dataset.inputs
    rules = {rule.name: rule for rule in inputs.rules if any(node.column and not node.column[0] for node in rule.nodes)}
    # One asset's scale can move the others' events, so what it gives to a cross-section must not move either.
    given = [
        (name, node.inputs[0]) for name, rule in rules.items() for node in rule.nodes if node.context in ACROSS_ASSETS
    ]

    def moved(asset: str) -> set[str]:
        own, events, names = dataset.rules_on(asset), dataset.events[asset], set[str]()
        for scales in SCALES:
            scaled = inputs.rules_on(alterations.rescaled(own.bars, *scales), own.shared)
            names.update(comparisons.moved_rules(events, scaled.events(rules).through(inputs.last_known), rules))
            for name, node in given:
                if not np.allclose(own.at_closes(node), scaled.at_closes(node), 1e-5, 1e-9, equal_nan=True):
                    names.add(name)
        return names

    by_asset = dataset.each(moved, "leak probes") if rules else {}
    for name in rules:
        if asset := next((asset for asset, names in by_asset.items() if name in names), None):
            detail = (
                f"the rule {name} gives other events when the prices or volumes of {asset} are scaled, so it "
                "reads a level that later splits and dividends have set. Use a ratio such as ret(close) or "
                "close / sma(close, 50), or raw_close and raw_volume with adjusted: false"
            )
            yield Finding(detail, asset)


def _alter(dataset: Dataset, probe: str) -> Iterator[Finding]:
    alter = alterations.cut if probe == "cut" else alterations.rewritten
    whole = _few_assets(dataset)
    for last in _cut_days(whole):
        for what, asset in comparisons.moved(whole, _rebuilt(whole, alter(whole.inputs, last)), last):
            yield _leak(what, probe, asset, last)


def _retrain(recipe: Recipe, dataset: Dataset) -> tuple[str, list[Finding]]:
    whole = _few_assets(dataset)
    last = _cut_days(whole)[-1]
    altered = [_rebuilt(whole, alter(whole.inputs, last)) for alter in (alterations.cut, alterations.rewritten)]
    with TemporaryDirectory() as folder:
        moved = comparisons.moved_predictions(recipe, whole, altered, last, Store(Path(folder)), dataset.workers)
    if moved is None:
        return "The data is too short to fit the arms.", []
    found = [_leak(f"the arm {arm} gives other predictions", ("cut", "rewrite")[at], None, last) for arm, at in moved]
    return "Each arm was also fitted on the altered data, to compare its earlier predictions.", found


def _leak(what: str, probe: str, asset: str | None, last: np.datetime64) -> Finding:
    change = "cut off" if probe == "cut" else "rewritten"
    return Finding(
        f"{what} up to {last} when later data is {change}, so it reads the future. Use earlier rows only",
        asset,
        day(last),
    )


def _spread(dataset: Dataset) -> list[str]:
    """Every asset runs the same code, so a few of them show a leak as well as all."""
    places = np.linspace(0, len(dataset.assets) - 1, min(len(dataset.assets), MOST_ASSETS)).round().astype(int)
    return sorted({*(dataset.assets[at] for at in places), *filter(None, [dataset.recipe.label.benchmark])})


def _cut_days(dataset: Dataset) -> list[np.datetime64]:
    """Sample days, since the sample taken last is the likeliest to see too much."""
    calendar, inputs, every = dataset.calendar, dataset.inputs, dataset.recipe.samples.every
    first, last = calendar.index(inputs.first_day), calendar.index(inputs.last_day)
    return sorted({calendar.date[first + int(share * (last - first)) // every * every] for share in CUTS})


def _few_assets(dataset: Dataset) -> Dataset:
    return _rebuilt(dataset, dataset.inputs.with_bars(map(dataset.inputs.bars, _spread(dataset))))


def _rebuilt(dataset: Dataset, inputs: Inputs) -> Dataset:
    return build_in_memory(dataset.recipe, inputs, dataset.store, Workers(1, progress=False).local())
