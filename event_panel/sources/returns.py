"""Files that give returns, such as CRSP's: how they are told from prices, and the series that they compound to."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.series import Array
from event_panel.sources.cells.headers import squeezed
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.cells.table import Table, mask
from event_panel.sources.observations import Observations

BREAK = "break"  # a column that is above 0 where the move into that row is unknown
USUAL_AT_MOST = 0.1  # the median size of a day's return
BASE = 100.0  # the first close of a series without prices
_MISSING_CODES = (-44, -55, -66, -77, -88, -99, -99.99, -999)  # CRSP's and Kenneth French's
_AS_QUOTED = ("open", "high", "low", "close", "volume")
_SPLIT_AT_LEAST = np.log(1.2)


class NotPrices(Refusal):
    """Values that are returns, in a unit that the recipe has to give."""

    unit: str | None = None  # the likely value of prices.returns


def unit_if_returns(values: Array) -> str | None:
    """`fraction` or `percent` if one asset's values jump about from day to day as no price does, else None."""
    size = np.abs(values[np.isfinite(values) & (values != 0)][:500])
    has_losses = bool((values < 0).any())
    if len(size) < (5 if has_losses else 20) or np.median(np.abs(np.diff(np.log(size)))) < 0.3:
        return None
    is_small = np.median(size) < USUAL_AT_MOST
    if has_losses:
        return "fraction" if is_small else "percent"
    return "fraction" if is_small and len(np.unique(size)) > len(size) / 2 else None


def refuse_if_returns(rows: Observations, prices: Array) -> None:
    if not (prices < USUAL_AT_MOST).any() or not (unit := unit_if_returns(prices)):
        return
    has_losses = (prices < 0).any()
    remedy = f"Set prices.returns: {unit}" if has_losses else "Their losses are missing: export them again"
    refusal = NotPrices(Fault(f"its closes are returns, and not prices. {remedy}", rows.file_of(0)))
    refusal.unit = unit if has_losses else None
    raise refusal


def read_returns(table: Table, numbers: Numbers, column: int, unit: str | None) -> Array:
    """Fractions, with NaN for a letter or a number that stands for a missing return."""
    values, bad = numbers.attempt(column)
    if bad.any():
        bad &= ~mask(pc.match_substring_regex(table.text(column), r"^\.?[A-Z]$"))
    numbers.flag(column, bad)
    codes = _MISSING_CODES[-2:] if unit == "percent" else _MISSING_CODES
    values = np.where(np.isin(values, codes), np.nan, values)
    if unit == "percent":
        return values / 100
    return np.expm1(values) if unit == "log" else values


def require_fractions(table: Table, column: int, returns: Array) -> None:
    size = np.abs(returns[~np.isnan(returns) & (returns != 0)])
    if len(size) >= 5 and np.median(size) > USUAL_AT_MOST:
        message = (
            f"{table.names[column]} is typically {np.median(size):.2g} in size, too large for a day's return. If 1.5 "
            "is 1.5%, set prices.returns: percent. Otherwise write 0.015 for it"
        )
        refusal = NotPrices(*table.refusal(message).faults)
        refusal.unit = "percent" if (returns < 0).any() else None
        raise refusal


def without_crsp_codes(table: Table, columns: dict[str, Array]) -> dict[str, Array]:
    """CRSP marks a quote by a minus sign and no price by 0, and its newer files flag a delisting's row."""
    prices = {name: np.abs(columns[name]) for name in ("open", "high", "low", "close") if name in columns}
    columns = columns | {name: np.where(values == 0, np.nan, values) for name, values in prices.items()}
    flags = [at for at, name in enumerate(table.names) if squeezed(name) == "dlydelflg"]
    if flags and "return" in columns:
        is_delisting = mask(pc.equal(table.text(flags[0]), "Y"))
        recorded = columns.get("delisting_return", np.full(len(table), np.nan))
        columns["delisting_return"] = np.where(is_delisting & np.isnan(recorded), columns["return"], recorded)
        for name in {"close", "return"} & set(columns):
            columns[name] = np.where(is_delisting, np.nan, columns[name])
    return columns


