"""The two audits of what the data lacks: assets that left, and prices, rows or events."""

from collections.abc import Iterator

import numpy as np

from event_panel.audits import Audit, Finding
from event_panel.core.series import LONG_GAP, Array
from event_panel.core.text import counted
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.unmatched import large_losses
from event_panel.sources.cells.dates import local_days

# At the usual 4% a year, a panel with this many asset-years has an exit 19 times in 20.
ASSET_YEARS = 75
LATE = np.timedelta64(31, "D")
GAP = 5  # sessions in a row
NAMED = 100  # of a stream's identifiers that match no asset


def survivorship(dataset: Dataset) -> Audit:
    """Find a universe that nobody leaves, members without prices, and labels lost to delisting."""
    inputs = dataset.inputs
    first, last, histories = str(inputs.first_day), str(inputs.last_day), inputs.histories
    spells = [each for each in inputs.panel.spells if (each["start"] or "") <= last and (each["end"] or last) >= first]
    exits = {asset for asset, history in histories.items() if np.datetime64(history.last) < inputs.last_day - LATE}
    exits |= {each["asset"] for each in spells if (each["end"] or last) < last}
    years = sum(history.days for history in histories.values()) / 252
    findings = []
    if not exits and years >= ASSET_YEARS:
        detail = f"none of the {len(histories)} assets leaves in {years:,.0f} asset-years: all of them are survivors"
        findings.append(Finding(detail))
    for spell in spells:
        start = max(spell["start"] or first, first)
        if not spell["has_prices"]:
            findings.append(Finding("is in the universe, and has no prices", spell["asset"], start))
        elif spell["start"] and np.datetime64(histories[spell["asset"]].first) > np.datetime64(start) + LATE:
            detail = f"is a member from this day, and has no price before {histories[spell['asset']].first}"
            findings.append(Finding(detail, spell["asset"], start))
    lost = {asset: built["unlabelled"].get("delisted", 0) for asset, built in dataset.summaries.items()}
    has_label = dataset.recipe.label.is_given
    for asset in filter(lost.get, lost):
        detail = f"{lost[asset]} labels are lost to delisting: " * has_label + "its prices end with no delisting return"
        findings.append(Finding(detail, asset, histories[asset].last))
    missing = len({each["asset"] for each in spells if not each["has_prices"]})
    universe = f"{missing} members have no prices" if dataset.recipe.universe else "there is no universe file"
    labels = f" {sum(lost.values()):,} labels are lost to delisting," * has_label
    return Audit(f"{len(exits)} of {len(histories)} assets leave before the end,{labels} and {universe}.", findings)


def missing_events(dataset: Dataset) -> Audit:
    """Find gaps in prices and streams, and rules that never fire or fall silent."""
    findings, missing = [], 0
    for asset, labels in dataset.labels.items():
        gaps = np.diff(dataset.calendar.index(labels.date)) - 1
        missing += int(gaps.sum())
        for at in np.flatnonzero(gaps >= GAP):
            reused = ". If the ticker was reused, a universe file makes it two histories" * bool(gaps[at] > LONG_GAP)
            detail = f"no price for {gaps[at]} sessions, until {labels.date[at + 1]}{reused}"
            findings.append(Finding(detail, asset, str(labels.date[at])))
    count = sum(sum(built["events"].values()) for built in dataset.summaries.values())
    found = f"{counted(count, 'asset event')} from {counted(len(dataset.inputs.rules), 'rule')}"
    summary = f"The study has {found}, and {counted(missing, 'session')} without a price."
    findings += map(Finding, large_losses(dataset.recipe.prices, dataset.inputs, NAMED))
    return Audit(summary, [*findings, *_silent_rules(dataset), *_stream_gaps(dataset)])


def _silent_rules(dataset: Dataset) -> Iterator[Finding]:
    inputs = dataset.inputs
    fired: dict[str, list[Array]] = {rule.name: [] for rule in inputs.rules}
    for events in dataset.events.values():
        for code, name in enumerate(events.names):
            fired[name.partition(".")[0]].append(events.known_at[events.code == code])
    fired |= {f"macro {rule.name}": [dataset.macro.of_rule(rule.name).known_at] for rule in inputs.macro_rules}
    for name, instants in fired.items():
        days = np.unique(np.concatenate([np.empty(0, "M8[us]"), *instants]).astype("M8[D]"))
        waits = np.diff(days, append=inputs.last_day).astype(int)
        if not len(days):
            yield Finding(f"the rule {name} never fires")
        elif len(days) > 10 and waits[-1] > max(365, 3 * waits[:-1].max()):
            yield Finding(f"the rule {name} falls silent after this day", None, str(days[-1]))


def _stream_gaps(dataset: Dataset) -> Iterator[Finding]:
    """A gap is a wait far beyond the stream's own rhythm."""
    inputs = dataset.inputs
    for name, stream in inputs.streams.items():
        for asset in [None] if stream.market_wide else dataset.assets:
            last = inputs.last_day if asset is None else np.datetime64(inputs.histories[asset].last)
            days = np.unique(local_days(stream.rows_for(asset).known_at, dataset.calendar.timezone))
            days = days[days <= last]
            if not len(days):
                yield Finding(f"the stream {name} has no rows", asset)
            elif len(days) > 4:
                waits = np.diff(days, append=last).astype(int)
                usual, spread = np.median(waits), np.subtract(*np.quantile(waits, [0.75, 0.25]))
                for at in np.flatnonzero(waits > max(1.75 * usual + 12 * spread, 14)):
                    detail = f"the stream {name} has no row for {waits[at]} days, where {usual:.0f} are usual"
                    yield Finding(detail, asset, str(days[at]))
