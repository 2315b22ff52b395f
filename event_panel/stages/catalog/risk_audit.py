"""Runs the risk audits."""

from typing import TYPE_CHECKING, Any

from event_panel import audits
from event_panel.stages.stage import Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def audit(pipeline: "Pipeline", training_probe: bool = False) -> dict[str, audits.Audit]:
    published = pipeline.published
    gains = published.table("daily_gains").to_pandas(date_as_object=False) if published else None
    return audits.audit(pipeline.dataset, gains, training_probe)


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    return pipeline.dataset.digest, pipeline.published and pipeline.published.lock


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    found = audit(pipeline)
    return {name: len(each.rows) for name, each in found.items()} | {
        "appendix": [{"audit": name, "summary": each.summary} for name, each in found.items()],
        "findings": [{"audit": name, **row._asdict()} for name, each in found.items() for row in each.findings[:20]],
    }


STAGE = Step(
    name="risk_audit",
    description="One row is a finding of the risk appendix (6.9).",
    reads=("panel", "results"),
    run=lambda pipeline, selection: audit(pipeline),
    version=version,
    show=show,
)
