"""Pairs of rules that fire together, and assets given twice."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from event_panel.audits import Audit, Finding
from event_panel.dataset.dataset import Dataset

TOGETHER, FEWEST = 0.7, 5
WEEK = 6  # days of returns that are compared at a time


def redundancy(dataset: Dataset) -> Audit:
    names = sorted({name for built in dataset.summaries.values() for name in built["events"]})
    rank = {name: at for at, name in enumerate(names)}
    both = np.zeros((len(names), len(names)))
    for events in dataset.events.values():
        instants, row = np.unique(events.known_at, return_inverse=True)
        fires = np.zeros((len(instants), len(names)), np.float32)
        fires[row, np.array([rank.get(name, 0) for name in events.names], int)[events.code]] = 1
        both += fires.T @ fires
    either = both.diagonal() + both.diagonal()[:, None] - both
    share = np.triu(both / np.maximum(either, 1), 1)
    findings = []
    for a, b in np.argwhere((share >= TOGETHER) & (both >= FEWEST)):
        times = f"{both[a, b]:,.0f} of the {either[a, b]:,.0f} times that either does"
        findings.append(Finding(f"{names[a]} and {names[b]} fire together {times}"))
    twins = list(_twins(dataset))
    summary = f"Pairs of assets with the same returns: {len(twins)}."
    if share.any():
        a, b = np.unravel_index(share.argmax(), share.shape)
        summary = f"The closest events, {names[a]} and {names[b]}, share {share.max():.0%} of their firings. {summary}"
    return Audit(summary, findings + twins)


def _twins(dataset: Dataset) -> Iterator[Finding]:
    """Assets that share stretches of rounded returns are compared in full, so the cost stays linear."""
    returns, holders = {}, defaultdict(list)
    for asset in dataset.assets:
        bars = dataset.inputs.bars(asset)
        session, move = dataset.calendar.index(bars.date)[1:], np.diff(np.log(bars.close))
        returns[asset] = session.astype(np.int32), move.astype(np.float32)
        for at in np.flatnonzero(session[: max(len(session) - WEEK, 0)] % 40 == 0):
            steps = np.rint(move[at : at + WEEK] * 1000).astype(int)
            if np.count_nonzero(steps) > WEEK / 2:
                holders[session[at], steps.tobytes()].append(asset)
    for first, second in Counter(pair for assets in holders.values() for pair in combinations(assets[:50], 2)):
        _, own, other = np.intersect1d(returns[first][0], returns[second][0], return_indices=True)
        same = np.abs(returns[first][1][own] - returns[second][1][other]) < 1e-3
        if same.mean() > 0.8:
            detail = f"has the same returns as {first} on {same.sum():,} of their {len(same):,} shared days"
            yield Finding(detail, second)
