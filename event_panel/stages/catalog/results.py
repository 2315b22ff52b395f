"""Scores the fits, gives the verdicts, and publishes the tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from event_panel.arms.experiment import forecasts_digest
from event_panel.core.digest import digest
from event_panel.core.provenance import versions
from event_panel.governance.ledger import is_mark
from event_panel.governance.published import ResultSet
from event_panel.inference import wording
from event_panel.inference.looks import LookPlan
from event_panel.stages.stage import Selection, Shown, Step

if TYPE_CHECKING:
    import pandas as pd

    from event_panel.stages.pipeline import Pipeline


def score(pipeline: "Pipeline", selection: Selection) -> ResultSet:
    with pipeline.turn():
        pipeline.lock()
        return pipeline.published or _publish(pipeline)


def _publish(pipeline: "Pipeline") -> ResultSet:
    from event_panel.stages.scoring import result_tables

    outcomes, lock = pipeline.train(), pipeline.record.read().lock
    assert lock is not None
    plan, exploratory = LookPlan(**lock.looks), any(map(is_mark, pipeline.ledger()))
    tables = result_tables(pipeline.experiment, outcomes, pipeline.logbook.run_ids(outcomes), plan, exploratory)
    verdicts = dict(zip(tables["verdicts"]["claim"], tables["verdicts"]["verdict"], strict=True))
    asked = {"settings": digest(lock.settings), "folds": list(pipeline.experiment.folds), "exploratory": exploratory}
    # The ledger first, so that no verdict can be read that it does not know of.
    pipeline.record.note("verdicts", [asked | {"forecasts": forecasts_digest(outcomes), "verdicts": verdicts}])
    found = ResultSet(pipeline.home, pipeline.recipe.name, lock.digest)
    about = {
        "study": pipeline.recipe.name,
        "lock": lock.digest,
        "folds": pipeline.fold_digests(),
        "covered_folds": pipeline.dataset.covered_folds,
        "versions": versions(),
    }
    found.tables.publish(lambda folder: _write(tables, folder), about)
    pipeline.refer()
    return found


def _write(tables: "dict[str, pd.DataFrame]", folder: Path) -> None:
    import pyarrow.parquet as pq

    for name, frame in tables.items():
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        types = [each.with_type(pa.date32()) if each.name == "date" else each for each in table.schema]
        pq.write_table(table.cast(pa.schema(types)), folder / f"{name}.parquet")


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    return pipeline.published and pipeline.published.lock


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    published = pipeline.score()
    verdicts, scores = published.table("verdicts").to_pylist(), published.table("scores").to_pylist()
    return {
        **{row["claim"]: wording.verdict(row) for row in verdicts},
        "verdicts": [
            {
                "claim": row["claim"],
                "question": wording.question(row),
                "verdict": wording.verdict(row),
                "why": f"{wording.reason(row)} {wording.figures(row)}",
            }
            for row in verdicts
        ],
        "scores": [row for row in scores if (row["fold"], row["metric"]) == ("all", "log_loss")],
        "lock": published.lock,
        "tables": published.tables.path,
        "report": published.page,
    }


STAGE = Step(
    name="results",
    description="One row is a claim with its verdict (6.6), from all windows' scores.",
    reads=("arms",),
    settings=("claims", "inference"),
    run=score,
    version=version,
    show=show,
)
