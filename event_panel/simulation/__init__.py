"""Invented studies whose answer is known."""

from event_panel.simulation.files import simulate
from event_panel.simulation.worlds import WORLDS, Design

__all__ = ["WORLDS", "Design", "simulate"]
