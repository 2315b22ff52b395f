"""Adjusts for splits and dividends, and judges each split: the file's, the recipe's, and those that neither records."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

import numpy as np

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.series import Array, Bars
from event_panel.recipe import Prices
from event_panel.sources.observations import Observations
from event_panel.sources.returns import BREAK

SPIN_OFF = 0.3  # a dividend's share of the price
DISAGREEMENT = 0.05  # between two accounts of a day's return, in logs
SPLITS = (1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 50)
LARGE = 1.4  # a day's change, either way
LASTING = 60  # sessions
RUSH = 3  # times the usual volume, on a day of news

Jumps = Mapping[date, float | str]  # what the recipe declares a day's move to be: a split, real or leave_out


class Contradiction(Refusal):
    """The file is not what the recipe's `adjusted` says."""


def adjusted_bars(name: str, rows: Observations, member: Array, spec: Prices, is_compounded: bool) -> Bars:
    """One history's bars, with a holder's returns. `is_compounded` says that `adj_close` was built from returns."""
    given, jumps = rows.columns, spec.jumps.get(rows.tickers[0], {})
    columns, factor = _as_adjusted(rows) if spec.adjusted or is_compounded else _total_return(rows)
    columns |= {role: given[role] * factor for role in ("open", "high", "low") if role in given}
    if is_compounded and not spec.adjusted:
        columns |= {f"raw_{role}": given[role] for role in ("close", "volume") if role in given}
    columns |= {role: given[role] for role in ("dividend", "split") if role in given}
    if "dividend" in given and "raw_close" not in columns:  # on the basis of the only close that a rule can read
        columns["dividend"] = given["dividend"] * factor
    bars = Bars(
        name,
        rows.time,
        columns,
        member,
        spin_offs=_spin_offs(rows),
        breaks=tuple(map(str, rows.time[1:][given[BREAK][1:] > 0])) if BREAK in given else (),
        doubts=_disagreements(rows) if spec.adjusted and not is_compounded else {},
    )
    bars = _with_declared_jumps(bars, rows, jumps)
    if "volume" in columns and not {"split", "adj_close"} & set(given):
        _refuse_unrecorded_splits(bars, rows, jumps)
    return bars


def _as_adjusted(rows: Observations) -> tuple[dict[str, Array], Array | float]:
    """The close and volume of an adjusted file, and the factor that puts its open, high and low on their basis."""
    given = rows.columns
    has_both = {"close", "adj_close"} <= set(given)
    close = given["adj_close"] if "adj_close" in given else given["close"]
    volume = given.get("adj_volume", given.get("volume"))
    if (split := given.get("split")) is not None:
        _refuse_if_shown(rows, close, 1, "shows it, so the prices are raw. Set prices.adjusted: false")
        if volume is not None and has_both and "adj_volume" not in given:
            volume = volume / np.cumprod(np.where(_shows(given["close"], split, 1), split, 1))
    columns = {"close": close} if volume is None else {"close": close, "volume": volume}
    return columns, close / given["close"] if has_both else 1


def _spin_offs(rows: Observations) -> dict[str, float]:
    """Dividends so large that they stand for shares of another company, at a value that the vendor chose."""
    if not {"dividend", "close"} <= set(rows.columns):
        return {}
    share = rows.columns["dividend"] / (rows.columns["close"] + rows.columns["dividend"])
    return {str(rows.time[at]): float(share[at]) for at in np.flatnonzero(share > SPIN_OFF)}


def _disagreements(rows: Observations) -> dict[str, str]:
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
    """The same for a raw file. It is built forwards, so that a later split or dividend changes nothing earlier."""
    given = rows.columns
    if "adj_close" in given and not ("close" in given and "split" in given):
        message = (
            "has an adjusted close and no record of splits, so it cannot be read as raw. Set prices.adjusted: true"
        )
        raise Contradiction(Fault(message, rows.file_of(0)))
    raw = given["close"]
    split, dividend = given.get("split", np.ones(len(raw))), given.get("dividend", np.zeros(len(raw)))
    if "split" in given:
        remedy = "does not show it, so it would be applied twice. Set prices.adjusted: true, or mend the record"
        _refuse_if_shown(rows, raw, 0, remedy)
        _refuse_if_shown(rows, raw, -1, "moves the other way. Write new shares for each old one: 2 for 2-for-1")
    factor = np.cumprod(split * (1 + dividend / raw))
    columns = {"close": raw * factor, "raw_close": raw}
    if "volume" in given:
        columns |= {"volume": given["volume"] / np.cumprod(split), "raw_volume": given["volume"]}
    return columns, factor


def _shows(close: Array, split: Array, times: int) -> Array:
    """Whether the close moves by each day's split `times` times: 1 if raw, 0 if adjusted, -1 if the ratio is inverted.

    A split too small to tell from a day's move is not judged. Nor is a move that fits neither a split nor
    none, as when a spin-off comes with it: the audit reports that.
    """
    size = np.log(split)
    if not size[1:].any():
        return np.zeros(len(close), bool)
    move = np.diff(np.log(close), prepend=np.nan)
    is_clear = np.abs(size) > min(max(0.09, 10 * np.median(np.abs(move[1:]))), 0.4)
    return np.asarray(is_clear & (np.abs(move + times * size) < np.minimum(0.3 * np.abs(size), 0.2)))


