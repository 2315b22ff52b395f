"""What a stage shows, as Dagster's metadata."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from event_panel.core.tracking import ui_url
from event_panel.inference import wording
from event_panel.stages.stage import MlflowLink, Shown


def as_metadata(shown: Shown) -> dict[str, Any]:
    return {("dagster/row_count" if name == "rows" else name): _value(each) for name, each in shown.items()}


def _value(value: Any) -> Any:
    if isinstance(value, MlflowLink):
        return dg.MetadataValue.url(ui_url() + value.path)
    if isinstance(value, Path):
        return dg.MetadataValue.path(value)
    if isinstance(value, list) and all(isinstance(row, Mapping) for row in value):
        return dg.MetadataValue.md(_table(value))
    return value


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Markdown in which users' text stays text."""

    def line(cells: Any) -> str:
        escaped = (re.sub(r"([\\`*_\[\]<>|~&!:@])", r"\\\1", " ".join(wording.cell(each).split())) for each in cells)
        return f"| {' | '.join(escaped)} |"

    if not rows:
        return "None."
    return "\n".join([line(rows[0]), "|" + " --- |" * len(rows[0]), *(line(row.values()) for row in rows)])


def as_code(text: str) -> dg.MetadataValue:
    """Markdown that shows the text as it is."""
    return dg.MetadataValue.md("\n".join(f"    {line}" for line in text.splitlines()))
