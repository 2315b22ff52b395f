"""One sample, told to a person: what it saw and why, its label, its folds and its forecasts."""

from collections.abc import Iterator
from datetime import UTC, date
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.compute as pc

from event_panel.arms.search import selected
from event_panel.arms.trials import by_arm_and_fold
from event_panel.core.errors import Refusal
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.applying import market_timelines
from event_panel.dataset.events.rules import CompiledRule
from event_panel.dataset.events.timeline import Timeline
from event_panel.dataset.folds import PARTS
from event_panel.dataset.labels import CLASSES, REASONS
from event_panel.dataset.samples import seen
from event_panel.dataset.sequences import Events
from event_panel.pipeline.runner import Runner

MOST_MOVERS = 4  # event types that are named for each arm


def explain(runner: Runner, asset: str, day: date | str, events: int = 16) -> str:
    dataset = runner.dataset
    labels = dataset.labels[asset]
    try:
        when = np.datetime64(date.fromisoformat(str(day)[:10]))
    except ValueError:
        raise Refusal(f"{day!r} is not a date. Write it as YYYY-MM-DD") from None
    row = int(np.searchsorted(labels.date, when))
    if row == len(labels.date) or labels.date[row] != when:
        near = " or ".join(map(str, labels.date[max(row - 1, 0) : row + 1]))
        raise Refusal(f"{asset} has no price on {when}, and so no sample. Try {near}")
    taken_at = dataset.calendar.close_of(when)
    parts = [
        [f"{asset} on {when}, taken at the close ({_local(dataset, taken_at)} {dataset.calendar.timezone})"],
        _events(dataset, asset, taken_at, events),
        _label(dataset, asset, row),
        _folds(runner, asset, row),
    ]
    return "\n\n".join("\n".join(part) for part in parts)


def _local(dataset: Dataset, instant: Any) -> str:
    return f"{instant.item().replace(tzinfo=UTC).astimezone(ZoneInfo(dataset.calendar.timezone)):%Y-%m-%d %H:%M}"


