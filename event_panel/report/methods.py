"""A methods paragraph, from the recipe."""

from collections.abc import Iterable

from event_panel.arms.experiment import Experiment
from event_panel.arms.neural import NetworkArm
from event_panel.recipe import Label, Samples
from event_panel.recipe.schema import months


def methods(experiment: Experiment, lock: str) -> str:
    recipe, dataset = experiment.recipe, experiment.dataset
    inputs, folds, grid = dataset.inputs, recipe.folds, recipe.grid
    assert folds is not None
    prices = (
        "adjusted closes"
        if recipe.prices.adjusted
        else "raw closes, made into total returns with the recorded splits and dividends"
    )
    sentences = [
        (
            f"We study {len(dataset.assets):,} assets on the {inputs.calendar.exchange} calendar from"
            f" {inputs.first_day} to {inputs.last_day}, using {prices}."
        ),
        "An asset is sampled only while it is in the universe." * bool(recipe.universe),
        (
            f"Asset events come from {_count(len(recipe.events), 'rule')} ({_and(recipe.events) or 'none'}), each using"
            " only what was known at the time."
        ),
        f"They are merged with {len(dataset.macro):,} macro events, dated by when they became known."
        * bool(recipe.macro),
        f"A sample is taken at {_sampled(recipe.samples)}, and sees the events known strictly before it.",
        _label(recipe.label),
        (
            f"We evaluate forwards on {_count(len(experiment.folds), 'test window')} of {_span(folds.test)} from"
            f" {folds.first_test}. Each follows {_span(folds.validation)} of validation and"
            f" {'all earlier data' if folds.train == 'expanding' else _span(folds.train)} for training, and labels that"
            " would cross either border are removed."
        ),
        f"The arms are {_and(experiment.arms)}.",
        f"Each network was fitted at every combination of width {_and(grid.d)}, depth {_and(grid.layers)} and gate"
        f" penalty {_and(grid.lambda_g)}, with {_count(len(recipe.seeds), 'seed')} whose forecasts are averaged."
        * any(isinstance(arm, NetworkArm) for arm in experiment.arms.values()),
        "Settings were chosen in each fold by validation log loss alone.",
        (
            "Differences in log loss are averaged over assets by date, and their mean is tested one-sided at the"
            f" {100 * recipe.inference.alpha:g}% level with the equal-weighted cosine variance (Lazarus, Lewis, Stock"
            " and Watson, 2018)."
        ),
        (
            "A claim is supported only if the better arm also beats class frequencies and the gain is confirmed among"
            f" assets on the same date or, for macro context, against {recipe.inference.placebos} placebo calendars."
        ),
        f"The settings and hashes of the data are recorded in lock {lock[:16]}.",
    ]
    return " ".join(filter(None, sentences))


def _sampled(samples: Samples) -> str:
    if samples.at:
        return f"the first close that sees each event of {_and(samples.at)}"
    return f"the close every {_count(samples.every, 'trading day')}"


def _label(label: Label) -> str:
    against = {"none": "", "panel": ", less the mean of the panel,", "benchmark": f", less that of {label.benchmark},"}[
        label.relative_to
    ]
    up, down = f"{100 * label.up:+g}%", f"{100 * label.down:+g}%"
    unit = ""
    if label.scale == "volatility":
        up, down = f"{label.up:+g}", f"{label.down:+g}"
        unit = f", in units of its volatility as estimated from the last {label.volatility_window} days"
    return (
        f"Its label is up if the return over the next {_count(label.horizon, 'trading day')}{against} is {up} or more, "
        f"down if it is {down} or less, and otherwise flat{unit}."
    )


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def _span(span: str) -> str:
    return _count(months(span) // 12, "year") if span.endswith("y") else _count(months(span), "month")


def _and(things: Iterable[object]) -> str:
    names = list(map(str, things))
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
