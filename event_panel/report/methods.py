"""A methods paragraph, from the recipe."""

from collections.abc import Iterable, Iterator

from event_panel.arms.base import CONTROL
from event_panel.arms.experiment import Experiment
from event_panel.arms.impulse.screen import MOST_SOURCES
from event_panel.arms.neural import NetworkArm
from event_panel.arms.search import TOLERANCE
from event_panel.core.text import counted
from event_panel.inference.claims import study_claims
from event_panel.inference.effects.wording import Findings
from event_panel.recipe import Label, Recipe, Samples
from event_panel.recipe.schema import months


def methods(experiment: Experiment, lock: str, effects: Findings | None, with_arms: bool) -> str:
    recipe, dataset, inputs = experiment.recipe, experiment.dataset, experiment.dataset.inputs
    raw = "raw closes, made into total returns with the recorded splits and dividends"
    pieces = [
        f"We study {len(dataset.assets):,} assets on the {inputs.calendar.exchange} calendar from {inputs.first_day}",
        f"to {inputs.last_day}, using {'adjusted closes' if recipe.prices.adjusted else raw}.",
        "An asset is sampled only while it is in the universe." if recipe.universe and with_arms else "",
        f"Asset events come from {counted(len(recipe.events), 'rule')} ({_and(recipe.events) or 'none'}), each using",
        "only what was known at the time.",
        f"They are merged with {len(dataset.macro):,} macro events, dated by when they became known."
        * bool(recipe.macro),
        *(_training(experiment) if with_arms else ()),
        _effects(effects) if effects else "",
        f"The settings and hashes of the data are recorded in lock {lock[:16]}.",
    ]
    return " ".join(filter(None, pieces))


def _training(experiment: Experiment) -> list[str]:
    recipe, folds = experiment.recipe, experiment.recipe.folds
    assert folds is not None
    return [
        f"A sample is taken at {_sampled(recipe.samples)}, and sees the events known strictly before it.",
        _label(recipe.label),
        f"We evaluate forwards on {counted(len(experiment.folds), 'test window')} of {_span(folds.test)} from",
        f"{folds.first_test}. Each follows {_span(folds.validation)} of validation and",
        f"{'all earlier data' if folds.train == 'expanding' else _span(folds.train)} for training, and labels that",
        "would cross either border are removed.",
        f"The arms are {_and(experiment.arms)}.",
        _control(experiment),
        *_models(experiment),
        _search(recipe) if any(arm.searches_grid for arm in experiment.arms.values()) else "",
        "Settings were chosen in each fold by validation log loss alone.",
        "Differences in log loss are averaged over assets by date, and their mean is tested one-sided at the",
        f"{100 * recipe.inference.alpha:g}% level with the equal-weighted cosine variance (Lazarus, Lewis, Stock and",
        "Watson, 2018).",
        _rule(experiment),
    ]


def _control(experiment: Experiment) -> str:
    if CONTROL not in experiment.arms:
        return "No arm is given past volatility or returns, except through events."
    return (
        "The control is a logistic regression on the asset's and the market's past volatility and returns and the"
        " asset's past outcomes. The learned arms start from its forecast, and may add nothing to it."
    )


def _models(experiment: Experiment) -> Iterator[str]:
    arms = experiment.arms
    if networks := [
        name for name, arm in arms.items() if isinstance(arm, NetworkArm) and not arm.without + arm.delayed
    ]:
        yield (
            f"The networks ({_and(networks)}) are trained on daily returns less beta times the panel's, over lagged"
            " volatility, from before the validation years. A linear screen first selects the event types that trigger"
            f" an effect, up to {MOST_SOURCES} earlier types that decide each effect, and its response curve. For each"
            " trigger a network reads the last events of those types and predicts the size of the response. Open"
            " responses add up, and a slope fitted on validation turns their sum into a shift of the class"
            " probabilities. Where the screen finds nothing, no network is trained. A step function of the time since"
            " an event may also change the odds of a move."
        )
    if "counts" in arms:
        yield "The counts arm has the same screen and network, on counts and summed values over many windows."
    if "transformer_macro" in arms:
        yield "The macro arm adds the responses that a macro state multiplies, and any drift that it gives all assets."
    if "patterns" in arms:
        yield "The patterns arm takes the same targets, and greedily selects triggers with up to two stated conditions."


