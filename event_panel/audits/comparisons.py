"""What differs, up to a day, between a dataset and an altered one."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np

from event_panel.arms.experiment import Experiment
from event_panel.arms.features import feature_matrix
from event_panel.arms.histories import ValueScale, event_numbers
from event_panel.arms.scheduling import FitQueue, Search
from event_panel.arms.search import selected_test
from event_panel.arms.trials import Trial
from event_panel.core.digest import digest
from event_panel.core.series import Array
from event_panel.core.store import Store
from event_panel.core.workers import Workers
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.applying import market_timelines
from event_panel.dataset.folds import Fold
from event_panel.dataset.past import INPUTS
from event_panel.dataset.samples import FoldData, Rows, seen
from event_panel.dataset.sequences import Events, canonical
from event_panel.recipe import Recipe


def moved_rules(before: Events, after: Events, rules: Collection[str]) -> list[str]:
    """Return the rules whose events differ by more than rounding."""

    def same(first: Events, second: Events) -> bool:
        alike = np.array_equal(first.known_at, second.known_at) and np.array_equal(first.event, second.event)
        return alike and np.allclose(first.value, second.value, rtol=1e-5, atol=1e-9, equal_nan=True)

    if canonical(before) == canonical(after):
        return []
    return [rule for rule in rules if not same(before.of_rule(rule), after.of_rule(rule))]


def moved(whole: Dataset, altered: Dataset, last: np.datetime64) -> Iterator[tuple[str, str | None]]:
    """Yield what differs up to the day `last`, and in which asset."""
    close = min(whole.calendar.close_of(last), altered.inputs.last_known)
    blamed: set[str] = set()
    for asset in (None, *altered.assets):
        before, after = (_series(each, asset, close) for each in (whole, altered))
        for rule in {rule for rule in before if before[rule] != after.get(rule)} - blamed:
            blamed.add(rule)
            yield f"the rule {rule} takes other values", asset
    if blamed:
        return
    for asset in altered.assets:
        if canonical(whole.sequences[asset].through(close)) != canonical(altered.sequences[asset].through(close)):
            yield "the sequence holds other events", asset
        elif _ended_labels(whole, asset, last) != _ended_labels(altered, asset, last):
            yield "the labelling gives other labels", asset
    first, second = (_fold(each, last) for each in (whole, altered))
    if len(first.train):
        scalers = [(ValueScale.fit(each.events), ValueScale.fit(each.macro)) for each in (first, second)]
        if scalers[0] != scalers[1]:
            yield "the scaling gives other scalers", None
        elif not _same_samples(first, second, last):
            yield "the sampling gives other samples", None


def moved_predictions(
    recipe: Recipe, whole: Dataset, altered: dict[str, Dataset], last: np.datetime64, store: Store, workers: Workers
) -> list[tuple[str, str]] | None:
    """Return each arm whose predictions on an altered dataset differ from those on `whole`, with that dataset's name.

    It is None if the data is too short to fit on. The fits are kept in `store`, which must be empty.
    """
    folds = {name: _learnable(_fold(dataset, last)) for name, dataset in {"whole": whole, **altered}.items()}
    if not (len(folds["whole"].train) and len(folds["whole"].validation)):
        return None
    training, experiment = recipe.training.model_copy(update={"epochs": 2}), Experiment(recipe, whole, [])
    searches: dict[tuple[str | None, str], Search] = {}
    for name, (probe, data) in product(experiment.with_bases(experiment.arms), folds.items()):
        arm = experiment.arms[name]
        trial = Trial("probe", name, json.dumps(arm.trials(recipe.grid, training)[0]), 0, digest(name, probe))
        base = searches.get((arm.starts_from, probe))
        searches[name, probe] = Search(arm, {trial: 1}, False, partial(arm.view, data), base)
    FitQueue(list(searches.values()), store, training).run(workers, "training probe")
    found = []
    for name, probe in product(experiment.arms, altered):
        own, other = _shared_rows(folds["whole"], folds[probe], last)
        before, after = (selected_test(searches[name, each].outcomes)[0] for each in ("whole", probe))
        if not np.allclose(before[own], after[other], rtol=0, atol=1e-5):
            found.append((name, probe))
    return found


def _series(dataset: Dataset, asset: str | None, close: np.datetime64) -> dict[str, list[str]]:
    """Digest each rule's inputs on every row, as a rule that reads one row ahead seldom moves an event at the cut."""
    inputs = dataset.inputs
    if asset is None:
        timelines = market_timelines(inputs.macro_rules, inputs.stream_rows(None))
    else:
        timelines = dataset.rules_on(asset).timelines()
    found: dict[str, list[str]] = {}
    for rule, timeline in timelines:
        if rows := int(np.searchsorted(timeline.known_at, close, "right")):
            nodes = [node for node in rule.nodes if node.window or node.identity or node.context]
            series = [timeline.series(node)[:rows] for node in nodes]
            found.setdefault(rule.name, []).append(digest([np.nan_to_num(each, nan=np.inf) + 0.0 for each in series]))
    return found


