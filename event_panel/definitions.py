"""Dagster's entry point."""

from event_panel.orchestration.location import definitions

defs = definitions()
