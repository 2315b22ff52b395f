"""A dataset's events as the event study takes them: by type, each with its row of returns and its level in each cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from event_panel.core.errors import Fault, Faults, suggest
from event_panel.core.series import Array
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.events.expressions import ATTRIBUTES, Node
from event_panel.dataset.events.timeline import Timeline, is_unknown
from event_panel.dataset.returns import Returns, daily_returns
from event_panel.dataset.samples import seen
from event_panel.dataset.sequences import Events, first_session
from event_panel.sources.cells.headers import column_key

MAX_LEVELS = 200
RATE_MOVES = ("rate_cut", "rate_hike")  # with several calendars, each has its calendar's name in front


@dataclass(frozen=True)
class Cut:
    name: str
    levels: Sequence[str]
    code: Array  # for each event its place among the levels, or -1 if that is unknown

    def take(self, events: Array) -> "Cut":
        return Cut(self.name, self.levels, self.code[events])


@dataclass(frozen=True)
class Occurrences:
    """The events of one type."""

    name: str
    is_macro: bool
    rows: Array  # of the returns: that of the first close that sees each
    cuts: Sequence[Cut] = ()


def require_effect_settings(dataset: Dataset) -> None:
    """Refuse settings that name something which the study does not have."""
    recipe, faults = dataset.recipe, Faults()
    spec, names = recipe.effects, dataset.macro.names
    if spec.against == "benchmark" and not (spec.benchmark or recipe.label.benchmark):
        faults.append(Fault("needs a ticker among the prices. Add benchmark: TICKER", key=("effects", "against")))
    if spec.benchmark is not None and spec.benchmark not in dataset.assets:
        message = f"{spec.benchmark!r} is not among the prices. {suggest(spec.benchmark, dataset.assets)}"
        faults.append(Fault(message, key=("effects", "benchmark")))
    for name in spec.regimes or ():
        if name not in names:
            faults.append(
                Fault(f"there is no macro event {name!r}. {suggest(name, names)}", key=("effects", "regimes"))
            )
    for name in spec.attributes:
        if (count := len(_levels(dataset, name))) > MAX_LEVELS:
            message = f"{name} takes {count:,} values, and a cut may have {MAX_LEVELS}. Group them in the file"
            faults.append(Fault(message, key=("effects", "by")))
    with recipe.located():
        faults.refuse()


def study_returns(dataset: Dataset, last_day: np.datetime64, reach: int) -> Returns:
    spec, label = dataset.recipe.effects, dataset.recipe.label
    market = None if spec.against == "panel" else spec.benchmark or label.benchmark
    outside = {*filter(None, (spec.benchmark, label.benchmark))}
    panel = map(dataset.inputs.bars, dataset.assets)
    return daily_returns(panel, dataset.calendar, last_day, reach, market, spec.against == "beta", outside)


def split_day(dataset: Dataset, last_day: np.datetime64) -> np.datetime64:
    """`first_test` if there are returns on both sides of it, and otherwise the session half way through them."""
    folds, calendar, first_day = dataset.recipe.folds, dataset.calendar, dataset.inputs.first_day
    if folds and first_day < np.datetime64(folds.first_test) <= last_day:
        return np.datetime64(folds.first_test)
    return np.datetime64(calendar.date[(calendar.index(first_day) + calendar.index(last_day) + 1) // 2])


def occurrences(dataset: Dataset, returns: Returns, last_day: np.datetime64) -> list[Occurrences]:
    """The asset events and then the macro events that a close up to `last_day` sees, each by name."""
    dataset.build()
    own = {at: dataset.events(asset) for at, asset in enumerate(dataset.assets)}
    return [
        *_by_type(dataset, returns, last_day, own, is_macro=False),
        *_by_type(dataset, returns, last_day, {returns.panel: dataset.macro}, is_macro=True),
    ]


def _by_type(
    dataset: Dataset, returns: Returns, last_day: np.datetime64, by_series: dict[int, Events], is_macro: bool
) -> list[Occurrences]:
    calendar, spec = dataset.calendar, dataset.recipe.effects
    names = sorted({name for events in by_series.values() for name in events.names})
    code = np.concatenate([np.searchsorted(names, events.names)[events.code] for events in by_series.values()])
    series = np.repeat(list(by_series), list(map(len, by_series.values())))
    known_at = np.concatenate([events.known_at for events in by_series.values()])
    session = first_session(known_at, calendar)
    inside = (session >= calendar.index(dataset.inputs.first_day)) & (session <= calendar.index(last_day))
    code, series, known_at, session = code[inside], series[inside], known_at[inside], session[inside]
    cuts = []
    if "era" in spec.by:
        cuts.append(_eras(sorted(spec.eras or [split_day(dataset, last_day)]), calendar.date[session]))
    if "macro" in spec.by:
        # A rate move is itself judged by the move before it.
        cuts.append(_regimes(dataset, known_at if is_macro else calendar.close[session]))
    if not is_macro:
        cuts += [_attribute(dataset, name, series, calendar.close[session]) for name in spec.attributes]
    rows, order = returns.rows(series, session), np.argsort(code, kind="stable")
    groups = np.split(order, np.searchsorted(code[order], np.arange(1, len(names))))
    return [
        Occurrences(name, is_macro, rows[own], [cut.take(own) for cut in cuts if cut.levels])
        for name, own in zip(names, groups, strict=False)
        if len(own)
    ]


def _attribute(dataset: Dataset, name: str, series: Array, closes: Array) -> Cut:
    """Each event's asset as it was at the close that sees the event. `series` rises."""
    levels = _levels(dataset, name)
    column, code = Node(name, "any", column=(ATTRIBUTES, column_key(name))), np.full(len(series), -1)
    borders = np.searchsorted(series, np.arange(len(dataset.assets) + 1))
    for asset, (start, stop) in zip(dataset.assets, pairwise(borders), strict=True):
        rows = dataset.inputs.stream_rows(asset, [ATTRIBUTES])[ATTRIBUTES]
        places = np.array([levels.get(each, np.nan) for each in rows.columns[column_key(name)].tolist()], float)
        coded = replace(rows, columns={column_key(name): places})
        code[start:stop] = np.nan_to_num(Timeline(closes[start:stop], {ATTRIBUTES: coded}).series(column), nan=-1)
    return Cut(name, [each if isinstance(each, str) else f"{each:.12g}" for each in levels], code)


