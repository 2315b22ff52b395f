"""Writes the report's tables and figures as files, and gives them in the form that its page shows."""

import base64
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from event_panel.core.text import csv_chunks
from event_panel.inference import wording
from event_panel.report import latex
from event_panel.report.style import styled

MOST_COLUMNS = 10  # that fit across A4
PROBABILITY = re.compile(r"[pq]_value|p_to_date|alpha|.*_[pq]")  # the names of columns


class Column(NamedTuple):
    header: str
    cells: list[Any]
    is_numeric: bool


def export_table(name: str, frame: pd.DataFrame, folder: Path, arms: Collection[str]) -> list[list[Column]]:
    """Returns the columns that hold anything, in parts that fit a page. Each part starts with the first column."""
    table, columns = pa.Table.from_pandas(frame, preserve_index=False), []
    for header, cells in table.to_pydict().items():
        if header not in arms and PROBABILITY.fullmatch(header):
            cells = ["< 0.0001" if wording.is_known(each) and each < 0.0001 else each for each in cells]
        is_numeric = pd.api.types.is_numeric_dtype(frame[header])
        columns.append(Column(header if header in arms else header.replace("_", " "), cells, is_numeric))
    rows = list(map(list, zip(*(each.cells for each in columns), strict=True)))
    (folder / f"{name}.csv").write_text("".join(csv_chunks(table)), encoding="utf-8")
    (folder / f"{name}.tex").write_text(latex.tabular([each.header for each in columns], rows, frame), encoding="utf-8")
    shown = [each for each in columns if any(cell is not None for cell in each.cells)]
    return [[shown[0], *shown[at : at + MOST_COLUMNS - 1]] for at in range(1, len(shown), MOST_COLUMNS - 1)]


def export_figures(figures: Iterable[tuple[str, Figure]], folder: Path) -> dict[str, str]:
    """Returns each figure as a data address."""
    addresses = {}
    with styled():
        for name, figure in figures:
            svg = folder / f"{name}.svg"
            figure.savefig(svg, metadata={"Date": None, "Creator": None})
            addresses[name] = f"data:image/svg+xml;base64,{base64.b64encode(svg.read_bytes()).decode()}"
            if name.endswith("_narrow"):
                svg.unlink()
                continue
            figure.set_layout_engine("none")  # it is laid out already
            figure.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
    return addresses
