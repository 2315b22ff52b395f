"""A dataset's events as the event study takes them: by type, with their days 0 and their levels in each cut."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from event_panel.core.series import ACTION_COLUMNS, Array, Columnar
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events import CompiledRule
from event_panel.dataset.events.expressions import ATTRIBUTES, Node
from event_panel.dataset.events.timeline import Timeline, is_unknown
from event_panel.dataset.returns import Returns
from event_panel.dataset.samples import seen
from event_panel.dataset.sequences import Events, first_session
from event_panel.recipe import Effects
from event_panel.sources.cells.headers import column_key
from event_panel.sources.known_at import AFTER_CLOSE

RATE_MOVES = ("rate_cut", "rate_hike")  # with several calendars, each has its calendar's name in front
# The end of a day, in any zone from UTC-10 to UTC+13, falls on that day in UTC once this much is taken off.
TO_SAME_DAY = np.timedelta64(11, "h")


@dataclass(frozen=True)
class Cut:
    name: str
    levels: Sequence[str]
    code: Array  # for each event its place among the levels, or -1 if that is unknown
    by_day: Array | None = None  # the same for an event on each day of the returns


@dataclass(frozen=True)
class Occurrences(Columnar):
    """The events of one type, in order of their sessions."""

    name: str
    is_macro: bool
    reads_moves: bool  # whether its rule fires on moves of the price or the volume
    cuts: Sequence[Cut]
    series: Array
    known_at: Array
    value: Array
    session_0: Array  # the number of its day 0 in the calendar
    seen_session: Array  # that of the first close that sees it, which is the same or the next
    day_0: Array  # those two as rows of the returns
    seen: Array


def reads_moves(rule: CompiledRule, rules: Sequence[CompiledRule]) -> bool:
    """Whether moves of the price or the volume decide when a rule fires. A release may scale its value by raw_close."""
    roots = (*rule.inputs, rule.value) if rule.spec.release and rule.spec.states else rule.inputs
    nodes = [node for root in roots if root for node in root.walk()]
    windowed = [inner for node in nodes if node.window for inner in node.walk()]
    columns = {node.column[1] for node in nodes if node.column and node.column[0] is None} - set(ACTION_COLUMNS)
    if rule.spec.release and not any(node.column == (None, "raw_close") for node in windowed):
        columns -= {"raw_close"}
    counted_from = {node.event.partition(".")[0] for node in nodes if node.event}
    return bool(columns) or any(reads_moves(other, rules) for other in rules if other.name in counted_from)


def split_day(dataset: Dataset, last_day: np.datetime64) -> np.datetime64:
    """`first_test` if there are returns on both sides of it, and otherwise the session half way through them."""
    folds, calendar, first_day = dataset.recipe.folds, dataset.calendar, dataset.inputs.first_day
    if folds and first_day < np.datetime64(folds.first_test) <= last_day:
        return np.datetime64(folds.first_test)
    return np.datetime64(calendar.date[(calendar.index(first_day) + calendar.index(last_day) + 1) // 2])


def occurrences(spec: Effects, dataset: Dataset, returns: Returns, last_day: np.datetime64) -> list[Occurrences]:
    """Each type of asset event and then of macro event, by name, with those that a close up to `last_day` sees."""
    return [each for is_macro in (False, True) for each in _by_type(spec, dataset, returns, last_day, is_macro)]


def _by_type(
    spec: Effects, dataset: Dataset, returns: Returns, last_day: np.datetime64, is_macro: bool
) -> Iterator[Occurrences]:
    calendar, inputs = dataset.calendar, dataset.inputs
    owners: dict[int, str | None] = {returns.panel: None} if is_macro else dict(enumerate(dataset.assets))
    by_owner = {asset: dataset.macro if asset is None else dataset.events[asset] for asset in owners.values()}
    names = sorted({name for events in by_owner.values() for name in events.names})
    series = np.repeat(list(owners), list(map(len, by_owner.values())))
    pieces = (
        (np.searchsorted(names, own.names)[own.code], own.known_at, own.value, _days_0(dataset, asset, own))
        for asset, own in by_owner.items()
    )
    code, known_at, value, day_0 = map(np.concatenate, zip(*pieces, strict=True))
    session = first_session(known_at, calendar)
    inside = (session >= calendar.index(inputs.first_day)) & (session <= calendar.index(last_day))
    code, series, known_at, value, day_0, session = (
        each[inside] for each in (code, series, known_at, value, day_0, session)
    )
    cuts, every_day = [], (np.arange(returns.days) - returns.before).clip(0, len(calendar.date) - 1)
    if "era" in spec.by:
        starts = sorted(spec.eras or [split_day(dataset, last_day)])
        by_day = _eras(starts, calendar.date[every_day]).code
        cuts.append(replace(_eras(starts, calendar.date[session]), by_day=by_day))
    if "macro" in spec.by:
        by_day = _macro_states(spec, dataset, calendar.close[every_day]).code
        instants = known_at if is_macro else calendar.close[session]  # a rate move is judged by the move before it
        cuts.append(replace(_macro_states(spec, dataset, instants), by_day=by_day))
    if not is_macro:
        cuts += [_attribute(dataset, name, series, calendar.close[session]) for name in spec.attributes]
    columns = series, known_at, value, day_0, session, returns.rows(series, day_0), returns.rows(series, session)
    price_rules = {rule.name for rule in inputs.rules if not is_macro and reads_moves(rule, inputs.rules)}
    order = np.lexsort((session, day_0, code))
    for name, own in zip(names, np.split(order, np.searchsorted(code[order], np.arange(1, len(names)))), strict=False):
        own_cuts = [replace(cut, code=cut.code[own]) for cut in cuts if cut.levels]
        yield Occurrences(
            name, is_macro, name.partition(".")[0] in price_rules, own_cuts, *(each[own] for each in columns)
        )


def _days_0(dataset: Dataset, asset: str | None, events: Events) -> Array:
    """The session of each event's day 0. That is the first to close after it, unless it has a bar or a date alone."""
    inputs, calendar = dataset.inputs, dataset.calendar
    day_0 = first_session(events.known_at, calendar)
    is_date = events.known_at.view(np.int64) % 10**6 == 10**6 - 1  # a date is known at its last microsecond
    rule_names = np.array([name.partition(".")[0] for name in events.names], str)
    for rule in inputs.macro_rules if asset is None else inputs.rules:
        is_own = (rule_names == rule.name)[events.code]
        if asset is not None and rule.spec.release is None:  # it fires at a close
            day_0, is_date = day_0 - is_own, is_date & ~is_own
            continue
        for rows in inputs.stream_rows(asset, [rule.spec.release] if rule.spec.release else rule.streams).values():
            if AFTER_CLOSE in rows.columns:
                is_date &= ~(is_own & np.isin(events.known_at, rows.known_at[rows.columns[AFTER_CLOSE] > 0]))
    return np.where(is_date, np.minimum(day_0, calendar.index(events.known_at - TO_SAME_DAY)), day_0)