def _levels(dataset: Dataset, attribute: str) -> dict[str | float, int]:
    """The number of each value that an attribute takes."""
    assert dataset.inputs.attributes is not None
    values = dataset.inputs.attributes.columns[column_key(attribute)]
    return {value: at for at, value in enumerate(sorted(set(values[~is_unknown(values)].tolist())))}


def _eras(starts: Sequence[object], dates: Array) -> Cut:
    borders = np.array(starts, "M8[D]")
    levels = [f"before {borders[0]}", *(f"{a} to {b - 1}" for a, b in pairwise(borders)), f"from {borders[-1]}"]
    return Cut("era", levels, np.searchsorted(borders, dates, "right"))


def _regimes(dataset: Dataset, instants: Array) -> Cut:
    """The latest of the regimes' events known before each instant. It is unknown beyond the calendar's end."""
    macro, covered = dataset.macro, dataset.inputs.macro_through
    levels = sorted(dataset.recipe.effects.regimes or (name for name in macro.names if name.endswith(RATE_MOVES)))
    moves = macro.take(np.isin(macro.event, levels))
    code = np.array([-1, *map(levels.index, moves.event)])[seen(moves.known_at, instants)]
    if covered is not None:
        code[instants.astype("M8[D]") > covered] = -1
    return Cut("macro", levels, code)
