"""Every table of a study by name, and SQL over them."""

import re

import pyarrow as pa

from event_panel.audits import findings_table
from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.dataset.tables import DATASET_TABLES, dataset_table
from event_panel.inference.effects.tables import EFFECT_TABLES
from event_panel.stages.catalog.risk_audit import audit
from event_panel.stages.explored import read_explored
from event_panel.stages.pipeline import Pipeline

RESULT_TABLES = (
    "trials",
    "predictions",
    "scores",
    "verdicts",
    "gates",
    "fold_gains",
    "daily_gains",
    "confidence_set",
    "placebos",
)
TABLES = (*DATASET_TABLES, *RESULT_TABLES, *EFFECT_TABLES, "findings")


def table(pipeline: Pipeline, name: str) -> pa.Table:
    """The dataset is built as needed. Nothing is trained, and no result of other settings or data is given."""
    if name not in TABLES:
        raise Refusal(f"there is no table {name!r}. {suggest(name, TABLES)}")
    if name in DATASET_TABLES:
        return dataset_table(pipeline.dataset, name)
    if name == "findings":
        return findings_table(audit(pipeline))
    if (found := made_table(pipeline, name)) is None:
        command = "effects" if name in EFFECT_TABLES else "run"
        message = f"has no {name} for its present settings and data. Make them with `event-panel {command}`"
        raise Refusal(Fault(message, pipeline.recipe.path))
    return found


def made_table(pipeline: Pipeline, name: str) -> pa.Table | None:
    """A table of results or effects as it was published, or else as a validation-only run left it."""
    if name in EFFECT_TABLES:
        if published := pipeline.published_effects:
            return published.effects.table(name)
        return (read_explored(pipeline, "effects") or {}).get(name)
    if pipeline.published:
        return pipeline.published.table(name)
    return (read_explored(pipeline, "arms") or {}).get(name)


def _available(pipeline: Pipeline) -> list[str]:
    """The tables that can be given now. Where a plug-in is missing, those are the published ones."""
    made = [name for name in (*RESULT_TABLES, *EFFECT_TABLES) if _is_made(pipeline, name)]
    try:
        pipeline.dataset.build()
    except Refusal:
        if not made:
            raise
        return made
    return [*DATASET_TABLES, *made, "findings"]


def _is_made(pipeline: Pipeline, name: str) -> bool:
    try:
        return made_table(pipeline, name) is not None
    except Refusal:
        return False


def query(pipeline: Pipeline, sql: str) -> pa.Table:
    """A table is loaded when DuckDB asks for it, so a query costs only what it reads."""
    import duckdb

    settings = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    with duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        wanted = []
        if re.search(r"show\s+(all\s+)?tables|information_schema", sql, re.IGNORECASE):
            wanted = _available(pipeline)
        loaded: set[str] = set()
        try:
            result = pa.table({})
            for statement in connection.extract_statements(sql):
                while True:
                    for name in set(wanted) - loaded:
                        connection.register(name, table(pipeline, name))
                        loaded.add(name)
                    try:
                        relation = connection.sql(statement)
                        result = result if relation is None else relation.to_arrow_table()
                        break
                    except duckdb.CatalogException as error:
                        missing = re.search(r'Table with name "?(.+?)"? does not exist', str(error))
                        if not missing or (name := missing[1].lower()) in loaded:
                            raise
                        wanted.append(name)
        except duckdb.Error as error:
            raise Refusal(f"the query fails: {error}") from None
    if not result.num_columns:
        raise Refusal("the query is empty. Give SQL such as 'SELECT * FROM hashes'")
    return result