def _attribute(dataset: Dataset, name: str, series: Array, closes: Array) -> Cut:
    """Each event's asset as it was at the close that sees the event. `series` rises."""
    levels = attribute_levels(dataset, name)
    column, code = Node(name, "any", column=(ATTRIBUTES, column_key(name))), np.full(len(series), -1)
    borders = np.searchsorted(series, np.arange(len(dataset.assets) + 1))
    for asset, (start, stop) in zip(dataset.assets, pairwise(borders), strict=True):
        rows = dataset.inputs.stream_rows(asset, [ATTRIBUTES])[ATTRIBUTES]
        places = np.array([levels.get(each, np.nan) for each in rows.columns[column_key(name)].tolist()], float)
        coded = replace(rows, columns={column_key(name): places})
        code[start:stop] = np.nan_to_num(Timeline(closes[start:stop], {ATTRIBUTES: coded}).series(column), nan=-1)
    return Cut(name, [each if isinstance(each, str) else f"{each:.12g}" for each in levels], code)


def attribute_levels(dataset: Dataset, attribute: str) -> dict[str | float, int]:
    """The number of each value that an attribute takes."""
    assert dataset.inputs.attributes is not None
    values = dataset.inputs.attributes.columns[column_key(attribute)]
    return {value: at for at, value in enumerate(sorted(set(values[~is_unknown(values)].tolist())))}


def _eras(starts: Sequence[object], dates: Array) -> Cut:
    borders = np.array(starts, "M8[D]")
    levels = [f"before {borders[0]}", *(f"{a} to {b - 1}" for a, b in pairwise(borders)), f"from {borders[-1]}"]
    return Cut("era", levels, np.searchsorted(borders, dates, "right"))


def _macro_states(spec: Effects, dataset: Dataset, instants: Array) -> Cut:
    """The latest of the events in `effects.regimes` that is known before each instant. Unknown after the calendar."""
    macro, covered = dataset.macro, dataset.inputs.macro_through
    levels = sorted(spec.regimes or (name for name in macro.names if name.endswith(RATE_MOVES)))
    moves = macro.take(np.isin(macro.event, levels))
    code = np.array([-1, *map(levels.index, moves.event)])[seen(moves.known_at, instants)]
    if covered is not None:
        code[instants.astype("M8[D]") > covered] = -1
    return Cut("macro", levels, code)
