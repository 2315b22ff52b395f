"""The only code that imports Dagster. Here an "asset" is Dagster's, and one of the panel's is a "ticker"."""

from event_panel.orchestration.execution import execute

__all__ = ["execute"]
