"""Gathers the tickers into one dataset, and checks it."""

from functools import partial
from typing import TYPE_CHECKING

from event_panel.audits import PROBES, leak_findings
from event_panel.audits.invariants import invariant_faults
from event_panel.dataset.sequences import INVARIANTS
from event_panel.stages.stage import Check, Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def _broken(invariant: str, pipeline: "Pipeline") -> list[str]:
    return invariant_faults(pipeline.dataset).get(invariant, [])


def _leaks(probe: str, pipeline: "Pipeline") -> list[str]:
    return [finding.detail for finding in leak_findings(pipeline.dataset, probe)]


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    return {"hash": pipeline.dataset.digest.removeprefix("panel/"), "rows": len(pipeline.dataset.assets)}


STAGE = Step(
    name="panel",
    description="One row is a ticker with the hash of its sequence (6.8).",
    reads=("raw_streams", "sequences", "labels"),
    settings=("samples", "folds", "control"),
    run=lambda pipeline, selection: pipeline.dataset.build(),
    view=lambda outputs, ticker: outputs.dataset,
    show=show,
    checks={name: Check(text, partial(_broken, name)) for name, text in INVARIANTS.items()}
    | {name: Check(text, partial(_leaks, name)) for name, text in PROBES.items()},
)
