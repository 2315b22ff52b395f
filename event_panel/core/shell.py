"""Commands for the messages that name a remedy."""

import os
import shlex
from pathlib import Path

from event_panel.core.files import default_home


def command(home: Path, *arguments: object) -> str:
    """An `event-panel` command that can be pasted into a shell."""
    line = shlex.join(["event-panel", *map(str, arguments)])
    if "EVENT_PANEL_HOME" in os.environ or home != default_home():
        return f"EVENT_PANEL_HOME={shlex.quote(str(home))} {line}"
    return line
