"""Every table of a study by name, and SQL over them."""

import re

import pyarrow as pa

from event_panel.audits import Audit, findings_table
from event_panel.audits.risks import audit
from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.dataset.tables import DATASET_TABLES, dataset_table
from event_panel.inference.effects.tables import EFFECT_TABLES
from event_panel.pipeline.exploring import explored
from event_panel.pipeline.runner import Runner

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


def table(runner: Runner, name: str) -> pa.Table:
    """The dataset is built as needed. Nothing is trained, and no result of other settings or data is given."""
    if name not in TABLES:
        raise Refusal(f"there is no table {name!r}. {suggest(name, TABLES)}")
    if name in DATASET_TABLES:
        return dataset_table(runner.dataset, name)
    if name == "findings":
        return findings_table(audits(runner))
    if (found := made_table(runner, name)) is None:
        command = "effects" if name in EFFECT_TABLES else "run"
        message = f"has no {name} for its present settings and data. Make them with `event-panel {command}`"
        raise Refusal(Fault(message, runner.recipe.path))
    return found


def audits(runner: Runner, training: bool = False) -> dict[str, Audit]:
    """The risk audits, which need no results. `training` adds the leak probe that fits each arm."""
    results = runner.published("results")
    return audit(runner.dataset, results and results.table("daily_gains"), runner.recipe if training else None)


def made_table(runner: Runner, name: str) -> pa.Table | None:
    """A table of results or effects as it was published, or else as a validation-only run left it."""
    stage = "effects" if name in EFFECT_TABLES else "results"
    folder = runner.published(stage) or explored(runner, stage)
    return folder.table(name) if f"{name}.parquet" in folder.about.get("files", ()) and folder.is_whole() else None


def _available(runner: Runner) -> list[str]:
    """The tables that can be given now. Where a plug-in is missing, those are the published ones."""
    made = [name for name in (*RESULT_TABLES, *EFFECT_TABLES) if _is_made(runner, name)]
    try:
        runner.make("panel")
    except Refusal:
        if not made:
            raise
        return made
    return [*DATASET_TABLES, *made, "findings"]


def _is_made(runner: Runner, name: str) -> bool:
    try:
        return made_table(runner, name) is not None
    except Refusal:
        return False


def query(runner: Runner, sql: str) -> pa.Table:
    """A table is loaded when DuckDB asks for it, so a query costs only what it reads."""
    import duckdb

    settings = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    with duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        wanted = []
        if re.search(r"show\s+(all\s+)?tables|information_schema", sql, re.IGNORECASE):
            wanted = _available(runner)
        loaded: set[str] = set()
        try:
            result = pa.table({})
            for statement in connection.extract_statements(sql):
                while True:
                    for name in set(wanted) - loaded:
                        connection.register(name, table(runner, name))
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