def _events(dataset: Dataset, asset: str, taken_at: np.datetime64, count: int) -> Iterator[str]:
    inputs, sequence = dataset.inputs, dataset.sequences[asset]
    visible = sequence.take(slice(seen(sequence.known_at, taken_at)))
    timelines = {
        False: list(dataset.rules_on(asset).timelines()),
        True: list(market_timelines(inputs.macro_rules, inputs.stream_rows(asset))),
    }
    own, macro = np.flatnonzero(~visible.is_macro), np.flatnonzero(visible.is_macro)
    counts = f"{len(own):,} events of its own and {len(macro):,} macro events"
    yield f"It sees {counts}, all known before that close. The latest:"
    for at in sorted([*own[::-1][:count], *macro[::-1][: (count + 3) // 4]]):
        value = "" if np.isnan(visible.value[at]) else f" = {visible.value[at]:.6g}"
        is_macro = bool(visible.is_macro[at])
        yield f"  {_local(dataset, visible.known_at[at])}  {'macro ' * is_macro}{visible.event[at]}{value}"
        yield from (f"      {line}" for line in _why(dataset, visible, at, timelines[is_macro]))
    if unseen := sequence.event[sequence.known_at == taken_at].tolist():
        yield f"It does not see what that close itself gave: {', '.join(unseen)}."


def _why(dataset: Dataset, events: Events, at: int, timelines: list[tuple[CompiledRule, Timeline]]) -> Iterator[str]:
    name, instant, announced = events.event[at], events.known_at[at], dataset.inputs.announced
    if events.is_macro[at] and announced is not None:
        sources = announced.source[(announced.known_at == instant) & (announced.event == name)]
        yield from (f"source: {each}" for each in sources)
    for rule, timeline in timelines:
        rows = np.flatnonzero(timeline.known_at == instant)
        if rule.name != name.partition(".")[0] or not len(rows):
            continue
        spec = rule.spec
        if spec.release:
            yield f"a row of the stream {spec.release} became known" + (f", with {spec.when}" if spec.when else "")
            continue
        yield {
            "when": f"{spec.when} turned true",
            "cross": f"{' crossed '.join(spec.cross or ())}",
            "state": f"{spec.state} {f'passed an edge of {list(spec.edges)}' if spec.edges else 'changed'}",
        }[spec.kind]
        nodes = list(rule.inputs)
        while conditions := [node for node in nodes if node.type == "condition" and node.inputs and not node.window]:
            nodes = [inner for node in nodes for inner in (node.inputs if node in conditions else [node])]
        for node in dict.fromkeys(node for node in nodes if node.constant is None):
            before, now = (_shown(timeline.series(node)[row]) for row in (rows[0] - 1, rows[0]))
            yield f"  {node.text} went from {before} to {now}"


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def _label(dataset: Dataset, asset: str, row: int) -> Iterator[str]:
    labels, bars, spec = dataset.labels[asset], dataset.inputs.bars(asset), dataset.recipe.label
    end = labels.end_date[row]
    if not spec.is_given:
        yield "The recipe has no label."
        return
    if not labels.resolved[row]:
        yield f"No label: {str(REASONS[labels.reason[row]]).replace('_', ' ')}. It would end on {end}."
        return
    label, last = int(labels.label[row]), min(int(np.searchsorted(bars.date, end)), len(bars.date) - 1)
    yield f"Label: {label:+d} ({CLASSES[label]})".replace("+0", "0")
    yield f"  close {bars.close[row]:.8g} on {bars.date[row]}, and {bars.close[last]:.8g} on {bars.date[last]}"
    if bars.date[last] != end:
        yield f"  then a delisting return of {bars.delisting_return:+.1%} stands in for the price of {end}"
    against = {"none": "", "panel": " less the panel's", "benchmark": f" less that of {spec.benchmark}"}
    limits = f"{spec.up:+.2%} and {spec.down:+.2%}"
    if spec.scale == "volatility":
        limits = f"{spec.up:+g} and {spec.down:+g} times the trailing volatility"
    measured = f"the return over {spec.horizon} trading days{against[spec.relative_to]}"
    yield f"  {measured} is {labels.forward_return[row]:+.2%}; the thresholds are {limits}"


def _folds(runner: Runner, asset: str, row: int) -> Iterator[str]:
    dataset, spec = runner.dataset, runner.recipe.samples
    labels = dataset.labels[asset]
    day, end = labels.date[row : row + 1], labels.end_date[row : row + 1]
    picked = f"the first close that sees {' or '.join(spec.at)}" if spec.at else f"one trading day in {spec.every}"
    obstacles = {
        f"only {picked} is sampled": not dataset.is_sampled(asset, day)[0],
        "the asset is not in the universe that day": not labels.member[row],
        "it has no label": not labels.resolved[row],
        "the study has none": not dataset.folds,
    }
    if why := [reason for reason, holds in obstacles.items() if holds]:
        yield f"It is in no fold: {' and '.join(why)}."
        if len(sampled := dataset.samples(asset).date):
            yield f"The nearest sample is on {sampled[np.abs(sampled - day[0]).argmin()]}."
        return
    yield "Folds:"
    for fold in dataset.folds:
        unused = "purged: its label crosses a border" if fold.train_start <= day[0] < fold.test_start else "not used"
        yield f"  {fold.name}  {next((part for part in PARTS if fold.holds(part, day, end)[0]), unused)}"
    if published := runner.published("results"):
        rows = published.table("predictions").filter((pc.field("asset") == asset) & (pc.field("date") == day[0].item()))
        if len(rows):
            yield f"\n{'Forecasts:':<22}  down   flat     up"
        for each in rows.to_pylist():
            yield f"  {each['arm']:<20} {each['p_down']:.3f}  {each['p_flat']:.3f}  {each['p_up']:.3f}"
        if len(rows) and "importance.parquet" in published.about["files"] and not runner.diff.changes.upgrades:
            yield from _movers(runner, rows["fold"][0].as_py(), asset, day[0])


def _movers(runner: Runner, fold: str, asset: str, day: np.datetime64) -> Iterator[str]:
    """Name the event types without which each arm's forecast would differ most. A fit that the store lost is redone."""
    dataset, experiment = runner.dataset, runner.experiment
    assets, dates, _ = dataset.rows(fold, "test")
    row, sequence = np.flatnonzero((assets == asset) & (dates == day)), dataset.sequences[asset]
    visible = sequence.take(slice(seen(sequence.known_at, dataset.calendar.close_of(day))))
    labels = np.where(visible.is_macro, "macro:", "asset:").astype(object) + visible.event
    latest = dict(zip(labels, visible.known_at, strict=True))
    outcomes = experiment.train([name for name, arm in experiment.arms.items() if arm.reads_events], [fold])
    yield "\nThe events behind them, by how much each type adds to the probabilities:"
    for (arm, _), trials in by_arm_and_fold(selected(outcomes)).items():
        fits = [outcomes[trial].of_rows(row) for trial in trials]
        added = {
            label: np.mean([fit.test - fit.test_without(label) for fit in fits], axis=0)[0]
            for label in sorted({label for fit in fits for label in fit.move_change})
        }
        movers = sorted(
            (each for each in added if np.abs(added[each]).max() >= 0.0005), key=lambda each: -np.abs(added[each]).max()
        )
        yield f"  {arm}" + ("" if movers else ": no event moved it")
        for label in movers[:MOST_MOVERS]:
            when = f"last at {_local(dataset, latest[label])}" if label in latest else "none yet"
            name = label.removeprefix("asset:").replace("macro:", "macro ", 1)
            yield f"{'':21}{' '.join(f'{each:+.3f}' for each in added[label])}  {name}, {when}"
