"""The arms that learn from aggregated event features: logistic regression, trees and registered classifiers."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from event_panel.arms.base import CONTROL, Arm, Fit, Params
from event_panel.arms.baselines import ControlModel, shares
from event_panel.arms.features import hide_each, ranked_features, standardised_features
from event_panel.arms.histories import ValueScale, rows_by_asset, within_date
from event_panel.arms.log_odds import Question, ridge, to_log_odds
from event_panel.core.errors import Refusal, suggest
from event_panel.core.fingerprint import Fingerprint
from event_panel.core.series import Array
from event_panel.dataset.folds import Part
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training

HELD_OUT: tuple[Part, ...] = ("validation", "test")
FEWEST_ROWS = 10  # an asset's mean counts for half with this many training rows
LEVELS = 32  # of a feature, for the trees. So few leave scikit-learn nothing to bin
MOST_TREES, PATIENCE, LEAVES, LEARNING_RATE = 200, 12, 8, 0.15
SMALLEST_LEAF = 0.01  # of the rows


class Logistic(Arm):
    description = "Logistic regression on each event type's counts, recency and last value."
    weights_file = "coefficients.json"
    starts_from = CONTROL
    shares_work = True
    seconds_per_cell = 2e-7
    bytes_per_cell = 100

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [{"penalty": penalty} for penalty in sorted(training.penalties)]

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        return next(self.fit_each(data, [(params, seed)], training, start))

    def fit_each(
        self, data: FoldData, trials: Sequence[tuple[Params, int]], training: Training, start: bytes = b""
    ) -> Iterator[Fit]:
        """The features take longer than a regression on them, and are made once."""
        control = ControlModel.of(start, data)
        log_odds = control.log_odds(data)
        scalers, features = standardised_features(data)
        taught_by, judged_by = features["train"], [features["validation"]]
        if start:
            scalers |= _hold_fixed(features, data, control)
            # What all assets share on a date has few independent outcomes, and would fill the fit with their noise.
            taught_by = within_date(features["train"], data.train)
            judged_by.append(within_date(features["validation"], data.validation))
        shared = {"version": 2, "control": asdict(control), "values": asdict(ValueScale.fit(data.events))}
        questions = [Question.both(data, log_odds, part) for part in ("train", "validation")]
        for params, _ in trials:
            coefficients = []
            for taught, judge in zip(*questions, strict=True):
                found = ridge(taught_by, taught, params["penalty"])
                coefficients.append(found * min(judge.best_step(each @ found) for each in judged_by))
            forecast = {part: log_odds[part] + _linear(coefficients, features[part]) for part in HELD_OUT}
            content = {**shared, "coefficients": [each.tolist() for each in coefficients], **scalers}
            hider = partial(hide_each, scalers["features"], features, partial(_linear, coefficients))
            yield Fit.from_log_odds(forecast, weights=json.dumps(content).encode(), hide_each=hider)


def _linear(coefficients: list[Array], features: Array) -> Array:
    return features @ np.transpose(coefficients).astype(np.float32)


def _hold_fixed(features: dict[Part, Array], data: FoldData, control: ControlModel) -> dict[str, object]:
    """Subtract from each feature, in place, its regression on the control's inputs and its asset's mean in training.

    Otherwise events would be credited for standing in for either. Returns what was taken out.
    """
    inputs = {part: control.features(data.part(part)).astype(np.float32) for part in features}
    train = inputs["train"].astype(float)
    slopes = np.linalg.solve(train.T @ train + np.eye(train.shape[1]), inputs["train"].T @ features["train"])
    for part, matrix in features.items():
        matrix -= inputs[part] @ slopes.astype(np.float32)
    means = {
        asset: features["train"][own].sum(axis=0) / (own.stop - own.start + FEWEST_ROWS)
        for asset, own in rows_by_asset(data.train)
    }
    for part, matrix in features.items():
        for asset, own in rows_by_asset(data.part(part)):
            matrix[own] -= means.get(asset, 0)
    return {
        "slopes_on_control": slopes.tolist(),
        "asset_means": {data.assets[asset]: mean.tolist() for asset, mean in means.items()},
    }


class Trees(Arm):
    description = "Gradient-boosted trees on the logistic arm's features."
    starts_from = CONTROL
    seconds_per_cell = 2.5e-6
    bytes_per_cell = 120

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        log_odds = ControlModel.of(start, data).log_odds(data)
        names, features = ranked_features(data, LEVELS)
        questions = (Question.both(data, log_odds, part) for part in ("train", "validation"))
        with threadpool_limits(1):
            models = [_boost(features, taught, judge) for taught, judge in zip(*questions, strict=True)]

        def added(rows: Array) -> Array:
            with threadpool_limits(1):
                return np.column_stack([each(rows) if each and len(rows) else np.zeros(len(rows)) for each in models])

        forecast = {part: log_odds[part] + added(features[part]) for part in HELD_OUT}
        return Fit.from_log_odds(forecast, hide_each=partial(hide_each, names, features, added))


def _boost(features: dict[Part, Array], taught: Question, judge: Question) -> Callable[[Array], Array] | None:
    """Return what gives the trees' addition to one question's log-odds, unless validation likes no tree at all.

    scikit-learn's classifier cannot start from a forecast. Its regressor can, by fitting the weighted residuals,
    whose squared error is the log loss to second order.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    if not (features["train"].shape[1] and taught.asked.any() and judge.asked.any()):
        return None
    model = HistGradientBoostingRegressor(
        learning_rate=LEARNING_RATE,
        max_iter=MOST_TREES,
        max_leaf_nodes=LEAVES,
        min_samples_leaf=max(20, round(SMALLEST_LEAF * len(features["train"]))),
        early_stopping=True,
        n_iter_no_change=PATIENCE,
        random_state=0,
    )
    held_out = dict(zip(("X_val", "y_val", "sample_weight_val"), _problem(features["validation"], judge), strict=True))
    model.fit(*_problem(features["train"], taught), **held_out)
    best = judge.best([0.0, *model.staged_predict(features["validation"])])
    return (lambda rows: next(islice(model.staged_predict(rows), best - 1, None))) if best else None


