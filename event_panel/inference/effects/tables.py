"""The event study's tables, with their q-values and the mark `exploratory`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from event_panel.dataset.dataset import Dataset
from event_panel.dataset.tables import INSTANT
from event_panel.inference.effects.calendar_time import q_values
from event_panel.inference.effects.event_study import EventStudy
from event_panel.inference.effects.measuring import REASONS, Measured, Span
from event_panel.inference.effects.rows import BP, Row
from event_panel.inference.effects.wording import found_tests, is_confirmed
from event_panel.recipe import Effects, Recipe

_MEAN = "mean_bp low_bp high_bp"
_TESTS = f"cut level events {_MEAN} p_value q_value"
_DIFFERENCE = "difference_bp difference_low_bp difference_high_bp difference_p difference_q"
_BESIDE = (
    "raw_bp spells left_out scope reason through t_value car_bp bhar_bp median_bp raw_held_bp other_days_bp"
    " left_out_why decided_by decided_bp is_primary exploratory"
)
COLUMNS = {
    "effects": f"event horizon {_TESTS} {_DIFFERENCE} chosen_bp {_BESIDE}",
    "effect_paths": f"event session {_MEAN} events scope through",
    "window_effects": f"event day_from day_to kind against {_TESTS} {_DIFFERENCE} alpha_bp alpha_p {_BESIDE}",
    "cumulative_paths": f"event cut level day {_MEAN} events scope through",
    "effect_tests": "event day_from day_to test statistic p_value events scope through",
    "event_returns": "asset event known_at day_0 value horizon day_from day_to against car_bp bhar_bp reason",
}
_TYPES = {  # of the columns that are not floating-point numbers
    pa.string(): "asset event scope kind against cut level test reason left_out_why decided_by",
    pa.int64(): "horizon day_from day_to session day events left_out spells",
    pa.bool_(): "is_primary exploratory",
    pa.date32(): "through day_0",
    INSTANT: "known_at",
}
EFFECT_TABLES = tuple(COLUMNS)


@threadpool_limits.wrap(limits=1)  # the products are small, and more threads only wait for each other
def effect_tables(
    recipe: Recipe,
    dataset: Dataset,
    last_day: np.datetime64,
    exploratory: bool = False,
    found_before: Sequence[Row] | None = None,
) -> dict[str, pa.Table]:
    """Every table but `event_returns` by name, from the returns through `last_day`, which is a session.

    `found_before` has the rows of an earlier method, if one measured this study. Any other finding is exploratory.
    """
    study, spec, alpha = EventStudy(recipe, dataset, last_day), recipe.effects, recipe.inference.alpha
    rows, tests = study.effect_rows(spec.against[0])
    rows += study.pair_rows()
    _add_q_values(rows, spec)
    rows += [row for model in spec.against[1:] for row in study.effect_rows(model)[0]]
    known = {test for row in found_before or () for test in found_tests(row, alpha)}
    for row in rows:
        row.setdefault("is_primary", False)
        row["exploratory"] = exploratory or (found_before is not None and not found_tests(row, alpha) <= known)
    by_state = [row for row in rows if row["cut"] == "macro" and is_confirmed(row, alpha)]
    found = {
        "effects": [row for row in rows if "horizon" in row],
        "effect_paths": list(study.path_rows()),
        "window_effects": [row for row in rows if "horizon" not in row],
        "cumulative_paths": list(study.cumulative_rows([{"event": r["event"], "scope": r["scope"]} for r in by_state])),
        "effect_tests": tests,
    }
    return {name: _table(name, own, last_day) for name, own in found.items()}


def _add_q_values(rows: list[Row], spec: Effects) -> None:
    """Reactions, drifts and differences are a family each, and so is the primary effect alone."""
    if primary := spec.primary:
        span = Span(*primary.window) if primary.window else Span(1, primary.horizon or 0, is_horizon=True)
        for row in rows:
            row["is_primary"] = (span.columns | {"event": primary.event, "cut": "all"}).items() <= row.items()
    for kind in ("primary", "reaction", "drift"):
        family = [row for row in rows if ("primary" if row.get("is_primary") else row["kind"]) == kind]
        for row, q_value in zip(family, q_values(np.array([row["p_value"] for row in family])), strict=True):
            row["q_value"] = q_value
    compared, last = [row for row in rows if "difference_p" in row], math.nan
    # The two rows of a cut with two levels share one test.
    p_values = [math.nan if row.get("mirrors_last") else row["difference_p"] for row in compared]
    for row, q_value in zip(compared, q_values(np.array(p_values)), strict=True):
        row["difference_q"] = last = last if row.get("mirrors_last") else q_value


def _schema(table: str) -> pa.Schema:
    types = {column: kind for kind, columns in _TYPES.items() for column in columns.split()}
    return pa.schema({column: types.get(column, pa.float64()) for column in COLUMNS[table].split()})


def _table(name: str, rows: Sequence[Row], last_day: np.datetime64) -> pa.Table:
    """NaN, and what a row lacks, become null."""
    shared, schema = {"through": last_day.item()}, _schema(name)
    columns = ([row.get(field.name, shared.get(field.name)) for row in rows] for field in schema)
    return pa.table(
        [pa.array(*each, from_pandas=True) for each in zip(columns, schema.types, strict=True)], schema=schema
    )


def event_returns_table(recipe: Recipe, dataset: Dataset, last_day: np.datetime64) -> pa.Table:
    return pa.Table.from_batches(_event_returns(EventStudy(recipe, dataset, last_day)), _schema("event_returns"))


def _event_returns(study: EventStudy) -> Iterator[pa.RecordBatch]:
    assets, reasons = pa.array([*study.dataset.assets, None]), pa.array(REASONS)
    for sample in (each for model in study.spec.against for each in study.samples(model)):
        events = sample.events
        shared = {"asset": assets.take(events.series), "known_at": events.known_at, "value": events.value.astype(float)}
        shared["day_0"] = study.dataset.calendar.date[events.session_0]
        for span in (*study.windows, *study.horizons):
            found = Measured(sample, span)
            columns = shared | {
                "car_bp": BP * found.car,
                "bhar_bp": BP * found.bhar,
                "reason": reasons.take(found.reason),
            }
            same = span.columns | {"event": events.name, "against": sample.model.name}
            yield pa.record_batch(
                {
                    field.name: pa.array(columns[field.name], field.type, from_pandas=True)
                    if field.name in columns
                    else pa.repeat(pa.scalar(same.get(field.name), field.type), len(events.seen))
                    for field in _schema("event_returns")
                }
            )