def _ended_labels(dataset: Dataset, asset: str, last: np.datetime64) -> str:
    labels = dataset.labels[asset]
    rows = labels.resolved & (labels.end_date <= last)
    return digest(labels.date[rows], labels.label[rows], labels.forward_return[rows])


def _fold(dataset: Dataset, last: np.datetime64) -> FoldData:
    """A fold whose test window holds the day and all that follows it."""
    first = dataset.inputs.first_day
    validation_start, test_start = (first + (last - first) * tenths // 10 for tenths in (6, 8))
    return dataset.fold_data(Fold(first, validation_start, test_start, dataset.inputs.last_day + 1))


def _shared_rows(first: FoldData, second: FoldData, last: np.datetime64) -> tuple[Array, Array]:
    """The test rows of both up to the day. Near a cut a sample has no label, and so no row."""
    rank = {asset: at for at, asset in enumerate({*first.assets, *second.assets})}
    keys = (
        (np.array([rank[asset] for asset in each.assets], int)[each.test.asset] << 32) + each.test.date.view(np.int64)
        for each in (first, second)
    )
    _, own, other = np.intersect1d(next(keys), next(keys), return_indices=True)
    is_past = first.test.date[own] <= last
    return own[is_past], other[is_past]


def _same_samples(first: FoldData, second: FoldData, last: np.datetime64) -> bool:
    def inputs(part: Rows) -> tuple[Array, ...]:
        return part.own_seen, part.macro_seen, part.trailing, part.past, part.volatility

    def view(data: FoldData, rows: Array) -> str:
        fitted = [(part.date, part.target, *inputs(part)) for part in (data.train, data.validation)]
        teaching = np.union1d(data.train.asset, data.validation.asset)
        returns = data.daily.abnormal[teaching], data.daily.volatility[teaching], data.daily.market
        daily = [np.nan_to_num(each, nan=np.inf) for each in returns]
        return digest(fitted, daily, [column[rows] for column in (feature_matrix(data, "test")[1], *inputs(data.test))])

    own, other = _shared_rows(first, second, last)
    return view(first, own) == view(second, other)


def _learnable(data: FoldData) -> FoldData:
    """Return the fold with outcomes invented from the last event, the last macro event and the control's inputs.

    An arm that learns nothing would pass any probe. The daily returns keep their real part, so that a leak shows.
    """

    def taught(rows: Rows) -> Rows:
        last = event_numbers(data.starts[rows.asset], rows.own_seen)
        by_event, by_macro = np.append(0, data.events.code)[last], np.append(0, data.macro.code)[rows.macro_seen]
        by_past = 2 * (np.nan_to_num(rows.past[:, is_return]).sum(axis=1) > 0)
        source = rows.date.view(np.int64) % 4
        return replace(rows, target=(np.choose(source, [by_event, by_macro, by_event, by_past]) % 3).astype(np.int8))

    is_return = ["return" in name for name in INPUTS[: data.train.past.shape[1]]]
    daily, closes = data.daily, data.daily.closes[: data.daily.abnormal.shape[1]]
    drift = np.zeros(daily.abnormal.shape, np.float32)
    for asset, (start, stop) in enumerate(pairwise(data.starts)):
        own = data.events.take(slice(start, stop))
        drift[asset, 1:] = np.append(0, own.code)[seen(own.known_at, closes[:-1])] % 3 - 1
    daily = replace(daily, abnormal=daily.abnormal + drift)
    return replace(data, train=taught(data.train), validation=taught(data.validation), daily=daily)
