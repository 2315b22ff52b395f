"""Writes the report's folder: report.html, the methods, and each table and figure in a file of its own."""

import base64
import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from event_panel.audits.risks import RISKS
from event_panel.core.text import counted, csv_chunks
from event_panel.inference import wording
from event_panel.inference.claims import study_claims
from event_panel.inference.effects.wording import Findings
from event_panel.lock.ledger import count_looks, makes_exploratory
from event_panel.report.effect_figures import cumulative_paths, effects_figures
from event_panel.report.effects import effects_tables
from event_panel.report.figures import report_figures
from event_panel.report.learned import importance_figures, learned_sentences, learned_tables
from event_panel.report.methods import methods
from event_panel.report.style import NARROW, WIDTH, styled
from event_panel.report.tables import Contents, record_tables, report_tables

SHOWN_FINDINGS = 50
PAGE_WIDTH, WRAPPED_WIDTH = 118, 25  # characters: of a table across A4, and of a text that takes several lines
FIGURES = re.compile(r"([-+\d,.()* ]|to|no test|n/a|exploratory)*")  # a cell such as "+12 (3 to 21) *"
# MLflow shows the page in a frame in which a link to a section leads nowhere.
SCRIPT = (
    "if (top != self) for (const link of document.links) link.onclick = () =>"
    " (document.getElementById(link.getAttribute('href').slice(1)).scrollIntoView(), false)"
)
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

    @property
    def width(self) -> int:
        """In characters, with its padding."""
        longest = max(map(len, (*self.header.split(), *map(wording.cell, self.cells[:1000]))))
        return 2 + (longest if self.is_numeric else min(longest, WRAPPED_WIDTH))


def write_folder(contents: Contents, folder: Path) -> None:
    experiment, results = contents.experiment, contents.results
    about, stored = (
        next(filter(None, (results, contents.effects))).about,
        contents.effects.tables() if contents.effects else {},
    )
    effects = Findings(stored, experiment.recipe) if stored else None
    frames = record_tables(contents) | (report_tables(contents) if results else {}) | learned_tables(contents)
    if effects:
        frames |= effects_tables(effects, {name: table.to_pandas() for name, table in stored.items()})

    def drawn() -> Iterator[tuple[str, Figure]]:
        yield from effects_figures(effects, cumulative_paths(stored)) if effects else ()
        yield from report_figures(contents, frames) if results else ()
        yield from importance_figures(frames)

    for name in ("tables", "figures"):
        (folder / name).mkdir()
    tables = {name: _export_table(name, frame, folder / "tables", contents.arms) for name, frame in frames.items()}
    verdicts = (
        sorted(results.table("verdicts").to_pylist(), key=lambda row: not wording.is_primary(row)) if results else []
    )
    not_asked = [claim.name for claim in study_claims(experiment.recipe, experiment.arms) if not claim.is_asked]
    paragraph = methods(experiment, about["lock"], effects, with_arms=bool(results))
    (folder / "methods.txt").write_text(paragraph + "\n", encoding="utf-8")
    (folder / "methods.tex").write_text(latex_escaped(paragraph) + "\n", encoding="utf-8")
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = templates.get_template("report.html").render(
        recipe=experiment.recipe,
        dataset=experiment.dataset,
        contents=contents,
        verdicts=verdicts,
        asked=[row for row in verdicts if row["claim"] not in not_asked],
        effects=effects,
        learned=learned_sentences(contents),
        counted=counted,
        changes_after_a_look=[each["kind"] for each in contents.ledger if makes_exploratory(each)],
        looks=count_looks(contents.ledger),
        about=about,
        fits=int(frames["trials"]["validation_loss"].count()) if results else 0,
        tables=tables,
        figures=_export_figures(drawn, folder / "figures"),
        risks=RISKS,
        shown_findings=SHOWN_FINDINGS,
        methods=paragraph,
        wording=wording,
        script=SCRIPT,
        script_hash=base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode(),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _export_table(name: str, frame: pd.DataFrame, folder: Path, arms: Collection[str]) -> list[list[Column]]:
    """Write a table as CSV and LaTeX. Return its non-empty columns, in parts that fit a page."""
    table, columns = pa.Table.from_pandas(frame, preserve_index=False), list[Column]()
    for header, cells in table.to_pydict().items():
        if header not in arms and PROBABILITY.fullmatch(header):
            cells = ["< 0.0001" if wording.is_known(each) and each < 0.0001 else each for each in cells]
        is_figures = bool(columns) and all(FIGURES.fullmatch(str(each)) for each in cells)
        is_numeric = is_figures or pd.api.types.is_numeric_dtype(frame[header])
        columns.append(Column(header if header in arms else header.replace("_", " "), cells, is_numeric))
    (folder / f"{name}.csv").write_text("".join(csv_chunks(table)), encoding="utf-8")
    (folder / f"{name}.tex").write_text(_latex_table(columns), encoding="utf-8")
    return _parts([each for each in columns if any(cell is not None for cell in each.cells)])


def _parts(columns: list[Column]) -> list[list[Column]]:
    """Split a table that is too wide for A4. Each part repeats the leading columns of text, which name its rows."""
    leading = list(takewhile(lambda each: not each.is_numeric, columns[:3])) or columns[:1]
    parts = [leading] if columns else []
    for column in columns[len(leading) :]:
        if parts[-1] is not leading and sum(each.width for each in (*parts[-1], column)) > PAGE_WIDTH:
            parts.append(leading)
        parts[-1] = [*parts[-1], column]
    return parts


def _export_figures(drawn: Callable[[], Iterable[tuple[str, Figure]]], folder: Path) -> dict[str, list[str]]:
    """Write each figure as SVG and PDF. Return it as two data URLs: as a phone shows it, and as a page does."""
    addresses: dict[str, list[str]] = {}
    for width in (NARROW, WIDTH):
        with styled(width):
            for name, figure in drawn():
                figure.savefig(svg := folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
                addresses.setdefault(name, []).append(_data_url(svg.read_bytes()))
                if width == WIDTH:
                    figure.set_layout_engine("none")  # it is laid out already
                    figure.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
    return addresses


def _data_url(svg: bytes) -> str:
    """The coordinates of shapes are cut to two decimals, which makes the page much smaller."""
    svg = re.sub(rb"<(?:path|use) [^>]*", lambda shape: re.sub(rb"(\.\d\d)\d+", rb"\1", shape[0]), svg)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def latex_escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX_SPECIAL)).replace("--", "-{}-").replace("--", "-{}-")


def _latex_table(columns: list[Column]) -> str:
    """Return a `tabular`, which needs the booktabs package."""

    def cell(value: object, is_numeric: bool) -> str:
        text = wording.cell(value)
        if isinstance(value, float) and text != "n/a":
            return f"${text}$"
        return latex_escaped(text).replace("-", "$-$") if is_numeric else latex_escaped(text)

    texts = ([latex_escaped(each.header), *(cell(value, each.is_numeric) for value in each.cells)] for each in columns)
    head, *body = [" & ".join(row) + r" \\" for row in zip(*texts, strict=True)] or [""]
    alignment = "".join("r" if each.is_numeric else "l" for each in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
