"""One asset's locked prices, continued by a newer file.

The frozen past always comes from the lock. The file has only to agree with it where the two overlap, after the
scaling and rounding that a vendor applies at each split and dividend.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from event_panel.core.series import LONG_GAP, Array, Bars
from event_panel.dataset.dataset import SETTLING

NOISE = 1e-6  # some vendors compute in single precision
FEW = 0.02  # a rescaling moves a greater share of a series than this, and more than three values
CENT = 0.01


@dataclass
class RevisedPrices:
    bars: Bars
    changes: list[str] = field(default_factory=list)  # to the frozen past, which `bars` has taken over
    revisions: list[str] = field(default_factory=list)  # all else that differs
    is_rescaled: bool = False
    is_cut: bool = False  # whether the file has lost frozen days at its start or end


def reconcile_prices(
    as_read: Bars, in_force: Bars, now: Bars, frozen: np.datetime64, is_read_anew: bool
) -> RevisedPrices:
    """`as_read` is the earlier file, and `in_force` is what the study made of it. `is_read_anew` if it is that file."""
    days, old_rows, new_rows = np.intersect1d(as_read.date, now.date, assume_unique=True, return_indices=True)
    old, new, is_frozen = as_read.take(old_rows), now.take(new_rows), days <= frozen
    found, moved = RevisedPrices(now), {}
    for name in [name for name in new.columns if name in old.columns]:
        factor, moved[name] = _compare(name, old, new, is_frozen)
        found.is_rescaled |= factor != 1
        for at in np.flatnonzero(moved[name]):
            was = _shown(old.columns[name][at]) + ("" if factor == 1 else f" before a rescaling by {factor:.4g}")
            told = f"{name} on {days[at]} was {was}, and is now {_shown(new.columns[name][at])}"
            (found.changes if is_frozen[at] else found.revisions).append(told)
    is_another_series = 2 * (is_frozen & moved["close"]).sum() > is_frozen.sum() or moved["close"].all()
    if is_another_series or (is_read_anew and found.is_rescaled and now.date[0] <= in_force.date[0]):
        found.is_rescaled = False
        if not is_frozen.any() and in_force.date[0] <= frozen:
            found.changes.append(f"the prices from {in_force.date[0]} to {frozen} are gone")
        return found
    locked = in_force.take(_compare_days(as_read, in_force, now, frozen, is_read_anew, found))
    scaled = _on_locked_scale(now, locked, days[~moved["close"]])
    found.bars = _joined(locked, scaled, {name: days[rows] for name, rows in moved.items()})
    _compare_membership(old, new, frozen, found)
    _compare_delisting(as_read, in_force, frozen, found)
    return found


def _compare(name: str, old: Bars, new: Bars, is_frozen: Array) -> tuple[float, Array]:
    """The factor by which the vendor has scaled a column, and the rows that it does not explain."""
    before, after = old.columns[name], new.columns[name]
    differs, few = ~np.isclose(before, after, rtol=NOISE, atol=0, equal_nan=True), max(3, FEW * is_frozen.sum())
    if new.is_as_quoted(name) or differs[is_frozen].sum() <= few:
        return 1, differs
    # An adjusted close of many decimals may have been worked out from a close in cents.
    for more in (0, CENT / 2):
        factor, unexplained = _best_factor(before, after, _slack(name, old) + more, _slack(name, new) + more)
        if unexplained[is_frozen].sum() <= few:
            break
    is_rescaled = factor > 0 and 2 * unexplained[is_frozen].sum() < differs[is_frozen].sum()
    return (factor, unexplained) if is_rescaled else (1, differs)


def _best_factor(before: Array, after: Array, old_slack: Array, new_slack: Array) -> tuple[float, Array]:
    """Each row allows a range of factors. Returns one that the most rows allow, and the rows that do not."""
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (after - new_slack) / (before + old_slack), (after + new_slack) / np.maximum(before - old_slack, 0)
    known = ~np.isnan(low + high)
    lows, highs = np.sort(np.append(low[known], 0)), np.sort(np.append(high[known], 0))
    best = lows[np.argmax(np.arange(len(lows)) - np.searchsorted(highs, lows))]
    return float(best), ~((low <= best) & (best <= high)) & ~(np.isnan(before) & np.isnan(after))


def _slack(name: str, bars: Bars) -> Array:
    """How far each value may be from the vendor's own."""
    values = bars.columns[name]
    if name in ("close", "volume"):
        return _rounding(values, 2 if name == "close" else -2)
    # Open, high and low may have been put on the close's basis, and then carry the rounding of three prices.
    return 2 * CENT + values * _rounding(bars.close, 2) / bars.close


def _rounding(values: Array, fewest_decimals: int) -> Array:
    """Half a unit of the last decimal or digit that the series is written in."""
    size = np.nan_to_num(np.abs(values))
    leading = 10.0 ** np.floor(np.log10(np.maximum(size, 1e-300)))
    slack = size * NOISE
    for steps in ([10.0**-decimals for decimals in range(fewest_decimals, 9)], [leading / 10**n for n in (4, 5, 6)]):
        for step in steps:
            if np.abs(size / step - np.rint(size / step)).max(initial=0) < 1e-4:
                slack = np.maximum(slack, size * NOISE + step / 2)
                break
    return np.asarray(slack)


