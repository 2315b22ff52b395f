"""Gaps in prices and streams, and rules that never fire or fall silent."""

from collections.abc import Iterator

import numpy as np

from event_panel.audits.finding import Finding, day, local
from event_panel.core.series import LONG_GAP, Array
from event_panel.core.text import counted
from event_panel.dataset.dataset import Dataset

GAP = 5  # sessions in a row


def missing_events(dataset: Dataset) -> tuple[str, list[Finding]]:
    inputs, findings, missing = dataset.inputs, [], 0
    fired: dict[str, list[Array]] = {rule.name: [] for rule in inputs.rules}
    for asset in dataset.assets:
        date, events = dataset.labels[asset].date, dataset.events[asset]
        gaps = np.diff(dataset.calendar.index(date)) - 1
        missing += int(gaps.sum())
        for at in np.flatnonzero(gaps >= GAP):
            reused = ". If the ticker was reused, a universe file makes it two histories" * bool(gaps[at] > LONG_GAP)
            findings.append(
                Finding(f"no price for {gaps[at]} sessions, until {date[at + 1]}{reused}", asset, day(date[at]))
            )
        for code, name in enumerate(events.names):
            fired[name.partition(".")[0]].append(events.known_at[events.code == code].astype("M8[D]"))
    for rule in inputs.macro_rules:
        own = [name.partition(".")[0] == rule.name for name in dataset.macro.event]
        fired[f"macro {rule.name}"] = [dataset.macro.known_at[own].astype("M8[D]")]
    for name, pieces in fired.items():
        days = np.unique(np.concatenate([np.empty(0, "M8[D]"), *pieces]))
        if not len(days):
            findings.append(Finding(f"the rule {name} never fires"))
        elif len(days) > 10 and (inputs.last_day - days[-1]).astype(int) > max(
            365, 3 * np.diff(days).max().astype(int)
        ):
            findings.append(Finding(f"the rule {name} falls silent after this day", None, day(days[-1])))
    findings += _stream_gaps(dataset)
    count = sum(sum(built["events"].values()) for built in dataset.summaries.values())
    found = f"{counted(count, 'asset event')} from {counted(len(inputs.rules), 'rule')}"
    return f"The study has {found}, and {counted(missing, 'session')} without a price.", findings


def _stream_gaps(dataset: Dataset) -> Iterator[Finding]:
    """A gap is a wait far beyond the stream's own rhythm."""
    inputs = dataset.inputs
    for name, stream in inputs.streams.items():
        owners = (
            {None: str(inputs.last_day)} if stream.market_wide else {a: h.last for a, h in inputs.histories.items()}
        )
        for asset, last in owners.items():
            days = np.unique(local(dataset, stream.rows_for(asset).known_at))
            days = days[days <= np.datetime64(last)]
            if not len(days):
                yield Finding(f"the stream {name} has no rows", asset)
            elif len(days) > 4:
                waits = np.diff(days, append=np.datetime64(last)).astype(int)
                usual, spread = np.median(waits), np.subtract(*np.quantile(waits, [0.75, 0.25]))
                for at in np.flatnonzero(waits > max(1.75 * usual + 12 * spread, 14)):
                    detail = f"the stream {name} has no row for {waits[at]} days, where {usual:.0f} are usual"
                    yield Finding(detail, asset, day(days[at]))
