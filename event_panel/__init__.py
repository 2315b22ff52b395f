"""Do event sequences and macro context carry information about later returns?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from event_panel.arms.registry import register_classifier as register_classifier
    from event_panel.arms.registry import register_encoder as register_encoder
    from event_panel.core.errors import Refusal as Refusal
    from event_panel.dataset.events import register_function as register_function
    from event_panel.orchestration.location import StudyComponent as StudyComponent
    from event_panel.simulation.files import simulate as simulate
    from event_panel.study import Study as Study

# Loaded on first use, so that `event-panel --help` imports nothing heavy.
_HOMES = {
    "Refusal": "core.errors",
    "Study": "study",
    "StudyComponent": "orchestration.location",
    "register_classifier": "arms.registry",
    "register_encoder": "arms.registry",
    "register_function": "dataset.events",
    "simulate": "simulation.files",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'event_panel' has no attribute {name!r}")
    return getattr(import_module(f"event_panel.{_HOMES[name]}"), name)