def split_off_delisting(rows: Observations) -> tuple[Observations, tuple[str, float] | None, int]:
    """One ticker's rows without their delisting return; its day and size; and how many others were passed over."""
    columns = dict(rows.columns)
    recorded = columns.pop("delisting_return", np.full(len(rows), np.nan)).copy()
    returns, close = (columns.get(name, np.full(len(rows), np.nan)) for name in ("return", "close"))
    traded = np.flatnonzero(~np.isnan(returns) | ~np.isnan(close) | ~np.isnan(columns.get("adj_close", close)))
    if len(traded) > 1:
        before, last = traded[-2:]
        # A total loss, or a last return after the prices have ended.
        if returns[last] == -1 or (np.isnan(close[last]) and not np.isnan(close[before] + returns[last])):
            recorded[last], traded = returns[last], traded[:-1]
            columns["return"] = np.where(np.arange(len(rows)) == last, np.nan, returns)
    given = np.flatnonzero(~np.isnan(recorded))
    _refuse_losses(rows, recorded, recorded < -1)
    rows = replace(rows, columns=columns)
    # One that is repeated on every row was joined on by asset, and may be from after the file's end.
    if not len(given) or not len(traded) or given[-1] < traded[-1] or given[-1] - 1 in given:
        return rows, None, len(given)
    return rows, (str(rows.time[given[-1]]), float(recorded[given[-1]])), len(given) - 1


def compounded(rows: Observations, is_open: Array) -> Observations:
    """One ticker's rows with an `adj_close` built forwards from their returns, or their close and its factor.

    A missing return comes from the two closes. Without closes it is unknown, and the next bar has a BREAK.
    """
    nothing = np.full(len(rows), np.nan)
    returns, close, factor = (rows.columns.get(name, nothing) for name in ("return", "close", "price_factor"))
    _refuse_losses(rows, returns, returns <= -1)
    is_traded = ~np.isnan(returns) | ~np.isnan(close)
    is_empty = is_open & ~is_traded & ("close" not in rows.columns)
    if len(before_first := np.flatnonzero(is_empty[: is_traded.argmax()])):  # the day that the first return starts on
        is_traded[before_first[-1]], is_empty[before_first[-1]] = True, False
    if not len(traded := np.flatnonzero(is_traded)):
        return replace(rows, columns={"adj_close": nothing})
    change, growth = close[traded[1:]] / close[traded[:-1]], 1 + returns[traded[1:]]
    factor = np.where(factor > 0, factor, np.nan)
    split = factor[traded[:-1]] / factor[traded[1:]]
    implied = np.where(np.abs(np.log(growth / change)) > _SPLIT_AT_LEAST, growth / change, 1)
    split = np.where(np.isnan(split), implied, split)
    growth = np.where(np.isnan(growth), change * split, growth)
    first = BASE if np.isnan(close[traded[0]]) else close[traded[0]]

    def on_all_rows(start: float, later: Array) -> Array:
        values = nothing.copy()
        values[traded] = np.append(start, later)
        return values

    columns = {name: values for name, values in rows.columns.items() if name in _AS_QUOTED}
    columns["adj_close"] = on_all_rows(first, first * np.cumprod(np.nan_to_num(growth, nan=1)))
    columns[BREAK] = np.nan_to_num(on_all_rows(0, np.isnan(growth) | (np.diff(np.cumsum(is_empty)[traded]) > 0)))
    if "volume" in columns:
        columns["adj_volume"] = columns["volume"] / on_all_rows(1, np.cumprod(split))
    return replace(rows, columns=columns)


def _refuse_losses(rows: Observations, returns: Array, wrong: Array) -> None:
    def describe(at: int) -> str:
        found = f"{rows.tickers[0]} returns {returns[at]:g} on {rows.time[at]}, which leaves nothing to go on with"
        return f"{found}. Correct it, or set prices.returns to percent or log if it is no fraction"

    Faults(rows.faults(wrong, describe)).refuse()
