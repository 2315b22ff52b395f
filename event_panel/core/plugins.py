"""Modules that register a researcher's own arms and event functions when they are imported."""

import os
from functools import cache
from importlib import import_module

from event_panel.core.errors import Refusal


@cache
def plugin_modules() -> list[str]:
    """The `event_panel.plugins` entry points, and the modules listed in EVENT_PANEL_PLUGINS."""
    from importlib.metadata import entry_points

    listed = os.environ.get("EVENT_PANEL_PLUGINS", "").replace(",", " ").split()
    return [entry.module for entry in entry_points(group="event_panel.plugins")] + listed


def load_plugins() -> None:
    for module in plugin_modules():
        try:
            import_module(module)
        except ImportError as error:
            raise Refusal(
                f"the plug-in {module!r} cannot be imported: {error}. Install it, or put its folder on PYTHONPATH"
            ) from None
