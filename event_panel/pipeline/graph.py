"""Every stage of a study, each after those that it reads."""

from functools import partial

from event_panel.arms.lineup import recipe_arms
from event_panel.audits.leaks import PROBES, invariant_faults, leak_faults
from event_panel.audits.risks import audit
from event_panel.dataset import building
from event_panel.dataset.cross_section import CrossSections, cross_sections
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.input_files import read_inputs
from event_panel.dataset.labels import Benchmark, Labels, make_benchmark, make_labels
from event_panel.dataset.sequences import INVARIANTS, Events, combine
from event_panel.lock.diff import LockDiff
from event_panel.lock.reconcile import reconcile
from event_panel.pipeline import evaluation
from event_panel.pipeline.stage import Check, Given, Member, Stage
from event_panel.recipe import Recipe

DATA = ("prices", "universe", "identifiers", "attributes", "factors", "streams", "macro", "events")


def _raw_streams(given: Given) -> object:
    files = read_inputs(given.recipe, given.store, given.workers)
    return reconcile(given.recipe, files, given.records, given.store)


def _panel(given: Given) -> Dataset:
    shared = given.recipe, given.raw_streams.inputs, given.macro_calendar, given.cross_sections
    by_ticker = given.asset_events, given.sequences, given.labels, given.summaries
    return Dataset(*shared, *by_ticker, given.store, given.workers, given.key)


_GRAPH = [
    Stage(
        name="raw_streams",
        description="The validated prices, universe, attributes and streams (6.1), reconciled with the last lock.",
        settings=(*DATA, "samples", "effects"),
        reads_records=True,
        compute=_raw_streams,
        part=lambda output, ticker: output.inputs.of_ticker(ticker),
        content=lambda output, ticker: output.inputs.content(ticker),
    ),
    Stage(
        name="macro_calendar",
        description="One row is a macro event that all tickers share (6.2.2).",
        reads=("raw_streams",),
        compute=lambda given: building.macro_calendar(given.raw_streams.inputs),
        cached=Events,
        content=lambda output, _: output,
    ),
    Stage(
        name="benchmark",
        description="One row is a session with the return that `label.relative_to` subtracts. Empty without that key.",
        reads=("raw_streams",),
        settings=("label",),
        compute=lambda given: make_benchmark(given.recipe.label, given.raw_streams.inputs),
        cached=Benchmark,
        content=lambda output, _: output,
    ),
    Stage(
        name="cross_sections",
        description="One row is a ticker's value of a `cs_rank`, a `cs_mean` or a quantile. Empty if no rule has one.",
        reads=("raw_streams",),
        compute=lambda given: cross_sections(given.raw_streams.inputs),
        cached=CrossSections,
        part=CrossSections.of,
        content=lambda output, ticker: output if ticker is None else output.of(ticker),
    ),
    Stage(
        name="asset_events",
        description="One row is an event that a rule found in a ticker's own data (6.2.1).",
        reads=("raw_streams", "cross_sections"),
        settings=("events",),
        by="ticker",
        compute=lambda given: building.asset_events(given.raw_streams, given.cross_sections),
        cached=Events,
        summary=building.events_summary,
    ),
    Stage(
        name="sequences",
        description="One row is an event in a ticker's history, merged with the macro calendar (6.2.3).",
        reads=("asset_events", "macro_calendar"),
        by="ticker",
        compute=lambda given: combine(given.asset_events, given.macro_calendar),
        cached=Events,
        summary=building.sequence_summary,
    ),
    Stage(
        name="labels",
        description="One row is a day's forward return and its class, or the reason it has none (6.3).",
        reads=("raw_streams", "benchmark"),
        settings=("label",),
        by="ticker",
        compute=lambda given: make_labels(given.recipe.label, given.raw_streams, given.benchmark),
        cached=Labels,
        summary=building.labels_summary,
    ),
    Stage(
        name="panel",
        description="One row is a ticker with the hash of its sequence (6.8).",
        reads=("raw_streams", "macro_calendar", "cross_sections", "asset_events", "sequences", "labels"),
        settings=(*DATA, "label", "samples", "folds", "control", "schedule"),
        compute=_panel,
        checks={name: Check(text, partial(invariant_faults, name)) for name, text in INVARIANTS.items()}
        | {name: Check(text, partial(leak_faults, name)) for name, text in PROBES.items()},
    ),
    Stage(
        name="lock",
        description="The frozen settings and hashes of the data (6.7). It fails when the study no longer matches them.",
        reads=("raw_streams", "panel"),
        settings=tuple(Recipe.model_fields),
        reads_records=True,
        compute=lambda given: LockDiff(given.recipe, given.panel, given.raw_streams, given.records),
        content=lambda output, _: output.in_force.digest,
    ),
    Stage(
        name="effects",
        description="One row is the mean abnormal return of a type of event, over one window or horizon, in one cut.",
        reads=("lock",),
        reads_records=True,
        is_wanted=lambda recipe: recipe.effects.in_run or not recipe.trains,
        look=evaluation.effects_look,
        compute=evaluation.measure_effects,
        published="effects",
    ),
    Stage(
        name="folds",
        description="One row is a sample in a window's train, validation or test part, purged at both borders (6.5).",
        reads=("lock",),
        by="window",
        compute=lambda given: {window: given.lock.dataset.fold_summary(window) for window in given.windows},
        content=lambda output, window: output[window],
    ),
    Stage(
        name="arms",
        description="One row is a fit: an arm with one point of its grid and one seed (6.6), and a run in MLflow.",
        reads=("lock", "folds"),
        by="window",
        members=lambda recipe: {
            name: Member(arm.description, arm.starts_from) for name, arm in recipe_arms(recipe).items()
        },
        look=evaluation.scoring_look,
        compute=evaluation.fit_arms,
        published_by="results",
    ),
    Stage(
        name="results",
        description="One row is a claim with its verdict (6.6), from all windows' scores and any placebo fits.",
        reads=("lock", "arms"),
        reads_records=True,
        is_wanted=lambda recipe: recipe.trains,
        compute=evaluation.give_verdicts,
        published="tables",
    ),
    Stage(
        name="risk_audit",
        description="One row is a finding of the risk appendix (6.9).",
        reads=("panel", "results"),
        compute=lambda given: audit(given.panel, given.results and given.results.table("daily_gains")),
    ),
    Stage(
        name="report",
        description="One HTML file, with its tables and figures beside it.",
        reads=("lock", "effects", "results", "risk_audit"),
        reads_records=True,
        compute=evaluation.write_report,
        published="report",
    ),
]
STAGES = {stage.name: stage for stage in _GRAPH}


def needs_lock(stage: Stage) -> bool:
    """Whether a stage is the lock or comes after it."""
    return stage.name == "lock" or any(needs_lock(STAGES[read]) for read in stage.reads)