def _problem(features: Array, question: Question) -> tuple[Array, Array, Array]:
    """The features, targets and weights of the rows that are asked."""
    residual, weight = (each[question.asked] for each in question.slopes())
    return features[question.asked], residual / weight, weight


class Classifier(Arm):
    """A researcher's scikit-learn classifier, with a grid over its own parameters."""

    description = "A registered classifier on aggregated event features."
    starts_from = CONTROL
    seconds_per_cell = Trees.seconds_per_cell
    bytes_per_cell = Trees.bytes_per_cell

    def __init__(self, estimator: Any, grid: Mapping[str, Sequence[Any]], uses_macro: bool) -> None:
        from sklearn.base import clone

        has_methods = all(hasattr(estimator, method) for method in ("get_params", "fit", "predict_proba"))
        if isinstance(estimator, type) or not has_methods:
            raise Refusal(
                f"{estimator!r} is not a classifier with get_params, fit and predict_proba. "
                "Pass an instance, such as RandomForestClassifier()"
            )
        self.template = clone(estimator)
        settings = self.template.get_params()
        self.grid = {key: _grid_values(key, values, settings) for key, values in sorted(grid.items())}
        self.uses_macro = uses_macro
        self.unset_seeds = [key for key, value in settings.items() if key.endswith("random_state") and value is None]
        self.seeded = bool(self.unset_seeds)
        self.fingerprint = Fingerprint(self.template, self.grid, uses_macro, sample=partial(_try_fit, self.template))

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [dict(zip(self.grid, point, strict=True)) for point in product(*self.grid.values())]

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        """A classifier cannot start from a forecast, so the control's two log-odds are its last two features."""
        from sklearn.base import clone

        log_odds = ControlModel.of(start, data).log_odds(data)
        scalers, features = standardised_features(data)
        if start:
            features = {part: np.hstack([each, log_odds[part]], dtype=np.float32) for part, each in features.items()}
        if not features["train"].shape[1] or len(np.unique(data.train.target)) < 2:
            return Fit.from_log_odds(log_odds)
        one_job = {key: 1 for key, jobs in self.template.get_params().items() if key.endswith("n_jobs") and jobs}
        estimator = clone(self.template).set_params(**dict.fromkeys(self.unset_seeds, seed) | one_job | params)
        with threadpool_limits(1):
            estimator.fit(np.ascontiguousarray(features["train"]), data.train.target)
            validation, test = (_predict(estimator, features[part], len(data.train)) for part in HELD_OUT)

        def forecast(rows: Array) -> Array:
            with threadpool_limits(1):
                return to_log_odds(_predict(estimator, rows, len(data.train)))

        return Fit(validation, test, hide_each=partial(hide_each, scalers["features"], features, forecast))


def _try_fit(estimator: Any) -> None:
    from sklearn.base import clone

    features = np.random.default_rng(0).normal(size=(60, 4))
    clone(estimator).fit(features, np.arange(60) % 3).predict_proba(features)


def _predict(estimator: Any, features: Array, training_rows: int) -> Array:
    """Three columns, none of them 0, even where training lacked a class or the estimator is certain."""
    probabilities = np.zeros((len(features), 3))
    if len(features):
        features = features.astype(float)
        together = estimator.predict_proba(features)
        if not np.isfinite(together).all():
            raise Refusal(f"{estimator!r} gave probabilities that are not numbers. Change its settings")
        if not np.allclose(estimator.predict_proba(features[:16]), together[:16], atol=1e-5):
            raise Refusal(
                f"the prediction of {estimator!r} for a row depends on the other rows, which lets later "
                "days leak into earlier ones. Learn every statistic in fit, and none in predict_proba"
            )
        probabilities[:, estimator.classes_] = together
    return shares(probabilities * training_rows)


def _grid_values(key: str, values: Sequence[Any], settings: Mapping[str, Any]) -> list[Any]:
    if key not in settings:
        raise Refusal(f"the classifier has no parameter {key!r}. {suggest(key, settings)}")
    if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
        raise Refusal(f"the grid gives {values!r} for {key!r}. Give a list of at least one value")
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    try:
        return list({json.dumps(value): value for value in plain}.values())
    except TypeError:
        raise Refusal(
            f"the grid for {key!r} holds objects, which the lock cannot record: {values!r}. "
            "Use numbers, text or lists of them, or register one classifier for each object"
        ) from None
