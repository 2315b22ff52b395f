"""Files that give returns, such as CRSP's: how they are told from prices, and the series that they compound to."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.series import Array
from event_panel.sources.cells.headers import BASES, squeezed
from event_panel.sources.cells.numbers import Numbers
from event_panel.sources.cells.table import Table, mask
from event_panel.sources.observations import Observations
from event_panel.sources.total_return import factor_steps

BREAK = "break"  # a column that is above 0 where the move into that row is unknown
USUAL_AT_MOST = 0.1  # the median size of a day's return
BASE = 100.0  # the first close of a series without prices
_MISSING_CODES = (-44, -55, -66, -77, -88, -99, -99.99, -999)  # CRSP's and Kenneth French's
_AS_QUOTED = ("open", "high", "low", "close", "volume", "price_factor", "share_factor")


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
    if has_losses:  # prices that pass through zero jump about too, but stay near their last value
        known = values[np.isfinite(values)]
        is_walk = np.abs(np.diff(known)).mean() < 0.7 * np.abs(known - known.mean()).mean()
        return None if is_walk else "fraction" if is_small else "percent"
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
    """CRSP marks a quote by a minus sign and no price by 0. A delisting's row has a flag, or a return and no price."""
    prices = {name: np.abs(columns[name]) for name in ("open", "high", "low", "close") if name in columns}
    is_delisting = (columns.get("close", np.nan) == 0) & (np.abs(columns.get("return", 0)) > 0)
    for at in (at for at, name in enumerate(table.names) if squeezed(name) == "dlydelflg"):
        is_delisting = is_delisting | mask(pc.equal(pc.ascii_upper(table.text(at)), "Y"))
    columns = columns | {name: np.where((each == 0) | is_delisting, np.nan, each) for name, each in prices.items()}
    if "return" in columns and np.any(is_delisting):
        recorded = columns.get("delisting_return", np.nan)
        columns["return"] = np.where(is_delisting & ~np.isnan(recorded), recorded, columns["return"])
        columns["delisting_return"] = np.where(is_delisting, columns["return"], recorded)
    return columns


def split_off_delisting(
    rows: Observations, is_traded: Array, in_universe: float | None
) -> tuple[Observations, tuple[str, float] | None, int]:
    """One ticker's rows without their delisting return; its day and size; and how many others were passed over.

    A last return that is the delisting return again, or includes it, is taken out, so that it counts once.
    """
    nothing = np.full(len(rows), np.nan)
    columns = {name: each.copy() if name in BASES else each for name, each in rows.columns.items()}
    recorded = columns.pop("delisting_return", nothing).copy()
    returns, close = columns.get("return", nothing), columns.get("close", nothing)
    last = len(rows) - 1 - is_traded[::-1].argmax()
    if np.isclose(returns[last], [-1, in_universe or -1]).any():
        recorded[last] = returns[last]
    _refuse_losses(rows, recorded, recorded < -1)
    rows, given = replace(rows, columns=columns), np.flatnonzero(~np.isnan(recorded))
    if not len(given) or (at := given[-1]) < last:
        return rows, None, len(given)
    change = close[at] / close[at - 1] if at else np.nan
    own = returns[at] if "return" in columns else change - 1
    if np.isclose(own, recorded[at], atol=1e-4) and (recorded[at] or np.isnan(close[at])):
        for name in columns.keys() & BASES:
            columns[name][at] = np.nan
    elif at - 1 in given:  # it was joined on to every row, and may be from after the file's end
        return rows, None, len(given)
    elif np.isclose(1 + returns[at], change * (1 + recorded[at]), rtol=1e-4):
        returns[at] = np.nan
    return rows, (str(rows.time[at]), float(recorded[at])), len(given) - 1


def compounded(rows: Observations, is_open: Array) -> Observations:
    """One ticker's rows with an `adj_close` built forwards from their returns.

    A missing return comes from the two closes. Without closes it is unknown, and the next bar has a BREAK.
    """
    nothing = np.full(len(rows), np.nan)
    returns, close = rows.columns["return"], rows.columns.get("close", nothing)
    _refuse_losses(rows, returns, returns <= -1)
    is_traded = ~np.isnan(returns) | ~np.isnan(close)
    is_empty = is_open & ~is_traded & ("close" not in rows.columns)
    if len(before_first := np.flatnonzero(is_empty[: is_traded.argmax()])):  # the day that the first return starts on
        is_traded[before_first[-1]], is_empty[before_first[-1]] = True, False
    columns = {name: values for name, values in rows.columns.items() if name in _AS_QUOTED}
    columns["adj_close"], columns[BREAK] = nothing.copy(), np.zeros(len(rows))
    if len(traded := np.flatnonzero(is_traded)):
        change, growth = close[traded[1:]] / close[traded[:-1]], 1 + returns[traded[1:]]
        if "price_factor" in columns:
            change *= np.exp(factor_steps(rows.take(traded).columns, "price_factor")[1:])
        growth = np.where(np.isnan(growth), change, growth)
        first = BASE if np.isnan(close[traded[0]]) else close[traded[0]]
        columns["adj_close"][traded] = np.append(first, first * np.cumprod(np.nan_to_num(growth, nan=1)))
        columns[BREAK][traded[1:]] = np.isnan(growth) | (np.diff(np.cumsum(is_empty)[traded]) > 0)
    return replace(rows, columns=columns)


def _refuse_losses(rows: Observations, returns: Array, wrong: Array) -> None:
    def describe(at: int) -> str:
        found = f"{rows.tickers[0]} returns {returns[at]:g} on {rows.time[at]}, which leaves nothing to go on with"
        return f"{found}. Correct it, or set prices.returns to percent or log if it is no fraction"

    Faults(rows.faults(wrong, describe)).refuse()
