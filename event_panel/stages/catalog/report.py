"""Publishes the report beside its tables, and sees that MLflow has it and the fits."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from event_panel.governance.ledger import times_asked
from event_panel.governance.published import ResultSet
from event_panel.stages.catalog.risk_audit import audit
from event_panel.stages.stage import MlflowLink, Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def report(pipeline: "Pipeline", selection: Selection) -> Path:
    with pipeline.turn():
        pipeline.make("effects")
        published = pipeline.score()
        if published.report.manifest() is None:
            _publish(pipeline, published)
        pipeline.logbook.log_stored()
        _run_id(pipeline, published)
    return published.page


def _publish(pipeline: "Pipeline", published: ResultSet) -> None:
    from event_panel.report import Contents, write_report

    ledger, versions = pipeline.ledger(), (published.tables.manifest() or {})["versions"]
    effects = measured.effects if (measured := pipeline.published_effects) else None
    contents = Contents(
        pipeline.experiment, published, audit(pipeline), ledger, times_asked(ledger), published.lock, versions, effects
    )
    published.report.publish(lambda folder: write_report(contents, folder), {"lock": published.lock})


def _run_id(pipeline: "Pipeline", published: ResultSet) -> str:
    key, verdicts = (published.report.manifest() or {})["key"], published.table("verdicts").to_pylist()
    return pipeline.logbook.log_report(key, published.page, verdicts, published.lock)


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    return pipeline.published and (pipeline.published.report.manifest() or {}).get("key")


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    published = pipeline.score()
    page = pipeline.logbook.tracker.page(_run_id(pipeline, published))
    return {"path": published.page, "open": MlflowLink(f"{page}/artifacts")}


STAGE = Step(
    name="report",
    description="One HTML file, with its tables and figures beside it.",
    reads=("effects", "results", "risk_audit"),
    run=report,
    version=version,
    show=show,
)
