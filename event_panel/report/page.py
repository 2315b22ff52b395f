"""Writes the report's folder: report.html, the methods, and each table and figure in a file of its own."""

import base64
import re
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from event_panel.audits.risks import RISKS
from event_panel.core.text import counted, csv_chunks
from event_panel.inference import wording
from event_panel.lock.ledger import count_looks, makes_exploratory
from event_panel.report.effects import EffectsSection
from event_panel.report.figures import report_figures
from event_panel.report.methods import methods
from event_panel.report.style import styled
from event_panel.report.tables import Contents, report_tables

SHOWN_FINDINGS = 50
MOST_COLUMNS = 10  # that fit across A4
PROBABILITY = re.compile(r"[pq]_value|p_to_date|alpha|.*_[pq]")  # the names of columns
_LATEX_SPECIAL = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ these would be read as its arguments
    "*": "{*}",
}


class Column(NamedTuple):
    header: str
    cells: list[Any]
    is_numeric: bool


def write_folder(contents: Contents, folder: Path) -> None:
    experiment = contents.experiment
    effects = contents.effects and EffectsSection(contents.effects, experiment.recipe)
    frames = report_tables(contents) | (effects.tables() if effects else {})
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    tables = {name: _export_table(name, frame, folder / "tables", contents.arms) for name, frame in frames.items()}
    drawn = chain(effects.figures() if effects else (), report_figures(contents, frames))
    figures = _export_figures(drawn, folder / "figures")
    verdicts = sorted(contents.results.table("verdicts").to_pylist(), key=lambda row: not wording.is_primary(row))
    paragraph = methods(experiment, contents.results.about["lock"], with_effects=effects is not None)
    (folder / "methods.txt").write_text(paragraph + "\n", encoding="utf-8")
    (folder / "methods.tex").write_text(latex_escaped(paragraph) + "\n", encoding="utf-8")
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = templates.get_template("report.html").render(
        recipe=experiment.recipe,
        dataset=experiment.dataset,
        contents=contents,
        verdicts=verdicts,
        effects=effects,
        counted=counted,
        changes_after_a_look=[each["kind"] for each in contents.ledger if makes_exploratory(each)],
        looks=count_looks(contents.ledger),
        about=contents.results.about,
        fits=int(frames["trials"]["validation_loss"].count()),
        tables=tables,
        figures=figures,
        risks=RISKS,
        shown_findings=SHOWN_FINDINGS,
        methods=paragraph,
        wording=wording,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _export_table(name: str, frame: pd.DataFrame, folder: Path, arms: Collection[str]) -> list[list[Column]]:
    """Write a table as CSV and LaTeX. Return its non-empty columns in parts that fit a page, each led by the first."""
    table, columns = pa.Table.from_pandas(frame, preserve_index=False), []
    for header, cells in table.to_pydict().items():
        if header not in arms and PROBABILITY.fullmatch(header):
            cells = ["< 0.0001" if wording.is_known(each) and each < 0.0001 else each for each in cells]
        is_numeric = pd.api.types.is_numeric_dtype(frame[header])
        columns.append(Column(header if header in arms else header.replace("_", " "), cells, is_numeric))
    (folder / f"{name}.csv").write_text("".join(csv_chunks(table)), encoding="utf-8")
    (folder / f"{name}.tex").write_text(_latex_table(columns), encoding="utf-8")
    shown = [each for each in columns if any(cell is not None for cell in each.cells)]
    return [[shown[0], *shown[at : at + MOST_COLUMNS - 1]] for at in range(1, len(shown), MOST_COLUMNS - 1)]


def _export_figures(figures: Iterable[tuple[str, Figure]], folder: Path) -> dict[str, str]:
    """Write each figure as SVG and PDF, and return it as a data URL."""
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


def latex_escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX_SPECIAL)).replace("--", "-{}-").replace("--", "-{}-")


def _latex_table(columns: list[Column]) -> str:
    """Return a `tabular`, which needs the booktabs package."""

    def cell(value: object) -> str:
        text = wording.cell(value)
        return f"${text}$" if isinstance(value, float) and text != "n/a" else latex_escaped(text)

    rows = [[each.header for each in columns], *zip(*(each.cells for each in columns), strict=True)]
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in rows)
    alignment = "".join("r" if each.is_numeric else "l" for each in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
