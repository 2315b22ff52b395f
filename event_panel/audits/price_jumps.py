"""Unexplained splits, misplaced decimal points and stale prices, with the labels that they touch."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from event_panel.audits import Audit, Finding
from event_panel.core.series import LONG_GAP, Array, Bars, Calendar
from event_panel.dataset.dataset import Dataset
from event_panel.sources.splits import nearest_split

STALE_DAYS = 10
UNUSUAL = 8  # times the asset's median move in the weeks around


def price_jumps(dataset: Dataset) -> Audit:
    findings, touched, labelled, has_label = [], 0, 0, dataset.recipe.label.is_given
    for asset in dataset.assets:
        bars, labels = dataset.inputs.bars(asset), dataset.labels[asset]
        jumps = [(at, at, detail) for at, detail in _jumps(bars, dataset.calendar)]
        any_fault = np.zeros(len(bars.date), bool)
        for first, last, detail in (*jumps, *_stale(bars)):
            spanning = labels.resolved & (labels.date < bars.date[last]) & (labels.end_date >= bars.date[first])
            any_fault |= spanning
            findings.append(
                Finding(detail + f"; {spanning.sum()} labels span it" * has_label, asset, str(bars.date[first]))
            )
        touched, labelled = touched + int(any_fault.sum()), labelled + int(labels.resolved.sum())
    effect = f"touch {touched:,} of {labelled:,} labels" if has_label else "were found"
    return Audit(f"{len(findings):,} jumps or stale stretches {effect}.", findings)


def undeclared_jumps(dataset: Dataset) -> Sequence[Finding]:
    """Return the doubtful jumps that `prices.jumps` does not declare. It needs the prices alone."""

    def of_asset(asset: str) -> list[Finding]:
        bars, declared = dataset.inputs.bars(asset), dataset.recipe.prices.jumps.get(re.sub(r"#\d+$", "", asset), {})
        found = ((bars.date[at].item(), detail) for at, detail in _jumps(bars, dataset.calendar))
        return [Finding(detail, asset, str(day)) for day, detail in found if day not in declared]

    def find() -> Audit:
        return Audit("", [finding for own in dataset.each(of_asset, "price jumps").values() for finding in own])

    return dataset.remember(Audit, find, "undeclared jumps", dataset.recipe.prices).findings


def _jumps(bars: Bars, calendar: Calendar) -> Iterator[tuple[int, str]]:
    """Each row whose move may be an error in the prices, and why."""
    move = np.diff(np.log(bars.close), prepend=np.nan)
    is_large = (np.abs(move) > np.log(1.44)) & (np.diff(calendar.index(bars.date), prepend=0) <= LONG_GAP + 1)
    paid = {int(np.searchsorted(bars.date, np.datetime64(day))): share for day, share in bars.spin_offs.items()}
    doubts = {int(np.searchsorted(bars.date, np.datetime64(day))): doubt for day, doubt in bars.doubts.items()}
    for at in sorted({*np.flatnonzero(is_large).tolist(), *paid, *doubts} - {0, len(bars.date)}):
        change = f"{np.expm1(move[at]):+.0%}"
        if at in doubts:
            yield at, doubts[at]
        elif at in paid:
            price = np.exp(move[at]) * (1 - paid[at]) - 1
            yield at, f"the price moves {price:+.0%} in a day, and a spin-off or huge dividend makes that {change}"
        elif cause := _cause(bars, move, at):
            yield at, f"the close moves {change} in a day, {cause}"


def _cause(bars: Bars, move: Array, at: int) -> str | None:
    ratio = np.exp(abs(move[at]))
    if min(abs(np.log(ratio / unit)) for unit in (100, 1000)) < 0.15:
        return "as a misplaced decimal point or a change of unit would"
    around = [row for row in range(max(at - 20, 1), min(at + 21, len(move))) if row != at]
    if around and abs(move[at]) < UNUSUAL * np.median(np.abs(move[around])):
        return None
    split, distance = nearest_split(move[at])
    volume = bars.columns.get("volume")
    # A move of a third or a half is more often news than a split, and news brings a rush of trading.
    is_news = split < 2 and volume is not None and bool(around) and volume[at] > 3 * np.median(volume[around])
    if distance < 0.04 and not is_news:
        return f"as an unrecorded {split:g}-for-1 {'split' if move[at] < 0 else 'reverse split'} would"
    return "which no recorded split or dividend explains" if ratio >= 1.9 else None


def _stale(bars: Bars) -> Iterator[tuple[int, int, str]]:
    starts = np.flatnonzero(np.diff(bars.close, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(bars.close))
    for start, length in np.column_stack([starts, lengths])[lengths >= STALE_DAYS].tolist():
        yield start + 1, start + length - 1, f"the close is stale: the same for {length} days"
