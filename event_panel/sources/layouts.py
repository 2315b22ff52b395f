"""Which columns of a price file belong to which asset: one file each, long, wide or under a stacked header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from event_panel.core.series import Array
from event_panel.recipe import Prices
from event_panel.sources.cells.dates import looks_like_date
from event_panel.sources.cells.headers import BASES, FIELDS, SPELLINGS, is_identifier, squeezed
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.cells.table import Table
from event_panel.sources.returns import USUAL_AT_MOST
from event_panel.sources.total_return import OWN_RETURN

Groups = dict[str | None, dict[str, int]]  # each ticker's columns by role
_CRSP_PRICES = ("prc", "dlyprc", "dlyclose")


def layout(table: Table, spec: Prices) -> tuple[Groups, int | None]:
    """The columns of each ticker by role, and the column of tickers in a long file.

    The ticker is None where the header does not give it.
    """
    everything = range(len(table.names))
    if table.tickers:
        return _stacked_layout(table, table.tickers), None
    date = _date_column(table, everything)
    if spec.layout != "wide":
        roles = _roles(table, [at for at in everything if at != date])
        if any(role in roles for role in BASES):
            return {None: roles | {"date": date}}, _asset_column(table, date)
    others = [at for at in everything if at != date and squeezed(table.names[at]) not in ("", "unnamed0", "index")]
    if not others or not (spec.layout or _is_wide(table, others)):
        raise table.refusal(
            f"no column among {table.listed()} is known as the close. Name it with prices.columns: "
            "{close: HEADER} or {return: HEADER}, or set prices.layout: wide if each column is one asset"
            + table.encoding_hint()
        )
    places: dict[str, list[int]] = {}
    for at in others:
        places.setdefault(table.names[at], []).append(at)
    return {name: {"date": date, "close": table.named(name, "layout", own)} for name, own in places.items()}, None


def _stacked_layout(table: Table, tickers: list[str]) -> Groups:
    is_date = [squeezed(name) in SPELLINGS["date"] for name in table.names]
    shared = None if sum(is_date) > 1 else _date_column(table, range(len(tickers)))
    members: dict[str, list[int]] = {}
    ticker = ""
    for at, name in enumerate(tickers):
        if at != shared:
            # A merged cell stands over several columns.
            ticker = name or (tickers[at + 1] if is_date[at] and at + 1 < len(tickers) else ticker)
            members.setdefault(ticker, []).append(at)
    groups: Groups = {}
    for ticker, among in members.items():
        groups[ticker] = _roles(table, among) | {"date": _date_column(table, among) if shared is None else shared}
        if not ticker or not set(BASES) & set(groups[ticker]):
            raise table.refusal(
                f"the columns under {ticker!r} hold no close. Name it with prices.columns: {{close: HEADER}}"
            )
    return groups


def is_crsp(table: Table, close: int) -> bool:
    return squeezed(table.names[close]) in _CRSP_PRICES or "permno" in map(squeezed, table.names)


def _roles(table: Table, among: list[int]) -> dict[str, int]:
    roles = {role: at for role in FIELDS if role != "return" and (at := table.role(role, among)) is not None}
    given = table.settings.headers
    if "return" in given or ("close" in given and "adj_close" not in given):
        roles.pop("adj_close", None)
    if "adj_close" in roles or (at := table.role("return", among)) is None:
        return roles
    if "return" not in given and "close" in roles:
        return roles | {"return" if is_crsp(table, roles["close"]) else OWN_RETURN: at}
    is_ticker = "return" not in given and len(among) > 1 and _are_prices(Numbers(table).attempt(at)[0])
    return roles if is_ticker else roles | {"return": at}


def _are_prices(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return len(known) > 0 and bool((known > USUAL_AT_MOST).all())


def _date_column(table: Table, among: Sequence[int]) -> int:
    if (named := table.role("date", among)) is not None:
        return named
    dated = [at for at in among if looks_like_date(str(table.columns[at][0].as_py()).strip())]
    return dated[0] if len(dated) == 1 else table.required("date")[0]


def _asset_column(table: Table, date: int) -> int | None:
    """A header such as Name means the ticker only where the days repeat, as they do in a long file."""
    # A PERMNO stays when the ticker changes.
    permanent = [at for at, name in enumerate(table.names) if squeezed(name) == "permno"]
    if permanent and "asset" not in table.settings.columns:
        return permanent[0]
    if (usual := table.role("asset")) is not None or "asset" in table.settings.columns:
        return usual
    texts = [at for at, each in enumerate(table.columns) if at != date and "string" in str(each.type)]
    named = [at for at, name in enumerate(table.names) if is_identifier(name, or_name=True)]
    if not (texts or named) or len(table) < 6 or 2 * len(table.columns[date].unique()) > len(table):
        return None
    if named:
        return max(named, key=lambda at: (len(table.columns[at].unique()) > 1, is_identifier(table.names[at])))
    if any(len(table.columns[at].unique()) > 1 and table.text(at)[0].as_py()[:1].isalpha() for at in texts):
        table.required("asset")
    return None


def _is_wide(table: Table, others: list[int]) -> bool:
    """Whether the columns are surely assets, and not one asset's fields under unknown names."""
    words = [table.names[at].split()[0] for at in others]
    are_short = all(word == word.upper() or len(word) <= 5 or re.search(r"\d", word) for word in words)
    has_fields = sum(table.role(role, others) is not None for role in FIELDS) > 1 or table.role("volume", others)
    if len(others) <= 12 and (has_fields or not are_short):
        return False
    numbers = Numbers(replace(table, columns=[column[:500] for column in table.columns]))
    attempts = [numbers.attempt(at) for at in others[:20]]
    if any(bad.mean() > 0.5 for _, bad in attempts):
        return False
    if len(others) > 12 and are_short and "".join(words).isascii():
        return True
    values = np.column_stack([each for each, _ in attempts])
    return not any(_is_range(*three) for three in permutations(values.T, 3))


def _is_range(low: Array, between: Array, high: Array) -> bool:
    """As a day's low, close and high are: ordered, near each other, and with a gap that jumps about."""
    low, between, high = (each[(low > 0) & (between > 0) & (high > 0)] for each in (low, between, high))
    if len(low) < 5 or not ((low <= between) & (between <= high)).all() or np.median(high / low) > 1.1:
        return False
    gap = high - low
    return bool(np.abs(np.diff(gap)).mean() > 0.2 * gap.mean())
