"""What followed each pattern that the patterns arm kept: the mean return less the panel's, over the label's horizon."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from event_panel.arms.experiment import Experiment
from event_panel.arms.patterns import Patterns
from event_panel.arms.trials import Outcomes
from event_panel.core.series import Array
from event_panel.dataset.returns import daily_returns
from event_panel.inference.effects.calendar_time import EventWindows, q_values, tested
from event_panel.inference.effects.measuring import Measured, Sample, Span
from event_panel.inference.effects.models import Model, against_market, fit_model
from event_panel.inference.effects.occurrences import Occurrences
from event_panel.inference.effects.rows import BP

_MEASURED = {"events": "int", **dict.fromkeys(["mean_bp", "low_bp", "high_bp", "q_value"], "float")}
_COLUMNS = {"fold": "str", "pattern": "str", "chosen_bp": "float", **_MEASURED}
_COLUMNS |= {f"pooled_{name}": kind for name, kind in _MEASURED.items()}


def pattern_effects(experiment: Experiment, outcomes: Outcomes) -> pd.DataFrame:
    """Return a row for each fold and pattern. The pooled columns join the test windows of all folds that chose it."""
    dataset, alpha, rows = experiment.dataset, experiment.recipe.inference.alpha, list[dict[str, Any]]()
    calendar, span = dataset.calendar, Span(1, experiment.recipe.label.horizon, is_horizon=True)
    if found := list(_occurrences(experiment, outcomes)):
        last = calendar.index(max(fold.test_stop for fold in experiment.folds.values())) - 1 + span.last
        panel, outside = map(dataset.inputs.bars, dataset.assets), filter(None, [experiment.recipe.label.benchmark])
        model = against_market("panel", daily_returns(panel, calendar, calendar.date[last], 2, span.last, [*outside]))
    in_test, pooled = list[EventWindows](), defaultdict(list)
    for name, pattern, series, session in found:
        fold = experiment.folds[name]
        train, validation, test, stop = calendar.index(
            [fold.train_start, fold.validation_start, fold.test_start, fold.test_stop]
        )
        chosen, later = (
            _windows(model, series[own], session[own], span)
            for own in ((session >= train) & (session + span.last < validation), (session >= test) & (session < stop))
        )
        rows.append({"fold": name, "pattern": pattern, "chosen_bp": BP * chosen.estimate().mean})
        in_test.append(later)
        pooled[pattern].append(later)
    totals = dict(zip(pooled, _tested([reduce(add, each) for each in pooled.values()], alpha), strict=True))
    for row, own in zip(rows, _tested(in_test, alpha), strict=True):
        row |= own | {f"pooled_{name}": each for name, each in totals[row["pattern"]].items()}
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _occurrences(experiment: Experiment, outcomes: Outcomes) -> Iterator[tuple[str, str, Array, Array]]:
    """Yield each fold's name and patterns, with their triggers' places among the assets and in the calendar."""
    dataset, arm = experiment.dataset, Patterns()
    first, place = (
        dataset.calendar.index(dataset.inputs.first_day),
        {name: at for at, name in enumerate(dataset.assets)},
    )
    for trial in sorted((each for each in outcomes if each.arm == "patterns"), key=lambda each: each.fold):
        if (model := arm.load(experiment.store.get_bytes(str(outcomes[trial].weights)) or b"")).kept:
            data = dataset.fold_data(experiment.folds[trial.fold])
            series = np.array([place[asset] for asset in data.assets])
            for words, at in arm.occurrences(model, data).items():
                yield trial.fold, words, series[at.asset], first + at.session


def _windows(model: Model, series: Array, session: Array, span: Span) -> EventWindows:
    order = np.argsort(session, kind="stable")
    series, session = series[order], session[order]
    rows = model.returns.rows(series, session)
    events = Occurrences("", False, False, (), series, session, session, session, session, rows, rows)
    return Measured(Sample(events, model, fit_model(model, rows, ()), span), span).windows()


def _tested(family: list[EventWindows], alpha: float) -> list[dict[str, Any]]:
    tests = [tested(each.estimate(), alpha) for each in family]
    corrected = q_values(np.array([each.p_value for each in tests]))
    return [
        dict(zip(_MEASURED, (windows.count, BP * test.mean, BP * test.low, BP * test.high, q_value), strict=True))
        for windows, test, q_value in zip(family, tests, corrected, strict=True)
    ]
