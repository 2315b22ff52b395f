"""Writes the report's folder: report.html, methods, tables/ and figures/."""

import base64
from pathlib import Path
from typing import Any

from event_panel.audits import RISKS
from event_panel.core.spreadsheets import csv_chunks
from event_panel.governance.ledger import is_mark
from event_panel.inference import wording
from event_panel.report.contents import Contents
from event_panel.report.methods import methods

SHOWN_FINDINGS = 50


def write_report(contents: Contents, folder: Path) -> None:
    import jinja2

    from event_panel.report import latex

    experiment = contents.experiment
    tables, figures = _export(contents, folder)
    paragraph = methods(experiment, contents.lock)
    (folder / "methods.txt").write_text(paragraph + "\n", encoding="utf-8")
    (folder / "methods.tex").write_text(latex.escaped(paragraph) + "\n", encoding="utf-8")
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = templates.get_template("report.html").render(
        recipe=experiment.recipe,
        dataset=experiment.dataset,
        contents=contents,
        verdicts=contents.results.table("verdicts").to_pylist(),
        late_amendments=sum(map(is_mark, contents.ledger)),
        tables=tables,
        figures=figures,
        risks=RISKS,
        shown_findings=SHOWN_FINDINGS,
        methods=paragraph,
        wording=wording,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _export(contents: Contents, folder: Path) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Returns each table's cells, and each figure as a data address."""
    import pandas as pd
    import pyarrow as pa

    from event_panel.report import latex
    from event_panel.report.figures import report_figures
    from event_panel.report.style import styled
    from event_panel.report.tables import report_tables

    frames, tables, figures = report_tables(contents), {}, {}
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    for name, frame in frames.items():
        table = pa.Table.from_pandas(frame, preserve_index=False)
        header = [
            each.replace("_", " ") if each not in contents.experiment.arms else each for each in table.column_names
        ]
        rows = [list(row.values()) for row in table.to_pylist()]
        (folder / "tables" / f"{name}.csv").write_text("".join(csv_chunks(table)), encoding="utf-8")
        (folder / "tables" / f"{name}.tex").write_text(latex.tabular(header, rows, frame), encoding="utf-8")
        tables[name] = {
            "header": header,
            "rows": rows,
            "numeric": list(map(pd.api.types.is_numeric_dtype, frame.dtypes)),
        }
    with styled():
        for name, figure in report_figures(contents, frames):
            svg = folder / "figures" / f"{name}.svg"
            figure.savefig(svg, metadata={"Date": None, "Creator": None})
            figure.set_layout_engine("none")  # it is laid out already
            figure.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
            figures[name] = f"data:image/svg+xml;base64,{base64.b64encode(svg.read_bytes()).decode()}"
    return tables, figures
