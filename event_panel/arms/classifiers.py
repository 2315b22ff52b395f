"""Any scikit-learn classifier as an arm, on aggregated event features."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from event_panel.arms.base import CONTROL, Arm, Fit, Params
from event_panel.arms.baselines import shares
from event_panel.arms.control import ControlModel
from event_panel.arms.features import standardised_features
from event_panel.arms.log_odds import to_probabilities
from event_panel.arms.trees import Trees
from event_panel.core.errors import Refusal, suggest
from event_panel.core.fingerprint import Fingerprint
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training


class Classifier(Arm):
    """A researcher's scikit-learn classifier, with a grid over its own parameters."""

    description = "A registered classifier on aggregated event features."
    starts_from = CONTROL
    seconds_per_cell = Trees.seconds_per_cell
    bytes_per_cell = Trees.bytes_per_cell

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
        self._fingerprint = Fingerprint(self.template, self.grid, uses_macro, sample=partial(_try_fit, self.template))

    @property
    def identity(self) -> str:
        return str(self._fingerprint)

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        return [dict(zip(self.grid, point, strict=True)) for point in product(*self.grid.values())]

    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        """A classifier cannot start from a forecast, so the control's two log-odds are its last two features."""
        from sklearn.base import clone

        log_odds = ControlModel.of(start, data).log_odds(data)
        features = standardised_features(data)[1]
        if start:
            features = {part: np.hstack([each, log_odds[part]], dtype=np.float32) for part, each in features.items()}
        if not features["train"].shape[1] or len(np.unique(data.train.target)) < 2:
            return Fit(to_probabilities(log_odds["validation"]), to_probabilities(log_odds["test"]))
        one_job = {key: 1 for key, jobs in self.template.get_params().items() if key.endswith("n_jobs") and jobs}
        estimator = clone(self.template).set_params(**dict.fromkeys(self.unset_seeds, seed) | one_job | params)
        with threadpool_limits(1):
            estimator.fit(np.ascontiguousarray(features["train"]), data.train.target)
            validation, test = (_predict(estimator, features[part], len(data.train)) for part in ("validation", "test"))
        return Fit(validation, test)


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
