"""Splits and dividends: one series whose returns are the holder's."""

import numpy as np

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array
from event_panel.sources.cells.table import capped
from event_panel.sources.observations import Observations

SPIN_OFF = 0.3
DISAGREEMENT = 0.05  # between two accounts of a day's return, in logs


class Contradiction(Refusal):
    """The file is not what the recipe's `adjusted` says."""


def on_one_basis(rows: Observations, adjusted: bool) -> dict[str, Array]:
    """The columns of `Bars` for one history."""
    given = rows.columns
    split = given.get("split")
    if adjusted:
        close = given["adj_close"] if "adj_close" in given else given["close"]
        factor = close / given["close"] if "adj_close" in given and "close" in given else None
        volume = given.get("adj_volume", given.get("volume"))
        if split is not None:
            _refuse_where(
                rows, close, _shows(close, split, 1), "shows it, so the prices are raw. Set prices.adjusted: false"
            )
            if volume is not None and factor is not None and "adj_volume" not in given:
                volume = volume / np.cumprod(np.where(_shows(given["close"], split, 1), split, 1))
        columns = {"close": close} if volume is None else {"close": close, "volume": volume}
    else:
        columns, factor = _total_return(rows)
    ranges = {name: given[name] for name in ("open", "high", "low") if name in given}
    return columns | {name: values if factor is None else values * factor for name, values in ranges.items()}


def spin_offs(rows: Observations) -> dict[str, float]:
    """Dividends so large that they stand for shares of another company, at a value that the vendor chose."""
    if not {"dividend", "close"} <= set(rows.columns):
        return {}
    share = rows.columns["dividend"] / (rows.columns["close"] + rows.columns["dividend"])
    return {str(rows.time[at]): float(share[at]) for at in np.flatnonzero(share > SPIN_OFF)}


def disagreements(rows: Observations) -> dict[str, str]:
    """The days on which the adjusted close jumps and the close with its dividend and split does not."""
    given = rows.columns
    if not {"close", "adj_close"} <= set(given):
        return {}
    adjusted = np.diff(np.log(given["adj_close"]))
    paid = np.log(given["close"][1:] + given["dividend"][1:]) if "dividend" in given else np.log(given["close"][1:])
    own = paid - np.log(given["close"][:-1])
    if "split" in given:  # the close may be adjusted for splits already
        with_split = own + np.log(given["split"][1:])
        own = np.where(np.abs(with_split - adjusted) < np.abs(own - adjusted), with_split, own)
    return {
        str(rows.time[at + 1]): (
            f"the adjusted close moves {np.expm1(adjusted[at]):+.0%} in a day, and the close with its dividend "
            f"{np.expm1(own[at]):+.0%}, as when a payout is counted twice or not at all"
        )
        for at in np.flatnonzero(np.abs(adjusted) > np.abs(own) + DISAGREEMENT)
    }


def _total_return(rows: Observations) -> tuple[dict[str, Array], Array]:
    """Built forwards from the first close, so that a later split or dividend changes nothing earlier."""
    given = rows.columns
    if "adj_close" in given and not ("close" in given and "split" in given):
        message = (
            "has an adjusted close and no record of splits, so it cannot be read as raw. Set prices.adjusted: true"
        )
        raise Contradiction(Fault(message, rows.file_of(0)))
    raw = given["close"]
    split, dividend = given.get("split", np.ones(len(raw))), given.get("dividend", np.zeros(len(raw)))
    remedy = "does not show it, so it would be applied twice. Set prices.adjusted: true, or mend the record"
    _refuse_where(rows, raw, _shows(raw, split, 0), remedy)
    _refuse_where(
        rows, raw, _shows(raw, split, -1), "moves the other way. Write new shares for each old one: 2 for 2-for-1"
    )
    factor = np.cumprod(split * (1 + dividend / raw))
    columns = {"close": raw * factor, "raw_close": raw}
    if "volume" in given:
        columns |= {"volume": given["volume"] / np.cumprod(split), "raw_volume": given["volume"]}
    return columns, factor


def _shows(close: Array, split: Array, times: int) -> Array:
    """The days on which the close moves as if it held a split `times` times.

    A split too small to tell from a day's move is not judged. Nor is a move far from both readings, as when
    a spin-off comes with it: the audit reports that.
    """
    size = np.log(split)
    if not size[1:].any():
        return np.zeros(len(close), bool)
    move = np.diff(np.log(close), prepend=np.nan)
    is_clear = np.abs(size) > min(max(0.09, 10 * np.median(np.abs(move[1:]))), 0.4)
    return np.asarray(is_clear & (np.abs(move + times * size) < np.minimum(0.3 * np.abs(size), 0.2)))


def _refuse_where(rows: Observations, close: Array, wrong: Array, conclusion: str) -> None:
    def fault(at: int) -> Fault:
        found = f"{rows.tickers[0]} has a split of {rows.columns['split'][at]:g} on {rows.time[at]}"
        return rows.fault(at, f"{found}, and its close ({close[at - 1]:g}, then {close[at]:g}) {conclusion}")

    if wrong.any():
        raise Contradiction(*capped(np.flatnonzero(wrong)[:1], fault))
