"""Dagster's daemon, looking at backfills every 2 seconds.

"Materialize all" is a backfill of five rounds. At the fixed 30 seconds a round it would mostly be waiting.
"""

from dagster._daemon import controller
from dagster._daemon.cli import main

if __name__ == "__main__":
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 2
    main()
