"""A price file of any layout -> dated rows for each ticker."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from event_panel.errors import Fault, Refusal
from event_panel.recipe import Prices
from event_panel.series import Array
from event_panel.sources.dates import AmbiguousDates, Stamps, looks_like_date, read_stamps
from event_panel.sources.exchanges import sessions
from event_panel.sources.files import stem
from event_panel.sources.formats import read_table
from event_panel.sources.headers import SPELLINGS, squeezed
from event_panel.sources.numbers import Numbers
from event_panel.sources.table import Table, distinct_texts

FIELDS = tuple(role for role in Prices.roles if role not in ("date", "asset"))


@dataclass(frozen=True)
class Quotes:
    """Rows as the files give them. `columns` has `close`, `adj_close` or both, and any other of FIELDS."""

    tickers: Sequence[str]
    ticker: Array  # index into tickers
    date: Array
    columns: dict[str, Array]
    files: Sequence[Path]
    file: Array  # index into files
    line: Array

    def __len__(self) -> int:
        return len(self.date)

    def take(self, rows: Any) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        places = {name: getattr(self, name)[rows] for name in ("ticker", "date", "file", "line")}
        return replace(self, columns=columns, **places)

    def fault(self, row: int, message: str) -> Fault:
        return Fault(message, self.files[self.file[row]], int(self.line[row]))


@dataclass(frozen=True)
class PriceFile:
    quotes: list[Quotes]
    tickers: list[str]  # with those that the recipe leaves out
    named_by_file: bool
    date_order: str | None
    faults: list[Fault]


def read_price_file(file: Path, spec: Prices, date_order: str | None = None) -> PriceFile:
    table = read_table(file, spec, ("prices",))
    if not len(table):
        raise table.refusal("has a header and no rows. Export it again, or take it out of the path")
    numbers = Numbers(table)
    groups, asset = _layout(table, spec, numbers)
    quotes, stamped = [], {}
    for ticker, roles in groups.items():
        if spec.assets and ticker is not None and ticker not in spec.assets:
            continue
        columns = {role: _field(table, numbers, role, at) for role, at in roles.items() if role != "date"}
        if roles["date"] not in stamped:
            # Where each ticker has its own dates, the shorter ones end in empty cells.
            own_dates = sum(each["date"] == roles["date"] for each in groups.values()) < len(groups)
            needed = ~np.isnan(columns.get("adj_close", columns.get("close"))) if own_dates else True
            stamped[roles["date"]] = _days(table, roles["date"], spec, needed, date_order)
        date = stamped[roles["date"]].day
        tickers, codes = [ticker or stem(file)], np.zeros(len(table), np.int32)
        if asset is not None:
            tickers, codes = distinct_texts(table.text(asset))
            if "" in tickers:
                table.flag(
                    codes == tickers.index(""), lambda row: f"{table.names[asset]} is empty. Give the ticker"
                )
        rows = Quotes(tickers, codes, date, columns, [file], np.zeros(len(table), np.int32), table.lines)
        quotes.append(rows.take(~np.isnat(date)) if np.isnat(date).any() else rows)
    order = next((stamps.order for stamps in stamped.values()), None)
    tickers = [*filter(None, groups), *(name for each in quotes for name in each.tickers)]
    return PriceFile(quotes, tickers, asset is None and None in groups, order, table.faults)


def by_ticker(blocks: list[Quotes]) -> Iterator[Quotes]:
    """Each ticker's rows from all the blocks, which are used up."""
    if not blocks:
        return
    names = sorted({name for block in blocks for name in block.tickers})
    rank = {name: at for at, name in enumerate(names)}
    ticker = np.concatenate(
        [np.array([rank[name] for name in each.tickers], np.int32)[each.ticker] for each in blocks]
    )
    file = np.repeat(np.arange(len(blocks), dtype=np.int32), [len(each) for each in blocks])
    date, line = (np.concatenate([getattr(each, name) for each in blocks]) for name in ("date", "line"))
    given = [set(each.columns) for each in blocks]
    columns = {
        name: np.concatenate(
            [
                each.columns.pop(name) if name in each.columns else np.full(len(each), np.nan)
                for each in blocks
            ]
        )
        for name in set().union(*given)
    }
    whole = Quotes(names, ticker, date, columns, [each.files[0] for each in blocks], file, line)
    order = np.argsort(ticker, kind="stable")
    for name, rows in zip(
        names, np.split(order, np.cumsum(np.bincount(ticker, minlength=len(names)))[:-1]), strict=True
    ):
        own = whole.take(rows)
        sources = np.flatnonzero(np.bincount(own.file))
        if len({"adj_close" in given[at] for at in sources}) > 1:
            files = ", ".join(sorted({own.files[at].name for at in sources})[:4])
            raise Refusal(
                own.fault(0, f"only some files of {name} have an adjusted close ({files}). Export them alike")
            )
        if len(own):
            kept = set().union(*(given[at] for at in sources))
            yield replace(own, tickers=[name], columns={each: own.columns[each] for each in kept})


