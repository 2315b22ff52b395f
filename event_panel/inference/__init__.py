"""Scores of each arm, verdicts on the claims, and the event study. Nothing here starts a fit."""
