"""`python -m event_panel`."""

from event_panel.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
