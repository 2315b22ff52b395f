"""A price file of any layout -> dated rows for each ticker."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.core.errors import Fault
from event_panel.core.series import Array
from event_panel.recipe import Prices
from event_panel.sources import returns
from event_panel.sources.cells.dates import AmbiguousDates, Stamps, is_midnight, local_times, read_stamps
from event_panel.sources.cells.formats import Piece
from event_panel.sources.cells.headers import BASES
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.cells.selection import read_table
from event_panel.sources.cells.table import EmptyFile, Table
from event_panel.sources.exchanges import sessions, timezone_of
from event_panel.sources.files import ticker_in
from event_panel.sources.layouts import Groups, is_crsp, layout
from event_panel.sources.observations import Observations, tickers_in
from event_panel.sources.total_return import STATED


@dataclass(frozen=True)
class PriceFile:
    blocks: list[Observations]  # each has `close`, `adj_close` or `return`, and any other of FIELDS
    tickers: list[str]  # with those that the recipe leaves out
    named_by_file: bool
    stamps: Stamps | None  # some of its dates as written, and the order of day and month that they prove
    faults: list[Fault]
    unwanted: Counter[str]  # the rows that `where` left out


def read_price_file(piece: Piece, spec: Prices, date_order: str | None = None) -> PriceFile:
    table = read_table(piece, spec, ("prices",))
    if not len(table) and table.unwanted:
        return PriceFile([], [], False, None, table.faults, table.unwanted)
    if not len(table):
        raise EmptyFile(*table.refusal("has a header and no rows. Export it again, or take it out of the path").faults)
    numbers = Numbers(table)
    groups, asset = layout(table, spec)
    groups = _with_returns_found(groups, spec, numbers)
    blocks, dates, written = [], {}, None
    for ticker, roles in groups.items():
        if ticker is not None and not spec.includes(ticker):
            continue
        columns = _columns(table, numbers, roles, spec)
        if roles["date"] not in dates:
            # Where each ticker has its own dates, the shorter ones end in empty cells.
            own_dates = sum(each["date"] == roles["date"] for each in groups.values()) < len(groups)
            stamps = _stamps(table, roles["date"], is_priced(columns) if own_dates else True, date_order)
            dates[roles["date"]] = _days(table, stamps, spec)
            written = written or stamps.take(np.arange(0, len(table), len(table) // 20 + 1))
        date = dates[roles["date"]]
        named = tickers_in(table, asset, ticker or ticker_in(piece.file, spec.file_names))
        headers = {role: table.names[at] for role, at in roles.items()}
        rows = replace(Observations.of(table, named, date, columns), headers=headers)
        blocks.append(rows.take(~np.isnat(date)) if np.isnat(date).any() else rows)
    tickers = [*filter(None, groups), *(name for each in blocks for name in each.tickers)]
    return PriceFile(blocks, tickers, asset is None and None in groups, written, table.faults, table.unwanted)


def is_priced(columns: dict[str, Array]) -> Array:
    """Whether each row has a price or a return."""
    return ~np.isnan(reduce(np.fmax, (columns[name] for name in BASES if name in columns)))


def _with_returns_found(groups: Groups, spec: Prices, numbers: Numbers) -> Groups:
    """The closes are returns if the recipe says so, or if columns that bear only a ticker hold gains and losses."""
    if any("return" in roles or "close" not in roles for roles in groups.values()):
        return groups
    if not spec.returns:
        if None in groups or numbers.table.tickers:
            return groups
        some = [numbers.attempt(roles["close"])[0] for roles in list(groups.values())[:: len(groups) // 20 + 1]]
        some = [values for values in some if not np.isnan(values).all()]
        if sum((values < 0).any() and bool(returns.unit_if_returns(values)) for values in some) <= len(some) / 2:
            return groups
    return {ticker: {"date": roles["date"], "return": roles["close"]} for ticker, roles in groups.items()}


def _columns(table: Table, numbers: Numbers, roles: dict[str, int], spec: Prices) -> dict[str, Array]:
    columns = {}
    for role, at in roles.items():
        if role in ("return", "delisting_return"):
            columns[role] = returns.read_returns(table, numbers, at, spec.returns)
        elif role in STATED:
            if "return" not in roles:  # a cell that is no number states nothing
                columns[role] = numbers.attempt(at)[0]
        elif role != "date":
            columns[role] = _splits(table, numbers, at) if role == "split" else numbers.read(at)
    if "return" in roles and not spec.returns:
        returns.require_fractions(table, roles["return"], columns["return"])
    has_codes = "return" in roles or ("close" in roles and is_crsp(table, roles["close"]))
    return returns.without_crsp_codes(table, columns) if has_codes else columns


def _splits(table: Table, numbers: Numbers, column: int) -> Array:
    values, bad = numbers.attempt(column)
    if bad.any():
        ratios = pc.extract_regex(table.text(column), r"^(?P<new>\d+)\s*(?::|/|-?for-?)\s*(?P<old>[1-9]\d*)$")
        new, old = (each.cast(pa.float64()).to_numpy(zero_copy_only=False) for each in ratios.flatten())
        values, bad = np.where(bad, new / old, values), bad & np.isnan(new)
    numbers.flag(column, bad)
    return values


def _stamps(table: Table, column: int, needed: Array | bool, order: str | None) -> Stamps:
    try:
        return read_stamps(table, column, needed, order)
    except AmbiguousDates as ambiguous:
        for days in ambiguous.candidates:
            _refuse_unless_daily(table, days, least=13)
        raise


def _days(table: Table, stamps: Stamps, spec: Prices) -> Array:
    day = stamps.day
    if stamps.has_time.any() and not np.isnat(day).all():
        if len(np.unique(day + stamps.time)) > 3 * len(np.unique(day)) and len(np.unique(stamps.time)) > 2:
            raise table.refusal("is not daily data: it has several times a day. Export one row for each trading day")
        day = _with_lost_offset(stamps, spec).days(timezone_of(spec.exchange))
    _refuse_unless_daily(table, day, least=6)
    return day


def _with_lost_offset(stamps: Stamps, spec: Prices) -> Stamps:
    """Times without an offset are in UTC if that makes them the exchange's midnights, and fits its sessions better."""
    if not np.isnat(stamps.offset).all():
        return stamps
    is_given = ~np.isnat(stamps.day)
    written = stamps.day[is_given]
    local = local_times(written + stamps.time[is_given], timezone_of(spec.exchange))
    if not is_midnight(local).all():
        return stamps
    known = sessions(spec.exchange, written.min(), written.max(), spec.holidays).calendar.date
    fits_better = np.isin(local.astype("M8[D]"), known).sum() > np.isin(written, known).sum()
    return replace(stamps, offset=np.zeros_like(stamps.offset)) if fits_better else stamps


def _refuse_unless_daily(table: Table, days: Array, least: int) -> None:
    days = days[~np.isnat(days)].view(np.int64)
    if len(days) < least or np.count_nonzero(np.abs(np.diff(days)) == 1) > len(days) / 2 > 200:
        return
    gaps = np.diff(np.unique(days))
    if len(gaps) + 1 >= least and np.quantile(gaps, 0.1) > 3:
        kind = {7: "weekly", 30: "monthly", 31: "monthly"}.get(
            int(np.median(gaps)), f"{np.median(gaps):.0f} days apart"
        )
        raise table.refusal(f"is not daily data: its rows are {kind}. Export one row for each trading day")