def _refuse_if_shown(rows: Observations, close: Array, times: int, conclusion: str) -> None:
    """Refuses the first recorded split that the close holds `times` times."""
    if (wrong := _shows(close, rows.columns["split"], times)).any():
        at = int(wrong.argmax())
        found = f"{rows.tickers[0]} has a split of {rows.columns['split'][at]:g} on {rows.time[at]}"
        message = f"{found}, and its close ({close[at - 1]:g}, then {close[at]:g}) {conclusion}"
        raise Contradiction(rows.fault(at, message))


def _with_declared_jumps(bars: Bars, rows: Observations, jumps: Jumps) -> Bars:
    """The bars with the recipe's splits applied, and with a break in the place of each move that it leaves out."""
    for day, meaning in sorted(jumps.items()):
        at = int(np.searchsorted(bars.date, np.datetime64(day)))
        if not 0 < at < len(bars.date):
            continue
        key, change = ("prices", "jumps", rows.tickers[0], str(day)), bars.close[at] / bars.close[at - 1]
        if bars.date[at] != np.datetime64(day):
            raise Refusal(Fault(f"has no price on this day. The next is on {bars.date[at]}", key=key))
        if meaning == "leave_out":
            bars = replace(_scaled_from(bars, at, 1 / change, 1), breaks=tuple(sorted({*bars.breaks, str(day)})))
        elif not isinstance(meaning, str):
            if abs(np.log(change * meaning)) > abs(np.log(change)) and abs(np.log(meaning)) > 0.1:
                found = f"the close ({bars.close[at - 1]:g}, then {bars.close[at]:g}) shows no split of {meaning:g}"
                raise Refusal(Fault(f"{found}. Write new shares for each old one, or remove it", key=key))
            bars = _scaled_from(bars, at, meaning, 1 / meaning)
    return bars


def _refuse_unrecorded_splits(bars: Bars, rows: Observations, jumps: Jumps) -> None:
    """Refuses each jump by a split's ratio after which the volume stays changed to match."""
    change = bars.close[1:] / bars.close[:-1]
    if change.max(initial=1) < LARGE and change.min(initial=1) > 1 / LARGE:
        return
    move = np.append(np.nan, np.log(change))
    is_split = np.abs(move) > np.log(LARGE)
    for at in np.flatnonzero(is_split).tolist():
        is_split[at] = bars.date[at].item() not in jumps and _is_split(move, bars.columns["volume"], at)

    def describe(at: int) -> str:
        ticker, day, (split, _) = rows.tickers[0], bars.date[at], nearest_split(move[at])
        kind, ratio = ("split", split) if move[at] < 0 else ("reverse split", 1 / split)
        return (
            f"{ticker} goes from {bars.close[at - 1]:g} to {bars.close[at]:g} on {day}, and its volume changes for "
            f"good to match, as after a {split:g}-for-1 {kind} that the file does not record. Export adjusted "
            f"prices, or give the split with prices.jumps: {{{ticker}: {{{day}: {ratio:.6g}}}}}. In the place of the "
            "number, real accepts the move, and leave_out leaves out the labels and indicators that span it"
        )

    Faults(rows.faults(is_split, describe)).refuse()


def _is_split(move: Array, volume: Array, at: int) -> bool:
    before, after = (each[each > 0] for each in (volume[max(at - LASTING, 0) : at], volume[at : at + LASTING]))
    if at + LASTING > len(move) or len(before) < 5 or len(after) < LASTING / 2:
        return False
    usual_move = np.median(np.abs(move[max(at - 20, 1) : at + 21]))
    split, distance = nearest_split(move[at])
    if distance > max(0.05, min(3 * usual_move, 0.1)) or abs(move[at]) < 8 * usual_move:
        return False
    # News brings a rush of trading that fades. A fall of a third is more often news, so less of a rush shows it.
    if volume[at] > (RUSH if split >= 2 else RUSH / 2) * np.median(after):
        return False
    if not _differ_beyond_chance(np.log(before), np.log(after)):
        return False
    # The share of the price's change that the volume undoes, in each half of the months after it.
    matched = [np.log(np.median(half) / np.median(before)) / -move[at] for half in np.array_split(after, 2)]
    return bool(min(matched) > 0.25 and 0.5 < np.mean(matched) < 2)


def _differ_beyond_chance(before: Array, after: Array) -> bool:
    """Whether two means lie over three standard errors apart."""
    error = np.sqrt(before.var() / len(before) + after.var() / len(after))
    return bool(abs(after.mean() - before.mean()) > 3 * error)


def nearest_split(move: float) -> tuple[float, float]:
    """The usual split ratio that is nearest to a move in logs, either way, and how far from it the move is."""
    split = min(SPLITS, key=lambda each: abs(abs(move) - np.log(each)))
    return split, abs(abs(move) - np.log(split))


def _scaled_from(bars: Bars, at: int, prices: float, volume: float) -> Bars:
    """Raw columns stay: they are what was quoted on the day."""
    columns = {name: values.copy() for name, values in bars.columns.items()}
    for name, values in columns.items():
        if not bars.is_as_quoted(name):
            values[at:] *= volume if name == "volume" else prices
    return replace(bars, columns=columns)
