"""One history's bars, with the jumps that the recipe declares. Refuses the splits that nothing records."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

import numpy as np

from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.series import ACTION_COLUMNS, Array, Bars
from event_panel.recipe import Prices
from event_panel.sources.observations import Observations
from event_panel.sources.returns import BREAK
from event_panel.sources.total_return import TotalReturn

SPIN_OFF = 0.3  # a dividend's share of the price
SPLITS = (1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 50)
LARGE = 1.4  # a day's change, either way
LASTING = 60  # sessions
RUSH = 3  # times the usual volume, on a day of news
WIDE = 0.25  # from a day's low to its high, in logs

Jumps = Mapping[date, float | str]  # what the recipe declares a day's move to be: a split, real or leave_out


def adjusted_bars(name: str, rows: Observations, member: Array, spec: Prices, is_compounded: bool) -> Bars:
    """One history's bars, with a holder's returns. `is_compounded` says that `adj_close` was built from returns."""
    given, jumps = rows.columns, spec.jumps.get(rows.tickers[0], {})
    total = TotalReturn(rows, spec.adjusted, is_compounded)
    columns = {"close": total.close} | ({} if (volume := total.volume()) is None else {"volume": volume})
    columns |= {role: given[role] * total.factor for role in ("open", "high", "low") if role in given}
    if not spec.adjusted:
        columns |= {f"raw_{role}": given[role] for role in ("close", "volume") if role in given}
    columns |= {role: given[role] for role in ACTION_COLUMNS if role in given}
    if "dividend" in given and "raw_close" not in columns:  # on the basis of the only close that a rule can read
        columns["dividend"] = given["dividend"] * total.factor
    breaks = tuple(map(str, rows.time[1:][given[BREAK][1:] > 0])) if BREAK in given else ()
    bars = Bars(name, rows.time, columns, member, spin_offs=_spin_offs(rows), breaks=breaks, doubts=total.doubts(jumps))
    bars = _with_declared_jumps(bars, rows, jumps)
    if "volume" in columns and not total.steps and "adj_close" not in given:
        _refuse_unrecorded_splits(bars, rows, jumps)
    return bars


def _spin_offs(rows: Observations) -> dict[str, float]:
    """Dividends so large that they stand for shares of another company, at a value that the vendor chose."""
    if not {"dividend", "close"} <= set(rows.columns):
        return {}
    share = rows.columns["dividend"] / (rows.columns["close"] + rows.columns["dividend"])
    return {str(rows.time[at]): float(share[at]) for at in np.flatnonzero(share > SPIN_OFF)}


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
        is_split[at] = bars.date[at].item() not in jumps and _is_split(move, bars.columns, at)

    def describe(at: int) -> str:
        ticker, day, (split, _) = rows.tickers[0], bars.date[at], nearest_split(move[at])
        kind, ratio = ("split", split) if move[at] < 0 else ("reverse split", 1 / split)
        return (
            f"{ticker} goes from {bars.close[at - 1]:g} to {bars.close[at]:g} on {day}, and its volume changes for "
            f"good to match, as after a {split:g}-for-1 {kind} that the file does not record. Look the day up. If "
            f"it was a split, export adjusted prices or set prices.jumps: {{{ticker}: {{{day}: {ratio:.6g}}}}}. If the "
            "move happened, write real for the number. leave_out leaves out the labels and indicators that span it"
        )

    Faults(rows.faults(is_split, describe)).refuse()


def _is_split(move: Array, columns: dict[str, Array], at: int) -> bool:
    volume = columns["volume"]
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
    # A split's day is an ordinary one, in the money that is traded and in its range.
    has_range = {"high", "low"} <= set(columns) and np.log(columns["high"][at] / columns["low"][at]) > WIDE
    if has_range or volume[at] * np.exp(move[at]) > RUSH * np.median(before):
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
