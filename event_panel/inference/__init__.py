"""Scores of each arm, and verdicts on the three claims."""
