"""Arms on aggregated event features: logistic regression, and any scikit-learn classifier."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from event_panel.arms.base import Arm, Fit, Params
from event_panel.arms.baselines import Majority, shares
from event_panel.arms.features import feature_matrix
from event_panel.arms.histories import ValueScale
from event_panel.core.errors import Refusal, suggest
from event_panel.core.fingerprint import fingerprint
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training


class FeatureArm(Arm):
    """Fits an estimator to features standardised on the training rows."""

    def estimator(self, params: Params, seed: int, rows: int) -> Any:
        raise NotImplementedError

    def learned(self, estimator: Any) -> dict[str, Any]:
        """What the fitted estimator learned, as plain data, where that is possible."""
        return {}

    def fit(self, data: FoldData, params: Params, seed: int, training: Training) -> Fit:
        names, features = feature_matrix(data, "train")
        if not names or len(np.unique(data.train.target)) < 2:
            return Majority().fit(data, params, seed, training)
        centre = features.mean(axis=0, dtype=float).astype(np.float32)
        # The floor keeps a feature that hardly moved in training from exploding when it moves later.
        spread = np.array([max(column.std(dtype=float), 0.05) for column in features.T], np.float32)
        features -= centre
        features /= spread
        features = np.ascontiguousarray(features)
        estimator = self.estimator(params, seed, len(features))
        with threadpool_limits(1):
            estimator.fit(features, data.train.target)
            validation, test = (
                _predict(estimator, (feature_matrix(data, part)[1] - centre) / spread, len(features))
                for part in ("validation", "test")
            )
        if not (learned := self.learned(estimator)):
            return Fit(validation, test)
        scalers = {"centre": centre.tolist(), "spread": spread.tolist(), "values": asdict(ValueScale.fit(data.events))}
        content = {"version": 1, "features": names, "rows": len(features), **scalers, **learned}
        return Fit(validation, test, weights=json.dumps(content).encode())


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


class Logistic(FeatureArm):
    description = "Logistic regression on each event type's counts, recency and last value."
    weights_file = "coefficients.json"

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [{"penalty": penalty} for penalty in training.penalties]

    def estimator(self, params: Params, seed: int, rows: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        # The penalty stands beside the mean loss, so it means the same for a panel of any size.
        return LogisticRegression(C=1 / (params["penalty"] * rows), max_iter=1000)

    def learned(self, estimator: Any) -> dict[str, Any]:
        return {
            "classes": estimator.classes_.tolist(),
            "coefficients": estimator.coef_.tolist(),
            "intercepts": estimator.intercept_.tolist(),
        }


class Classifier(FeatureArm):
    """A researcher's scikit-learn classifier, with a grid over its own parameters."""

    description = "A registered classifier on aggregated event features."

    def __init__(self, estimator: Any, grid: Mapping[str, Sequence[Any]], uses_macro: bool) -> None:
        from sklearn.base import clone

        if isinstance(estimator, type) or not all(
            hasattr(estimator, method) for method in ("get_params", "fit", "predict_proba")
        ):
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
        self._identity = fingerprint(self.template, self.grid, uses_macro)

    @property
    def identity(self) -> str:
        return self._identity

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [dict(zip(self.grid, point, strict=True)) for point in product(*self.grid.values())]

    def estimator(self, params: Params, seed: int, rows: int) -> Any:
        from sklearn.base import clone

        one_job = {key: 1 for key, jobs in self.template.get_params().items() if key.endswith("n_jobs") and jobs}
        return clone(self.template).set_params(**dict.fromkeys(self.unset_seeds, seed) | one_job | params)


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
