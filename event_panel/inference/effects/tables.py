"""The event study's tables, with their q-values and the mark `exploratory`."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from event_panel.dataset.dataset import Dataset
from event_panel.dataset.tables import INSTANT
from event_panel.inference.effects.calendar_time import q_values
from event_panel.inference.effects.event_study import EventStudy
from event_panel.inference.effects.measuring import REASONS, Measured
from event_panel.inference.effects.rows import BP, Row
from event_panel.inference.effects.wording import found_tests, is_confirmed
from event_panel.recipe import Effects, Recipe

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_MEAN = dict.fromkeys(["mean_bp", "low_bp", "high_bp"], _NUMBER)
_WINDOW = {"event": _TEXT, "day_from": _COUNT, "day_to": _COUNT}
_TESTS = {
    **dict.fromkeys(["cut", "level"], _TEXT),
    "events": _COUNT,
    **_MEAN,
    **dict.fromkeys(["p_value", "q_value", "difference_bp", "difference_low_bp", "difference_high_bp"], _NUMBER),
    **dict.fromkeys(["difference_p", "difference_q"], _NUMBER),
}
_ABOUT = {"raw_bp": _NUMBER, "spells": _COUNT, "left_out": _COUNT, "scope": _TEXT, "reason": _TEXT}
_BESIDE = {
    **dict.fromkeys(["t_value", "car_bp", "bhar_bp", "median_bp", "raw_held_bp", "other_days_bp"], _NUMBER),
    **{"left_out_why": _TEXT, "decided_by": _TEXT, "decided_bp": _NUMBER, "is_primary": _FLAG, "exploratory": _FLAG},
}
_THROUGH = {"through": pa.date32()}
COLUMNS = {
    "effects": {"event": _TEXT, "horizon": _COUNT, **_TESTS, "chosen_bp": _NUMBER, **_ABOUT, **_THROUGH, **_BESIDE},
    "effect_paths": {"event": _TEXT, "session": _COUNT, **_MEAN, "events": _COUNT, "scope": _TEXT, **_THROUGH},
    "window_effects": {
        **{**_WINDOW, "kind": _TEXT, "against": _TEXT, **_TESTS, "alpha_bp": _NUMBER, "alpha_p": _NUMBER},
        **{**_ABOUT, **_THROUGH, **_BESIDE},
    },
    "cumulative_paths": {
        **{"event": _TEXT, "cut": _TEXT, "level": _TEXT, "day": _COUNT},
        **{**_MEAN, "events": _COUNT, "scope": _TEXT, **_THROUGH},
    },
    "effect_tests": {
        **{**_WINDOW, "test": _TEXT, "statistic": _NUMBER, "p_value": _NUMBER},
        **{"events": _COUNT, "scope": _TEXT, **_THROUGH},
    },
}
EVENT_RETURNS = {
    **{"asset": _TEXT, "event": _TEXT, "known_at": INSTANT, "day_0": pa.date32(), "value": pa.float32()},
    **{"horizon": _COUNT, "day_from": _COUNT, "day_to": _COUNT, "against": _TEXT},
    **{"car_bp": _NUMBER, "bhar_bp": _NUMBER, "reason": _TEXT},
}
EFFECT_TABLES = (*COLUMNS, "event_returns")


def effect_tables(
    recipe: Recipe,
    dataset: Dataset,
    last_day: np.datetime64,
    exploratory: bool = False,
    found_before: Sequence[Row] | None = None,
) -> dict[str, pa.Table]:
    """The tables of COLUMNS by name, from the returns through `last_day`, which is a session.

    `found_before` has the rows of an earlier method, if one measured this study. Any other finding is exploratory.
    """
    study, spec, alpha = EventStudy(recipe, dataset, last_day), recipe.effects, recipe.inference.alpha
    rows, tests = study.effect_rows(spec.against[0])
    rows += study.pair_rows()
    _add_q_values(rows, spec)
    rows += [row for model in spec.against[1:] for row in study.effect_rows(model)[0]]
    known = {test for row in found_before or () for test in found_tests(row, alpha)}
    for row in rows:
        row |= {"is_primary": row.get("is_primary", False), "through": last_day.item()}
        row["exploratory"] = exploratory or (found_before is not None and not found_tests(row, alpha) <= known)
    by_state = [row for row in rows if row["cut"] == "macro" and is_confirmed(row, alpha)]
    found = {
        "effects": [row for row in rows if "horizon" in row],
        "effect_paths": list(study.path_rows()),
        "window_effects": [row for row in rows if "horizon" not in row],
        "cumulative_paths": list(study.cumulative_rows([{"event": r["event"], "scope": r["scope"]} for r in by_state])),
        "effect_tests": tests,
    }
    return {name: table(name, own, through=last_day.item()) for name, own in found.items()}


def _add_q_values(rows: list[Row], spec: Effects) -> None:
    """Reactions, drifts and differences are a family each, and so is the primary effect alone."""
    for row in rows if (primary := spec.primary) else ():
        is_span = (row.get("day_from"), row.get("day_to")) == primary.window or row.get("horizon", 0) == primary.horizon
        row["is_primary"] = is_span and (row["event"], row["cut"]) == (primary.event, "all")
    for kind in ("primary", "reaction", "drift"):
        family = [row for row in rows if ("primary" if row.get("is_primary") else row["kind"]) == kind]
        for row, q_value in zip(family, q_values(np.array([row["p_value"] for row in family])), strict=True):
            row["q_value"] = q_value
    compared, last = [row for row in rows if "difference_p" in row], math.nan
    # The two rows of a cut with two levels share one test.
    p_values = [math.nan if row.get("mirrors_last") else row["difference_p"] for row in compared]
    for row, q_value in zip(compared, q_values(np.array(p_values)), strict=True):
        row["difference_q"] = last = last if row.get("mirrors_last") else q_value


def table(name: str, rows: Sequence[Row], **shared: object) -> pa.Table:
    """One of the tables of COLUMNS. NaN and what a row lacks become null."""
    columns = {column: [row.get(column, shared.get(column)) for row in rows] for column in COLUMNS[name]}
    return pa.table({column: pa.array(columns[column], kind, from_pandas=True) for column, kind in COLUMNS[name].items()})


def event_returns_table(recipe: Recipe, dataset: Dataset, last_day: np.datetime64) -> pa.Table:
    return pa.Table.from_batches(_event_returns(EventStudy(recipe, dataset, last_day)), pa.schema(EVENT_RETURNS))


def _event_returns(study: EventStudy) -> Iterator[pa.RecordBatch]:
    assets, reasons = pa.array([*study.dataset.assets, None], _TEXT), pa.array(REASONS, _TEXT)
    for sample in (each for model in study.spec.against for each in study.samples(model)):
        events = sample.events
        shared = {"asset": assets.take(events.series), "known_at": events.known_at, "value": events.value}
        shared["day_0"] = study.dataset.calendar.date[events.session_0]
        for span in (*study.windows, *study.horizons):
            found = Measured(sample, span)
            columns = shared | {"car_bp": BP * found.car, "bhar_bp": BP * found.bhar, "reason": reasons.take(found.reason)}
            same = span.columns | {"event": events.name, "against": sample.model.name}
            yield pa.record_batch(
                {
                    name: pa.array(columns[name], kind, from_pandas=True)
                    if name in columns
                    else pa.repeat(pa.scalar(same.get(name), kind), len(events.seen))
                    for name, kind in EVENT_RETURNS.items()
                }
            )
