"""Every pre-registered trial of a study (6.6, 6.7): fitted, kept, selected on validation and logged."""

from event_panel.experiment.experiment import (
    Experiment,
    Outcomes,
    forecasts_digest,
    recipe_arms,
    selected,
    selected_test,
)
from event_panel.experiment.logbook import Logbook
from event_panel.experiment.trials import Outcome, Trial

__all__ = [
    "Experiment",
    "Logbook",
    "Outcome",
    "Outcomes",
    "Trial",
    "forecasts_digest",
    "recipe_arms",
    "selected",
    "selected_test",
]
