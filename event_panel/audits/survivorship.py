"""A universe that nobody leaves, members without prices, and labels lost to delisting."""

import numpy as np

from event_panel.audits.finding import Finding
from event_panel.dataset.dataset import Dataset

# At the usual 4% a year, a panel with this many asset-years has an exit 19 times in 20.
ASSET_YEARS = 75
LATE = np.timedelta64(31, "D")


def survivorship(dataset: Dataset) -> tuple[str, list[Finding]]:
    inputs = dataset.inputs
    first, last, histories = str(inputs.first_day), str(inputs.last_day), inputs.histories
    spells = [each for each in inputs.panel.spells if (each["start"] or "") <= last and (each["end"] or last) >= first]
    exits = {asset for asset, history in histories.items() if np.datetime64(history.last) < inputs.last_day - LATE}
    exits |= {each["asset"] for each in spells if (each["end"] or last) < last}
    years = sum(history.days for history in histories.values()) / 252
    findings = []
    if not exits and years >= ASSET_YEARS:
        findings.append(
            Finding(
                f"none of the {len(histories)} assets leaves in {years:,.0f} asset-years: all of them are survivors"
            )
        )
    for spell in spells:
        start = max(spell["start"] or first, first)
        if not spell["has_prices"]:
            findings.append(Finding("is in the universe, and has no prices", spell["asset"], start))
        elif spell["start"] and np.datetime64(histories[spell["asset"]].first) > np.datetime64(start) + LATE:
            detail = f"is a member from this day, and has no price before {histories[spell['asset']].first}"
            findings.append(Finding(detail, spell["asset"], start))
    lost = {
        asset: count for asset, built in dataset.summaries.items() if (count := built["unlabelled"].get("delisted"))
    }
    findings += [
        Finding(
            f"{count} labels are lost to delisting: its prices end with no delisting return",
            asset,
            histories[asset].last,
        )
        for asset, count in lost.items()
    ]
    missing = len({each["asset"] for each in spells if not each["has_prices"]})
    universe = f"{missing} members have no prices" if dataset.recipe.universe else "there is no universe file"
    summary = (
        f"{len(exits)} of {len(histories)} assets leave before the end, {sum(lost.values()):,} labels are lost to"
        f" delisting, and {universe}."
    )
    return summary, findings
