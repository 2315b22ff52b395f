"""Measures the abnormal returns after each type of event, and publishes the tables. It trains nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.provenance import versions
from event_panel.governance.published import ResultSet
from event_panel.governance.snapshot import past_digest
from event_panel.inference.effects import wording
from event_panel.inference.effects.occurrences import require_effect_settings
from event_panel.inference.effects.tables import effect_tables
from event_panel.stages.catalog import lock
from event_panel.stages.explored import Tables, keep_explored, read_explored
from event_panel.stages.stage import Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def measure(pipeline: "Pipeline") -> ResultSet:
    """The set that holds the effects over all years. The study is locked first, and the ledger records the look."""
    if found := pipeline.published_effects:  # which needs no plug-in
        return found
    with pipeline.turn():
        pipeline.lock()
        return pipeline.published_effects or _publish(pipeline)


def _publish(pipeline: "Pipeline") -> ResultSet:
    pipeline.commitment.require_agreement(to_go_on=True)
    dataset, held = pipeline.dataset, pipeline.record.read().lock
    assert held is not None
    require_effect_settings(dataset)
    # With a schedule more data will come, so the effects wait for it to settle, as the folds do.
    last_day = dataset.frozen if pipeline.recipe.schedule else dataset.inputs.last_day
    tables, frozen = effect_tables(dataset, last_day), str(dataset.frozen)
    seen = {"settings": digest(held.settings), "folds": list(pipeline.experiment.folds), "through": str(last_day)}
    # The ledger first, so that no effect can be read that it does not know of.
    pipeline.record.note("effects", [seen | {"frozen": frozen, "data": past_digest(dataset, frozen)}])
    found = ResultSet(pipeline.home, pipeline.recipe.name, held.digest)
    about = {"study": pipeline.recipe.name, "lock": held.digest, "through": str(last_day), "versions": versions()}
    found.effects.publish(lambda folder: _write(tables, folder), about | {"folds": pipeline.fold_digests()})
    return found


def _write(tables: Tables, folder: Path) -> None:
    import pyarrow.parquet as pq

    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")


def explore(pipeline: "Pipeline") -> Tables:
    """The tables on the returns that end before `first_test`. Nothing is locked, and the ledger is not told."""
    if (tables := read_explored(pipeline, "effects")) is None:
        last_day = _last_explored(pipeline)
        lock.require_checks(pipeline)
        tables = effect_tables(pipeline.dataset, last_day)
        keep_explored(pipeline, "effects", tables)
    return tables


def _last_explored(pipeline: "Pipeline") -> np.datetime64:
    folds, inputs = pipeline.recipe.folds, pipeline.dataset.inputs
    if folds is None or np.datetime64(folds.first_test) <= inputs.first_day:
        message = (
            "exploring needs a day from which the returns are held back. Give folds: {first_test: DATE}."
            f" The prices run from {inputs.first_day} to {inputs.last_day}"
        )
        raise Refusal(pipeline.recipe.locate(Fault(message, key=("folds",))))
    return min(inputs.calendar.date[inputs.calendar.index(folds.first_test) - 1], inputs.last_day)


def run(pipeline: "Pipeline", selection: Selection) -> None:
    if pipeline.recipe.effects.in_run:
        measure(pipeline)


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    return pipeline.recipe.effects.in_run, (published := pipeline.published_effects) and published.lock


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    if (published := pipeline.published_effects) is None:
        return {"note": "`effects.in_run` is false. `event-panel effects` measures them."}
    table: pa.Table = published.effects.table("effects")
    rows, alpha = table.to_pylist(), pipeline.recipe.inference.alpha
    return {
        "rows": len(rows),
        "summary": wording.summary(rows, alpha),
        "found": [{"finding": each} for each in wording.findings(rows, alpha)[:50]],
        "tables": published.effects.path,
    }


STAGE = Step(
    name="effects",
    description="One row is the mean abnormal return after a type of event, at one horizon and in one cut.",
    reads=("lock", "raw_streams", "asset_events", "macro_calendar"),
    settings=("effects",),
    run=run,
    version=version,
    show=show,
)