def _compare_days(
    as_read: Bars, locked: Bars, now: Bars, frozen: np.datetime64, is_read_anew: bool, found: RevisedPrices
) -> Array:
    """Tell of the days that came or went. Returns which locked rows stand.

    A vendor's window drops its first days, and a download may stop short. Later rows may show that the last few were
    padding. Any other frozen day must be there.
    """
    is_frozen = locked.date <= frozen
    is_short = (locked.date > now.date[-1]) & (now.date[-1] >= min(locked.date[-1], frozen) - SETTLING)
    is_recent = ~np.isin(locked.date, as_read.date[:-LONG_GAP])
    may_go = (locked.date < now.date[0]) | is_short | (is_recent & (np.diff(locked.close, prepend=0) == 0))
    if is_read_anew:
        may_go &= ~np.isin(locked.date, as_read.date)
    stands = np.isin(locked.date, now.date) | (is_frozen & may_go)
    found.changes += [_day(locked, at, "was", "is gone") for at in np.flatnonzero(is_frozen & ~stands)]
    added = (now.date <= frozen) & ~np.isin(now.date, locked.date)
    found.changes += [_day(now, at, "is", "was not there") for at in np.flatnonzero(added)]
    gone = ~np.isin(as_read.date, now.date)
    found.is_cut = bool(np.isin(as_read.date[gone], locked.date[stands]).any())
    found.revisions += [_day(as_read, at, "was", "is gone") for at in np.flatnonzero(gone & (as_read.date > frozen))]
    filled = (now.date > frozen) & (now.date < as_read.date[-1]) & ~np.isin(now.date, as_read.date)
    found.revisions += [_day(now, at, "is", "was not there") for at in np.flatnonzero(filled)]
    return stands


def _on_locked_scale(now: Bars, locked: Bars, agreeing: Array) -> Bars:
    """The file's bars, scaled so that its returns continue the locked prices."""
    old, new = locked.take(np.isin(locked.date, agreeing)), now.take(np.isin(now.date, agreeing))
    prices = [name for name in now.columns if name != "volume" and not now.is_as_quoted(name)]
    factors = dict.fromkeys(prices, old.close[-1] / new.close[-1])
    if "volume" in old.columns and "volume" in new.columns:
        traded = (old.columns["volume"] > 0) & (new.columns["volume"] > 0)
        if traded.any():
            factors["volume"] = np.median(old.columns["volume"][traded] / new.columns["volume"][traded])
    return replace(now, columns={name: values * factors.get(name, 1) for name, values in now.columns.items()})


def _joined(locked: Bars, now: Bars, changed: dict[str, Array]) -> Bars:
    """The file's bars, with the locked value in every cell but the `changed` ones."""
    date = np.union1d(locked.date, now.date)
    old_rows, new_rows = np.searchsorted(date, locked.date), np.searchsorted(date, now.date)
    member = np.empty(len(date), bool)
    member[old_rows], member[new_rows] = locked.member, now.member
    columns = {name: np.full(len(date), np.nan) for name in now.columns}
    for name, values in columns.items():
        values[new_rows] = now.columns[name]
        if name in changed:
            holds = ~np.isin(locked.date, changed[name])
            values[old_rows[holds]] = locked.columns[name][holds]
    breaks = (*(day for day in locked.breaks if np.datetime64(day) <= now.date[0]), *now.breaks)
    spin_offs = locked.spin_offs | now.spin_offs
    return replace(now, date=date, columns=columns, member=member, spin_offs=spin_offs, breaks=breaks)


def _compare_membership(old: Bars, new: Bars, frozen: np.datetime64, found: RevisedPrices) -> None:
    """Name the first frozen day, and the first later one, on which the asset has joined or left the universe."""
    for told, rows in ((found.changes, old.date <= frozen), (found.revisions, old.date > frozen)):
        for at in np.flatnonzero(rows & (old.member != new.member))[:1]:
            was, now = ("a member", "is not") if old.member[at] else ("not a member", "is")
            told.append(f"it was {was} on {old.date[at]}, and now {now}")


def _compare_delisting(as_read: Bars, in_force: Bars, frozen: np.datetime64, found: RevisedPrices) -> None:
    now = found.bars
    is_frozen = np.datetime64(in_force.delisted_on or now.delisted_on or "9999") <= frozen
    told = f"the delisting return was {_shown(as_read.delisting_return)}, and is now {_shown(now.delisting_return)}"
    is_late = is_frozen and in_force.delisting_return is None
    if is_late:
        told += ". It came after its labels were frozen, and is left out"
        found.bars = replace(now, delisting_return=None)
    if as_read.delisting_return != now.delisting_return:
        (found.changes if is_frozen and not is_late else found.revisions).append(told)
    elif in_force.delisting_return is not None and as_read.delisted_on != now.delisted_on:
        moved = f"it was delisted on {as_read.delisted_on}, and now on {now.delisted_on}"
        (found.changes if is_frozen else found.revisions).append(moved)


def _day(bars: Bars, at: np.intp, verb: str, rest: str) -> str:
    return f"close on {bars.date[at]} {verb} {_shown(bars.close[at])}, and {rest}"


def _shown(value: float | None) -> str:
    return "unknown" if value is None or np.isnan(value) else f"{value:.10g}"
