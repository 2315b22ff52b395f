"""A study's stages in order, under its lock. The command line, Python and Dagster all go through these."""

from event_panel.pipeline.pipeline import Pipeline

__all__ = ["Pipeline"]