def _layout(
    table: Table, spec: Prices, numbers: Numbers
) -> tuple[dict[str | None, dict[str, int]], int | None]:
    """The columns of each ticker by role, and the column of tickers in a long file.

    The ticker is None where the header does not give it.
    """
    everything = range(len(table.names))
    if table.tickers:
        return _stacked_layout(table, table.tickers), None
    date = _date_column(table, everything)
    if spec.layout != "wide":
        roles = _roles(table, [at for at in everything if at != date])
        if "close" in roles or "adj_close" in roles:
            return {None: roles | {"date": date}}, table.role("asset")
    others = [
        at for at in everything if at != date and squeezed(table.names[at]) not in ("", "unnamed0", "index")
    ]
    if not others or not (spec.layout or _is_wide(table, others, numbers)):
        raise table.refusal(
            f"no column among {table.listed()} is known as the close. Name it with prices.columns: "
            "{close: HEADER}, or set prices.layout: wide if each column is one asset"
        )
    places: dict[str, list[int]] = {}
    for at in others:
        places.setdefault(table.names[at], []).append(at)
    return {
        name: {"date": date, "close": table.named(name, "layout", own)} for name, own in places.items()
    }, None


def _stacked_layout(table: Table, tickers: list[str]) -> dict[str | None, dict[str, int]]:
    is_date = [squeezed(name) in SPELLINGS["date"] for name in table.names]
    shared = None if sum(is_date) > 1 else _date_column(table, range(len(tickers)))
    members: dict[str, list[int]] = {}
    ticker = ""
    for at, name in enumerate(tickers):
        if at != shared:
            # A merged cell stands over several columns.
            ticker = name or (tickers[at + 1] if is_date[at] and at + 1 < len(tickers) else ticker)
            members.setdefault(ticker, []).append(at)
    groups: dict[str | None, dict[str, int]] = {}
    for ticker, among in members.items():
        groups[ticker] = _roles(table, among) | {
            "date": _date_column(table, among) if shared is None else shared
        }
        if not ticker or not {"close", "adj_close"} & set(groups[ticker]):
            raise table.refusal(
                f"the columns under {ticker!r} hold no close. Name it with prices.columns: {{close: HEADER}}"
            )
    return groups


def _roles(table: Table, among: list[int]) -> dict[str, int]:
    roles = {role: at for role in FIELDS if (at := table.role(role, among)) is not None}
    given = table.settings.columns
    if "close" in given and "adj_close" not in given:
        roles.pop("adj_close", None)
    return roles


def _date_column(table: Table, among: Sequence[int]) -> int:
    if (named := table.role("date", among)) is not None:
        return named
    dated = [at for at in among if looks_like_date(str(table.columns[at][0].as_py()).strip())]
    return dated[0] if len(dated) == 1 else table.required("date")[0]


def _is_wide(table: Table, others: list[int], numbers: Numbers) -> bool:
    """Whether the columns are surely assets, and not one asset's fields under unknown names."""
    words = [table.names[at].split()[0] for at in others]
    if len(others) > 12:
        return True
    if not all(word == word.upper() or len(word) <= 5 or re.search(r"\d", word) for word in words):
        return False
    if (
        sum(table.role(role, others) is not None for role in FIELDS) > 1
        or table.role("volume", others) is not None
    ):
        return False
    attempts = [numbers.attempt(at) for at in others]
    if any(bad.mean() > 0.5 for _, bad in attempts):
        return False
    values = np.column_stack([each[:500] for each, _ in attempts])
    values = values[~np.isnan(values).any(axis=1)].T
    return not (values.shape[1] >= 5 and any(_is_range(*three) for three in permutations(values, 3)))


def _is_range(low: Array, between: Array, high: Array) -> bool:
    """As a day's low, close and high are: ordered, near each other, and with a gap that jumps about."""
    if not ((low > 0) & (low <= between) & (between <= high)).all() or np.median(high / low) > 1.1:
        return False
    gap = high - low
    return bool(np.abs(np.diff(gap)).mean() > 0.2 * gap.mean())


def _field(table: Table, numbers: Numbers, role: str, column: int) -> Array:
    if role != "split":
        return numbers.read(column)
    values, bad = numbers.attempt(column)
    if bad.any():
        ratios = pc.extract_regex(table.text(column), r"^(?P<new>\d+)\s*(?::|/|-?for-?)\s*(?P<old>[1-9]\d*)$")
        new, old = (each.cast(pa.float64()).to_numpy(zero_copy_only=False) for each in ratios.flatten())
        values, bad = np.where(bad, new / old, values), bad & np.isnan(new)
    numbers.flag(column, bad)
    return values


def _days(table: Table, column: int, spec: Prices, needed: Array | bool, order: str | None) -> Stamps:
    try:
        stamps = read_stamps(table, column, needed, order)
    except AmbiguousDates as ambiguous:
        for reading in ambiguous.readings:
            _refuse_unless_daily(table, reading, least=13)
        raise
    day = stamps.day
    if stamps.time is not None and stamps.has_time.any() and (known := day[~np.isnat(day)]).size:
        if len(np.unique(day + stamps.time)) > 3 * len(np.unique(day)) and len(np.unique(stamps.time)) > 2:
            raise table.refusal(
                "is not daily data: it has several times a day. Export one row for each trading day"
            )
        day = stamps.days(sessions(spec.exchange, known.min(), known.max()).calendar.timezone)
    _refuse_unless_daily(table, day, least=6)
    return Stamps(day, order=stamps.order)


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
