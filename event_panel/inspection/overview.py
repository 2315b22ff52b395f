"""What a dataset holds and what was left out of it, for `build` and `check`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from event_panel.arms.lineup import recipe_arms
from event_panel.core.errors import Fault, Refusal
from event_panel.core.text import counted, duration, first_few
from event_panel.core.workers import Workers
from event_panel.dataset import unmatched
from event_panel.dataset.labels import CLASSES
from event_panel.inspection import cautions
from event_panel.pipeline.runner import Runner
from event_panel.recipe import Recipe, salvage_recipe


@dataclass(frozen=True, repr=False)
class Overview:
    assets: int
    days: int
    events: dict[str, int]
    macro_events: int
    labels: dict[str, int]
    lines: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(self.lines)


def overview(runner: Runner, *more: str) -> Overview:
    """Return the counts of a dataset and of what was left out of it, with any more lines after them."""
    dataset, inputs = runner.dataset, runner.dataset.inputs
    totals = {kind: Counter[str]() for kind in ("events", "labels", "unlabelled")}
    for built in dataset.summaries.values():
        for kind, counts in totals.items():
            counts.update(built[kind])
    events, labels, unlabelled = totals.values()
    days, folds = sum(each.days for each in inputs.histories.values()), dataset.folds
    span = f"{inputs.first_day} to {inputs.last_day}"
    labelled = (
        f"labels    {labels.total():,}{_listed({name: labels[name] for name in CLASSES.values()})}",
        f"no label  {unlabelled.total():,}{_listed(unlabelled)}",
    )
    lines = (
        f"{runner.recipe.name}: {len(dataset.assets):,} assets on {inputs.calendar.exchange}, {span}",
        f"prices    {days:,}",
        f"events    {events.total():,} of {len(events)} types, and {len(dataset.macro):,} macro events",
        *(labelled if runner.recipe.label.is_given else ()),
        f"folds     {len(folds)}{': ' * bool(folds)}{', '.join(fold.name for fold in folds)}",
        *_left_out(runner),
        *more,
    )
    return Overview(len(dataset.assets), days, dict(sorted(events.items())), len(dataset.macro), dict(labels), lines)


def check(path: Path, home: Path, workers: Workers, more_faults: Callable[[Recipe], list[Fault]]) -> Overview:
    """Refuse with the faults of the recipe and its data together. `more_faults` finds those that need Dagster."""
    recipe, faults = salvage_recipe(path)
    is_whole = not faults
    if recipe is not None:
        runner = Runner(recipe, home, workers)
        faults += more_faults(recipe)
        with faults.gather():
            recipe_arms(recipe)
        with faults.gather():
            runner.make("panel")
            with faults.gather():
                runner.require_checks()
            if is_whole and recipe.trains:
                runner.experiment.require_samples()
    faults.refuse()
    return overview(runner, *_plans(runner))


def _plans(runner: Runner) -> Iterator[str]:
    yield from _training(runner)
    yield from cautions.calendar_ends(runner.dataset)
    yield from cautions.missed_releases(runner.dataset)
    if not _is_locked(runner):
        yield from cautions.before_first_lock(runner)
        yield "lock      none yet: the first run writes it"
    else:
        try:
            runner.require_agreement()
            yield "lock      holds"
        except Refusal as refusal:
            yield f"lock      broken, so `run` would refuse:\n{refusal}"
    has_losses = any(unmatched.large_losses(runner.recipe.prices, runner.dataset.inputs))
    unless = ", unless the identifiers without prices are other names of the assets" * has_losses
    yield from cautions.doubtful_jumps(runner.dataset) or [f"No faults in the recipe or the data{unless}."]


def _training(runner: Runner) -> Iterator[str]:
    experiment, workers = runner.experiment, runner.workers.count
    fits = Counter(trial.arm for trial in experiment.all_trials())
    yield f"fits      {fits.total():,}{_listed(fits)}" if fits else "fits      0: training needs a label and folds"
    is_staged = any(map(experiment.is_staged, fits))
    if is_staged:
        yield "search    staged, so only some of the networks' fits are made. `grid.search: exhaustive` makes all"
    if left := (schedule := experiment.fit_queue()).left:
        line = (
            f"time      about {duration(schedule.seconds(workers))} on {counted(workers, 'core')}, for the"
            f" {counted(len(left), 'fit')} that the store lacks"
        )
        yield f"{line}. More follow wherever a larger network takes the lead" if is_staged else line
    try:
        schedule.require_memory(runner.workers)
    except Refusal as refusal:
        yield f"memory    too little, so `run` would refuse:\n{refusal}"


def before_run(runner: Runner, held_back: str = "9999") -> list[str]:
    """The cautions that `run` and `effects` give first, with no return from `held_back` on. Faults are left to them."""
    lines: list[str] = []
    with suppress(Refusal):
        lines += cautions.calendar_ends(runner.dataset)
        lines += cautions.missed_releases(runner.dataset)
        if not _is_locked(runner):
            lines += cautions.before_first_lock(runner)
        lines += cautions.doubtful_jumps(runner.dataset, held_back)
    return lines


def _is_locked(runner: Runner) -> bool:
    return bool(runner.ledger()) or runner.records.lock_file.exists()


def _left_out(runner: Runner) -> Iterator[str]:
    inputs = runner.dataset.inputs
    by_reason: dict[str, Counter[str]] = {}
    for row in inputs.panel.left_out:
        by_reason.setdefault(row["reason"], Counter())[row["asset"]] = row["count"]
    for reason, counts in by_reason.items():
        assets = ", ".join(list(counts)[:8]) + f" and {len(counts) - 8} more" * (len(counts) > 8)
        yield f"left out  {counts.total():,} from the prices: {reason} ({assets})"
    if members := Counter(spell["asset"] for spell in inputs.panel.spells if not spell["has_prices"]):
        yield f"no prices for these members of the universe: {unmatched.listed(members, inputs)}"
    for name, stream in inputs.streams.items():
        scope = "for every asset" if stream.market_wide else "by asset"
        yield f"stream    {name}: {len(stream.known_at):,} rows, {scope}"
        if stream.simultaneous:
            yield f"stream    {name}: {counted(stream.simultaneous, 'row')} with the asset and instant of another"
        yield from (f"left out  {count:,} from {name}: {reason}" for reason, count in stream.left_out.items())
        if stream.unmatched:
            yield f"no prices for these identifiers of {name}: {unmatched.listed(stream.unmatched, inputs)}"
    if factors := inputs.factors:
        yield f"factors   {', '.join(factors.names)}, from {factors.date[0]} to {factors.date[-1]}"
    if table := inputs.attributes:
        yield from (f"left out  {count:,} from the attributes: {reason}" for reason, count in table.left_out.items())
        if table.unmatched:
            yield f"no prices for these identifiers of the attributes: {unmatched.listed(table.unmatched, inputs)}"
        if lacking := sorted(inputs.histories.keys() - set(table.asset)):
            yield f"unknown   the attributes of {', '.join(first_few(lacking, 8))}"
    if inputs.announced and inputs.announced.repeats:
        yield f"left out  {inputs.announced.repeats:,} from the macro calendar: an exact repeat of another row"
    if inputs.announced and inputs.announced.replaced:
        yield f"left out  {inputs.announced.replaced:,} from the bundled calendar: macro.path lists those months itself"


def _listed(counts: dict[str, int]) -> str:
    listed = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count)
    return f" ({listed})" if listed else ""
