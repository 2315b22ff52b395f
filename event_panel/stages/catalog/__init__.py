"""The list of stages, each after those that it reads. To add one, write its file here and name it below."""

from importlib import import_module

from event_panel.stages.stage import Stage

NAMES = [
    "raw_streams",
    "macro_calendar",
    "benchmark",
    "asset_events",
    "sequences",
    "labels",
    "panel",
    "lock",
    "folds",
    "arms",
    "results",
    "risk_audit",
    "report",
]
STAGES: dict[str, Stage] = {name: import_module(f"{__name__}.{name}").STAGE for name in NAMES}
