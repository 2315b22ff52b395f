"""Every table of a study by name, SQL over them, and the table of an expression's values."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from event_panel.audits import Audit, findings_table
from event_panel.audits.risks import audit
from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.method import METHOD
from event_panel.dataset.cross_section import cross_sections
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events import compile_rules
from event_panel.dataset.input_files import column_faults
from event_panel.dataset.tables import DATASET_TABLES, dataset_table
from event_panel.inference.effects.tables import EFFECT_TABLES, event_returns_table
from event_panel.lock.published import Folder
from event_panel.pipeline.exploring import explored
from event_panel.pipeline.runner import Runner
from event_panel.recipe import Rule

RESULT_TABLES = (
    "trials",
    "predictions",
    "scores",
    "verdicts",
    "gates",
    "patterns",
    "importance",
    "fold_gains",
    "daily_gains",
    "confidence_set",
    "placebos",
)
TABLES = (*DATASET_TABLES, *RESULT_TABLES, *EFFECT_TABLES, "findings")
UNNAMED = ""  # the name of the rule that `evaluate` makes, which no rule of a recipe has


def table(runner: Runner, name: str) -> pa.Table:
    """The dataset is built as needed. Nothing is trained, and no result of other settings or data is given."""
    if name not in TABLES:
        raise Refusal(f"there is no table {name!r}. {suggest(name, TABLES)}")
    if name in DATASET_TABLES:
        return dataset_table(runner.dataset, name)
    if name == "findings":
        return findings_table(audits(runner))
    if (folder := _folder_with(runner, name)) is None:
        command = "effects" if name in EFFECT_TABLES else "run"
        message = f"has no {name} for its present settings and data. Make them with `event-panel {command}`"
        if name in EFFECT_TABLES and runner.published("effects"):
            message = f"has no {name}, as an earlier release measured its effects. Run `lock --amend`, then `effects`"
        raise Refusal(Fault(message, runner.recipe.path))
    if name == "event_returns":  # it is large, and so not stored
        return event_returns_table(runner.recipe, runner.dataset, np.datetime64(folder.about["through"]))
    return folder.table(name)


def audits(runner: Runner, training: bool = False) -> dict[str, Audit]:
    """The risk audits, which need no results. `training` adds the leak probe that fits each arm."""
    results = runner.published("results")
    return audit(runner.dataset, results and results.table("daily_gains"), runner.recipe if training else None)


def _folder_with(runner: Runner, name: str) -> Folder | None:
    """The published folder with a table of results or effects, or else the one that a validation-only run left."""
    stage = "effects" if name in EFFECT_TABLES else "results"
    folder = runner.published(stage) or explored(runner, stage)
    is_there = f"{name}.parquet" in folder.about.get("files", ())
    is_there |= name == "event_returns" and folder.about.get("method") == METHOD
    return folder if is_there and folder.is_whole() else None


def _available(runner: Runner) -> list[str]:
    """The tables that can be given now. Where a plug-in is missing, those are the published ones."""
    made = []
    for name in (*RESULT_TABLES, *EFFECT_TABLES):
        with suppress(Refusal):
            if _folder_with(runner, name):
                made.append(name)
    try:
        runner.make("panel")
    except Refusal:
        if not made:
            raise
        return [name for name in made if name != "event_returns"]
    return [*DATASET_TABLES, *made, "findings"]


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


def evaluate(dataset: Dataset, expression: str) -> pa.Table:
    """Return an expression's `value` by `asset` and `date`. A condition is 1 or 0, and what is unknown is null."""
    inputs = dataset.inputs
    try:
        rules = compile_rules(dataset.recipe.events | {UNNAMED: Rule(state=expression)}, inputs.vocabulary, ())
    except Refusal as refusal:
        raise Refusal(*(fault.message for fault in refusal.faults)) from None
    own = next(rule for rule in rules if rule.name == UNNAMED)
    if faults := list(column_faults([own], inputs.tables)):
        raise Refusal(*faults)
    inputs, node = replace(inputs, rules=rules if any(each.event for each in own.nodes) else (own,)), own.inputs[0]
    shared, kind, pieces = cross_sections(inputs), pa.string() if node.type == "text" else pa.float64(), []
    for bars in map(inputs.bars, dataset.assets):
        values = pa.array(inputs.rules_on(bars, shared.of(bars.asset)).at_closes(node), kind, from_pandas=True)
        pieces.append(pa.table({"asset": np.full(len(values), bars.asset), "date": bars.date, "value": values}))
    return pa.concat_tables(pieces)