def _search(recipe: Recipe) -> str:
    grid, seeds = recipe.grid, f"{counted(len(recipe.seeds), 'seed')} whose forecasts are averaged"
    points = f"width {_and(grid.d)}, depth {_and(grid.layers)} and group penalty {_and(grid.lambda_g)}"
    if grid.search == "exhaustive":
        return f"Each network was fitted at every combination of {points}, with {seeds}."
    return (
        f"Each network's settings were searched in stages among the combinations of {points}. The smallest led at"
        " first. Each leader and the combinations that differ from it in one setting were fitted with one seed, and the"
        f" lead went to the smallest within {TOLERANCE} nats of the best validation loss so far. The last leader was"
        f" fitted with {seeds}."
    )


def _rule(experiment: Experiment) -> str:
    recipe = experiment.recipe
    claims = study_claims(recipe, experiment.arms)
    asked = [f"{each.name} ({each.challenger} against {_and(each.rivals)})" for each in claims if each.is_asked]
    primary = next(each.name for each in claims if each.is_primary)
    floor = "the control" if CONTROL in experiment.arms else "class frequencies"
    has_placebos = any(each.placebo_events for each in claims if each.is_asked)
    placebos = f" or, where macro events are what it adds, beats {recipe.inference.placebos} placebo calendars"
    return (
        f"The claims are {_and(asked) or 'none'}. The primary claim is {primary}, and the others share that level by"
        " Holm's rule. Over repeated looks, the level is spent as the square of the share of the planned test data. A"
        f" claim is supported only if the better arm also beats {floor} and the gain is confirmed among assets on the"
        f" same date{placebos if has_placebos else ''}."
    )


def _effects(effects: Findings) -> str:
    if effects.is_of_an_earlier_method:
        return effects.definition()
    recipe, spec = effects.recipe, effects.recipe.effects
    windows = f" and over the windows {_and(map(list, sorted(spec.windows)))}" if spec.windows else ""
    members = " An event counts only if its asset is in the universe at the time." * bool(
        recipe.universe and spec.members_only
    )
    primary = f" The primary effect, that of {spec.primary.event}, is tested alone." if spec.primary else ""
    return (
        f"{effects.definition()}{members} An asset whose prices end is held to its last price or its delisting"
        " return. Where an asset's returns show bid-ask bounce, each is weighted by the gross return before it."
        f" Effects at horizons of {_and(sorted(spec.horizons))} sessions{windows} are tested two-sided in calendar"
        " time, with a HAC standard error (equal-weighted cosine). The false-discovery rate of Benjamini and Hochberg"
        f" is controlled separately for reactions, for drifts and for differences.{primary}"
    )


def _sampled(samples: Samples) -> str:
    if samples.at:
        return f"the first close that sees each event of {_and(samples.at)}"
    return f"the close every {counted(samples.every, 'trading day')}"


def _label(label: Label) -> str:
    against = {"none": "", "panel": ", less the mean of the panel,", "benchmark": f", less that of {label.benchmark},"}
    up, down = f"{100 * label.up:+g}%", f"{100 * label.down:+g}%"
    unit = ""
    if label.scale == "volatility":
        up, down = f"{label.up:+g}", f"{label.down:+g}"
        unit = f", in units of its volatility as estimated from the last {label.volatility_window} days"
    return (
        f"Its label is up if the return over the next {counted(label.horizon, 'trading day')}"
        f"{against[label.relative_to]} is {up} or more, down if it is {down} or less, and otherwise flat{unit}."
    )


def _span(span: str) -> str:
    return counted(months(span) // 12, "year") if span.endswith("y") else counted(months(span), "month")


def _and(things: Iterable[object]) -> str:
    names = list(map(str, things))
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
