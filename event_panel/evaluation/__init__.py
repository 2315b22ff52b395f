"""Scores of each arm, and verdicts on the three claims."""

from event_panel.evaluation.claims import CLAIMS, Claim
from event_panel.evaluation.forecasts import Forecasts
from event_panel.evaluation.metrics import METRICS, scores
from event_panel.evaluation.verdicts import Evaluation, evaluate

__all__ = ["CLAIMS", "METRICS", "Claim", "Evaluation", "Forecasts", "evaluate", "scores"]
