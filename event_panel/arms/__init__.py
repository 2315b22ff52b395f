"""The model arms (6.6). Importing this package loads neither torch nor scikit-learn."""

from event_panel.arms.base import Arm, Fit, Params
from event_panel.arms.features import feature_matrix, token_windows
from event_panel.arms.registry import arm_names, get_arm, register_classifier, register_encoder

__all__ = [
    "Arm",
    "Fit",
    "Params",
    "arm_names",
    "feature_matrix",
    "get_arm",
    "register_classifier",
    "register_encoder",
    "token_windows",
]
