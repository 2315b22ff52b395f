"""The arms that a recipe can name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from event_panel.arms.base import Arm
from event_panel.arms.baselines import Control, Majority, Random, Trailing
from event_panel.arms.neural import CountsArm, EncoderArm, EncoderFactory, MacroTransformer, NetworkArm
from event_panel.arms.patterns import Patterns
from event_panel.arms.tabular import Classifier, Logistic, Trees
from event_panel.core.errors import Refusal, suggest

_BUILT_IN: dict[str, Arm] = {
    "majority": Majority(),
    "random": Random(),
    "trailing": Trailing(),
    "control": Control(),
    "logistic": Logistic(),
    "trees": Trees(),
    "patterns": Patterns(),
    "counts": CountsArm(),
    "gru": NetworkArm("gru", "A GRU over the asset's events."),
    "lstm": NetworkArm("lstm", "An LSTM over the asset's events."),
    "transformer": NetworkArm("transformer", "A Transformer over the asset's events."),
    "transformer_macro": MacroTransformer(),
}
_arms = dict(_BUILT_IN)


def arm_names() -> list[str]:
    return list(_arms)


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def get_arm(name: str) -> Arm:
    if name not in _arms:
        raise Refusal(f"{name!r} is neither a built-in arm nor a registered one. {suggest(name, _arms)}")
    return _arms[name]


def register_classifier(
    name: str, sklearn_estimator: Any, grid: Mapping[str, Sequence[Any]] | None = None, uses_macro: bool = False
) -> None:
    """Add an arm that fits a scikit-learn classifier to the logistic arm's features.

    `grid` lists values for the classifier's own parameters, among which validation chooses.
    """
    _register(name, Classifier(sklearn_estimator, grid or {}, uses_macro))


def register_encoder(name: str, factory: EncoderFactory, uses_macro: bool = False) -> None:
    """Add an arm that trains `factory(d, layers)`, a torch module, in the loop of the built-in networks.

    The module gets windows of embedded events, (windows, context, d) with the latest event last, and
    returns (windows, d), or (windows, context, d) of which the last step is read. It need not be causal.
    """
    _register(name, EncoderArm(factory, uses_macro))


def _register(name: str, arm: Arm) -> None:
    if name in _BUILT_IN:
        raise Refusal(f"{name!r} is a built-in arm. Choose another name")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise Refusal(f"{name!r} cannot name an arm. Use up to 64 small letters, digits and _, a letter first")
    _arms[name] = arm
