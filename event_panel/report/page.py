"""Writes the report's folder: report.html, methods, tables/ and figures/."""

from itertools import chain
from pathlib import Path

from event_panel.audits.risks import RISKS
from event_panel.core.text import counted
from event_panel.inference import wording
from event_panel.lock.ledger import count_looks, makes_exploratory
from event_panel.report.contents import Contents
from event_panel.report.methods import methods

SHOWN_FINDINGS = 50


def write_report(contents: Contents, folder: Path) -> None:
    import jinja2

    from event_panel.report import latex
    from event_panel.report.effects import EffectsSection
    from event_panel.report.exports import export_figures, export_table
    from event_panel.report.figures import report_figures
    from event_panel.report.tables import report_tables

    experiment = contents.experiment
    effects = contents.effects and EffectsSection(contents.effects, experiment.recipe)
    frames = report_tables(contents) | (effects.tables() if effects else {})
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    tables = {name: export_table(name, frame, folder / "tables", contents.arms) for name, frame in frames.items()}
    drawn = chain(effects.figures() if effects else (), report_figures(contents, frames))
    figures = export_figures(drawn, folder / "figures")
    verdicts = sorted(contents.results.table("verdicts").to_pylist(), key=lambda row: not wording.is_primary(row))
    paragraph = methods(experiment, contents.results.about["lock"], with_effects=effects is not None)
    (folder / "methods.txt").write_text(paragraph + "\n", encoding="utf-8")
    (folder / "methods.tex").write_text(latex.escaped(paragraph) + "\n", encoding="utf-8")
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
