"""The `event-panel` command."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence

from event_panel.cli.arguments import parser
from event_panel.core.errors import Refusal


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    gc.set_threshold(100_000)  # importing the libraries makes many objects and no garbage
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    notes = logging.getLogger("event_panel")
    notes.handlers, notes.propagate = [logging.StreamHandler()], False
    notes.setLevel(logging.INFO)
    try:
        from event_panel.cli import commands

        getattr(commands, options.command)(options)
        sys.stdout.flush()
    except Refusal as refusal:
        print(str(refusal).replace(f"{os.getcwd()}{os.sep}", "") if len(os.getcwd()) > 1 else refusal, file=sys.stderr)  # noqa: PTH109
        return 1
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept, and the next run goes on from it.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
