"""Unexplained splits, misplaced decimal points and stale prices, with the labels that they touch."""

from collections.abc import Iterator

import numpy as np

from event_panel.audits.finding import Finding, day
from event_panel.dataset import Dataset
from event_panel.series import LONG_GAP, Array, Bars

SPLITS = (1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 50)
STALE_DAYS = 10
UNUSUAL = 8  # times the asset's median move in the weeks around


def price_jumps(dataset: Dataset) -> tuple[str, list[Finding]]:
    findings, touched, labelled = [], 0, 0
    for asset in dataset.assets:
        bars, labels = dataset.inputs.bars(asset), dataset.labels(asset)
        any_fault = np.zeros(len(bars.date), bool)
        for first, last, detail in (*_jumps(bars, dataset.calendar.index(bars.date)), *_stale(bars)):
            spanning = (
                labels.resolved & (labels.date < bars.date[last]) & (labels.end_date >= bars.date[first])
            )
            any_fault |= spanning
            findings.append(
                Finding(f"{detail}; {spanning.sum()} labels span it", asset, day(bars.date[first]))
            )
        touched, labelled = touched + int(any_fault.sum()), labelled + int(labels.resolved.sum())
    return f"{len(findings):,} jumps or stale stretches touch {touched:,} of {labelled:,} labels.", findings


def _jumps(bars: Bars, session: Array) -> Iterator[tuple[int, int, str]]:
    move = np.diff(np.log(bars.close))
    for at in np.flatnonzero((np.abs(move) > np.log(1.44)) & (np.diff(session) <= LONG_GAP + 1)):
        around = np.abs(np.delete(move[max(at - 20, 0) : at + 21], min(at, 20)))
        ratio = np.exp(abs(move[at]))
        split = min(SPLITS, key=lambda each: abs(np.log(ratio / each)))
        if min(abs(np.log(ratio / unit)) for unit in (100, 1000)) < 0.15:
            cause = "as a misplaced decimal point or a change of unit would"
        elif len(around) and abs(move[at]) < UNUSUAL * np.median(around):
            continue
        elif abs(np.log(ratio / split)) < (0.04 if split >= 2 else 0.025):
            cause = f"as an unrecorded {split:g}-for-1 {'split' if move[at] < 0 else 'reverse split'} would"
        elif ratio >= 1.9:
            cause = "which no recorded split or dividend explains"
        else:
            continue
        yield at + 1, at + 1, f"the close moves {np.expm1(move[at]):+.0%} in a day, {cause}"


def _stale(bars: Bars) -> Iterator[tuple[int, int, str]]:
    starts = np.flatnonzero(np.diff(bars.close, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(bars.close))
    for start, length in zip(starts[lengths >= STALE_DAYS], lengths[lengths >= STALE_DAYS], strict=True):
        yield start + 1, start + length - 1, f"the close is stale: the same for {length} days"
