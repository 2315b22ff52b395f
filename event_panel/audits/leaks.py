"""The checks that a study must pass before it is trained: the sequences' invariants, and the leak probes.

A probe changes what a sample must not depend on, and sees that nothing moves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from event_panel.arms.lineup import recipe_arms
from event_panel.audits import Audit, Finding, comparisons
from event_panel.core.errors import Fault, Key, Refusal
from event_panel.core.series import Array, Bars
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.building import build_in_memory
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.functions import ACROSS_ASSETS
from event_panel.dataset.inputs import Inputs
from event_panel.dataset.sequences import broken_invariants
from event_panel.recipe import Recipe
from event_panel.sources import MacroTable, StreamTable

PROBES = {
    "cut": "Cutting the data at a date moves no earlier event, label, sample or scaler.",
    "rewrite": "Rewriting the data after a date moves no earlier event, label, sample or scaler.",
    "rescale": "Scaling an asset's adjusted prices or volumes moves no event.",
}
CUTS = (0.45, 0.7, 0.9)  # of the way through the data
MOST_ASSETS = 24
# Powers of two change no digit of a ratio.
SCALES = ((2.0**-12, 2.0**17), (2.0**12, 2.0**-19))


@dataclass(frozen=True)
class Broken:
    faults: dict[str, list[str]]  # by invariant


def invariant_faults(invariant: str, dataset: Dataset) -> list[str]:
    """Return a fault for each sequence that breaks one of the invariants of 6.2.3. One pass checks them all."""

    def of_asset(asset: str) -> dict[str, str]:
        return broken_invariants(dataset.sequences[asset], dataset.macro, dataset.inputs.last_known)

    def check() -> Broken:
        faults: dict[str, list[str]] = {}
        for asset, broken in dataset.each(of_asset, "invariants").items():
            for name, detail in broken.items():
                faults.setdefault(name, []).append(f"the sequence of {asset!r} breaks 6.2.3: {detail}")
        return Broken(faults)

    return dataset.remember(Broken, check).faults.get(invariant, [])


def leak_findings(dataset: Dataset, probe: str) -> Sequence[Finding]:
    """Return what one of PROBES finds. None of them trains."""
    found = _rescale_probe(dataset) if probe == "rescale" else _future_probe(dataset, probe)  # not run if it is cached
    return dataset.remember(Audit, lambda: Audit("", list(dict.fromkeys(found))), probe).findings


def leak_faults(probe: str, dataset: Dataset) -> list[str]:
    return [finding.detail for finding in leak_findings(dataset, probe)]


def leak_audit(dataset: Dataset, training: Recipe | None) -> Audit:
    """Return the findings of every probe. `training` is a recipe whose arms are probed too."""
    findings = [finding for probe in PROBES for finding in leak_findings(dataset, probe)]
    summary = (
        f"Assets rescaled: {len(dataset.assets):,}. Assets cut and rewritten, to compare earlier events, labels, "
        f"samples and scalers: {len(_spread(dataset))}."
    )
    if training is None:
        return Audit(summary, findings)
    settings = {name: arm.identity for name, arm in recipe_arms(training).items()}, training.grid, training.training
    return Audit(summary, findings) + dataset.remember(Audit, lambda: _training_probe(training, dataset), settings)


def refuse_leaky_rules(dataset: Dataset) -> None:
    faults: dict[Key, Fault] = {}
    rules = {f"the rule {rule.name} ": rule.key for rule in (*dataset.inputs.macro_rules, *dataset.inputs.rules)}
    for probe in PROBES:
        for finding in leak_findings(dataset, probe):
            key = next((key for start, key in rules.items() if finding.detail.startswith(start)), ())
            faults.setdefault(key, dataset.recipe.locate(Fault(finding.detail, key=key)))
    if faults:  # what follows from a leaky rule would hide it
        raise Refusal(*([fault for key, fault in faults.items() if key] or faults.values()))


def _rescale_probe(dataset: Dataset) -> Iterator[Finding]:
    inputs = dataset.inputs
    rules = {rule.name: rule for rule in inputs.rules if any(node.column and not node.column[0] for node in rule.nodes)}
    # One asset's scale can move the others' events, so what it gives to a cross-section must not move either.
    given = [
        (name, node.inputs[0]) for name, rule in rules.items() for node in rule.nodes if node.context in ACROSS_ASSETS
    ]

    def moved(asset: str) -> set[str]:
        own, events, names = dataset.rules_on(asset), dataset.events[asset], set[str]()
        for scales in SCALES:
            scaled = inputs.rules_on(_rescaled(own.bars, *scales), own.shared)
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


def _future_probe(dataset: Dataset, probe: str) -> Iterator[Finding]:
    whole = _few_assets(dataset)
    for last in _cut_days(whole):
        for what, asset in comparisons.moved(whole, _altered(whole, probe, last), last):
            yield _leak(what, probe, asset, last)


def _training_probe(recipe: Recipe, dataset: Dataset) -> Audit:
    whole = _few_assets(dataset)
    last = _cut_days(whole)[-1]
    altered = {probe: _altered(whole, probe, last) for probe in ("cut", "rewrite")}
    with TemporaryDirectory() as folder:
        moved = comparisons.moved_predictions(recipe, whole, altered, last, Store(Path(folder)), dataset.workers)
    if moved is None:
        return Audit("The data is too short to fit the arms.")
    found = [_leak(f"the arm {arm} gives other predictions", probe, None, last) for arm, probe in moved]
    return Audit("Each arm was also fitted on the altered data, to compare its earlier predictions.", found)


def _leak(what: str, probe: str, asset: str | None, last: np.datetime64) -> Finding:
    change = "cut off" if probe == "cut" else "rewritten"
    detail = f"{what} up to {last} when later data is {change}, so it reads the future. Use earlier rows only"
    return Finding(detail, asset, str(last))


def _spread(dataset: Dataset) -> list[str]:
    """Return some assets from across the panel. All run the same code, so a few show a leak as well as all."""
    places = np.linspace(0, len(dataset.assets) - 1, min(len(dataset.assets), MOST_ASSETS)).round().astype(int)
    return sorted({*(dataset.assets[at] for at in places), *filter(None, [dataset.recipe.label.benchmark])})


def _cut_days(dataset: Dataset) -> list[np.datetime64]:
    """Return the days to cut at. They are sampled days, as the last sample is the likeliest to see too much."""
    calendar, inputs, every = dataset.calendar, dataset.inputs, dataset.recipe.samples.every
    first, last = calendar.index(inputs.first_day), calendar.index(inputs.last_day)
    return sorted({calendar.date[first + int(share * (last - first)) // every * every] for share in CUTS})


def _few_assets(dataset: Dataset) -> Dataset:
    return _rebuilt(dataset, dataset.inputs.with_bars(map(dataset.inputs.bars, _spread(dataset))))


def _altered(dataset: Dataset, probe: str, last: np.datetime64) -> Dataset:
    return _rebuilt(dataset, (_cut if probe == "cut" else _rewritten)(dataset.inputs, last))


def _rebuilt(dataset: Dataset, inputs: Inputs) -> Dataset:
    return build_in_memory(dataset.recipe, inputs, dataset.store, Workers(1, progress=False).local())


def _cut(inputs: Inputs, last: np.datetime64) -> Inputs:
    """Return only what was known at the close of `last`."""
    close = inputs.calendar.close_of(last)
    panel = [bars.take(bars.date <= last) for bars in map(inputs.bars, inputs.histories)]
    streams = {name: table.take(table.known_at <= close) for name, table in inputs.streams.items()}
    announced = inputs.announced and inputs.announced.take(inputs.announced.known_at <= close)
    attributes = inputs.attributes and inputs.attributes.take(inputs.attributes.known_at <= close)
    return replace(inputs.with_bars(panel), streams=streams, announced=announced, attributes=attributes)


def _rewritten(inputs: Inputs, last: np.datetime64) -> Inputs:
    """Return inputs that are the same up to the close of `last`, and random after it."""
    close = inputs.calendar.close_of(last)
    random = np.random.default_rng(0)

    def other(values: Array, later: Array) -> Array:
        shuffled = random.permutation(values)
        noise = shuffled if values.dtype == object else shuffled * -3 + random.normal(size=len(values))
        return np.where(later, noise, values)

    def new_bars(bars: Bars) -> Bars:
        price, volume = np.exp(random.normal(0, 0.3, (2, len(bars.date))) * (bars.date > last))
        columns = {name: each * (volume if "volume" in name else price) for name, each in bars.columns.items()}
        return replace(bars, columns=columns)

    def new_stream(table: StreamTable) -> StreamTable:
        later = table.known_at > close
        return replace(table, columns={name: other(each, later) for name, each in table.columns.items()})

    def new_macro(table: MacroTable) -> MacroTable:
        later = table.known_at > close
        return replace(table, event=other(table.event, later), value=other(table.value, later))

    return replace(
        inputs.with_bars(map(new_bars, map(inputs.bars, inputs.histories))),
        streams={name: new_stream(table) for name, table in inputs.streams.items()},
        announced=inputs.announced and new_macro(inputs.announced),
        attributes=inputs.attributes and new_stream(inputs.attributes),
    )


def _rescaled(bars: Bars, prices: float, volume: float) -> Bars:
    """Return bars with adjusted prices and volumes scaled. Raw columns stay, as they were quoted on the day."""
    factors = {name: 1 if bars.is_as_quoted(name) else volume if name == "volume" else prices for name in bars.columns}
    return replace(bars, columns={name: values * factors[name] for name, values in bars.columns.items()})
