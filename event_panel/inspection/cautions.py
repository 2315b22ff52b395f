"""Cautions: what a researcher should know before trusting or locking a study, although it is no fault."""

from collections.abc import Iterator

import numpy as np

from event_panel.arms.experiment import Experiment
from event_panel.arms.histories import MIN_ASSETS
from event_panel.audits.price_jumps import undeclared_jumps
from event_panel.audits.regimes import outrun
from event_panel.core.text import counted, first_few
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.applying import passing_rows
from event_panel.dataset.folds import nth_fold
from event_panel.inference.claims import study_claims
from event_panel.inference.mean_test import dates_needed
from event_panel.inference.placebos import placebos_needed
from event_panel.lock.ledger import explored_through
from event_panel.pipeline.runner import Runner
from event_panel.sources.bars import PAST_HOLIDAYS

SHOWN = 5
RELEASE_WAIT = np.timedelta64(7, "D")  # a stream whose rows come this far apart holds releases, and is no daily series


def doubtful_jumps(dataset: Dataset, before: str = "9999") -> list[str]:
    """A line for each of the first few jumps that may be errors in the prices, and the remedy. Empty if none is."""
    jumps = [
        f"{each.asset} on {each.date}: {each.detail}" for each in undeclared_jumps(dataset) if str(each.date) < before
    ]
    if not jumps:
        return []
    remedy = (
        f"The prices hold {counted(len(jumps), 'doubtful jump')}, used as given. `audit` lists all. Settle each in "
        "prices.jumps, as TICKER: {DAY: real}, or with a split's ratio or leave_out in the place of real."
    )
    return [*(f"jump      {each}" for each in first_few(jumps, SHOWN)), remedy]


def calendar_ends(dataset: Dataset) -> Iterator[str]:
    """Says so if the prices run past the macro calendar, the factors or the exchange's known holidays."""
    inputs = dataset.inputs
    if note := outrun(dataset):
        yield f"macro     {note}"
    if inputs.factors:
        days = dataset.calendar.date[
            (dataset.calendar.date >= inputs.first_day) & (dataset.calendar.date <= inputs.last_day)
        ]
        if len(lacking := np.setdiff1d(days, inputs.factors.date)):
            span = f"between {lacking[0]} and {lacking[-1]}"
            yield f"factors   They lack {counted(len(lacking), 'session')} of the prices, {span}."
    if past := [row["reason"] for row in inputs.panel.left_out if row["reason"].endswith(PAST_HOLIDAYS)]:
        yield f"calendar  The study stops on {inputs.last_day}, before the files do: {past[0]}."


def before_first_lock(runner: Runner) -> Iterator[str]:
    """Yield what can still be mended: claims without a verdict, recent data that no fold uses, and an explored test."""
    dataset, spec, horizon = runner.dataset, runner.recipe.folds, runner.recipe.label.horizon
    if spec and dataset.folds:
        for name, why in _claims_without_verdict(runner.experiment):
            yield f"claim     {name} cannot get a verdict: {why}"
        inputs, stop = dataset.inputs, dataset.folds[-1].test_stop
        unused = dataset.calendar.index(inputs.last_day) - horizon - dataset.calendar.index(stop) + 1
        if unused > 0 and spec.last == "whole":
            following = nth_fold(spec, len(dataset.folds), inputs.first_day)
            yield (
                f"unused    No fold samples the data from {stop} to {inputs.last_day}, in which "
                f"{counted(unused, 'trading day')} have labels. The next test window is scored once the prices run "
                f"{counted(horizon, 'trading day')} past {following.test_stop - 1}. To use them now, set folds.last: "
                "partial"
            )
    if runner.diff.has_explored_the_test:
        yield (
            f"explored  A validation-only run read returns through {explored_through(runner.diff.state.history)}, so"
            " the verdicts will be exploratory. For confirmatory ones, set folds.first_test after that day"
        )


def missed_releases(dataset: Dataset) -> Iterator[str]:
    """Each `when` rule on one stream's releases that fires for fewer rows than pass it."""
    inputs = dataset.inputs
    for rule in (*inputs.rules, *inputs.macro_rules):
        sources = {node.column[0] for root in rule.inputs for node in root.walk() if node.column}
        if rule.spec.kind != "when" or len(sources) != 1 or (name := sources.pop()) is None:
            continue
        if name not in inputs.streams or any(node.context for node in rule.nodes):
            continue
        stream = inputs.streams[name].take(inputs.streams[name].known_at <= inputs.last_known)
        waits = np.diff(stream.known_at)[stream.asset[1:] == stream.asset[:-1]]
        if not (waits := waits[waits > np.timedelta64(0)]).size or np.median(waits) < RELEASE_WAIT:
            continue
        owners = [None] if stream.market_wide else dataset.assets
        passes = [passing_rows(rule, name, stream.rows_for(asset)) for asset in owners]
        if missed := sum(int((own[1:] & own[:-1]).sum()) for own in passes):
            yield (
                f"rule      {rule.name} fires only as its condition turns true, so it misses {missed:,} of the "
                f"{sum(map(np.count_nonzero, passes)):,} rows of {name} that pass it: those after another that passed. "
                f'For an event at each, write {{release: {name}, when: "{rule.spec.when}"}}'
            )


def _claims_without_verdict(experiment: Experiment) -> Iterator[tuple[str, str]]:
    dataset, recipe = experiment.dataset, experiment.recipe
    days, needed = dataset.sample_days, dates_needed(dataset.label_span)
    has_placebos = recipe.inference.placebos >= placebos_needed(recipe.inference.alpha)
    through, covered = dataset.inputs.macro_through, dataset.covered_folds
    for claim in study_claims(recipe, experiment.arms):
        folds, windows = dataset.folds, "the test windows"
        if claim.uses_macro and len(covered) < len(folds):
            folds = [dataset.fold(name) for name in covered]
            windows = f"the test windows that the macro calendar covers (to {through})"
        dates = sum(int(((days >= fold.test_start) & (days < fold.test_stop)).sum()) for fold in folds)
        if not claim.is_asked:
            yield claim.name, f"the recipe lists no {claim.candidates[0]} arm"
        elif dates < needed:
            yield claim.name, f"{windows} hold {counted(dates, 'sampled date')}, and a test needs {needed}"
        elif len(dataset.assets) < MIN_ASSETS and not (recipe.samples.at or (claim.placebo_events and has_placebos)):
            yield claim.name, f"confirming a gain needs {MIN_ASSETS} assets, and the study has {len(dataset.assets)}"
