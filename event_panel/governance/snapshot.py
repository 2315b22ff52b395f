"""Hashes of the dataset by asset and year, and where two datasets part. They give away no prices."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.errors import Fault
from event_panel.core.series import Array
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.reading import used_attributes
from event_panel.dataset.sequences import Events, canonical, rounded

KINDS = ("events", "labels", "sample rows")
# One vendor file may lag the others by a few days. What it adds later is not a change to the past.
LAG = np.timedelta64(7, "D")
_LABEL = np.dtype([("date", "<i8"), ("end_date", "<i8"), ("label", "i1"), ("forward_return", "<f4")])
_NOTHING = "-"


@dataclass(frozen=True)
class Snapshot:
    """Each asset has its `sequence_hash` and, for each year up to its `through`, the hashes of KINDS."""

    through: str  # the last day of the prices
    macro: dict[str, str]
    assets: dict[str, dict[str, Any]]
    frozen: str | None = None  # the last day that may no longer change, if that is before `through`
    macro_frozen: str | None = None  # the same for the macro calendar, if it ends even earlier

    @property
    def last_frozen(self) -> str:
        return self.frozen or self.through


def snapshot(dataset: Dataset) -> Snapshot:
    def of_asset(asset: str) -> dict[str, Any]:
        own_last = np.datetime64(dataset.inputs.histories[asset].last)
        through = min(frozen, own_last if last - own_last <= LAG else last)
        years, labels = _asset_years(dataset, asset, str(through)), dataset.labels(asset)
        hashes = {"through": str(through), "sequence_hash": built[asset]["sequence_hash"], "years": years}
        if attributes := _attributes(dataset, asset, str(through)):
            hashes["attributes"] = attributes
        if frozen < last:
            hashes["settling"] = digest(rounded(labels.forward_return[labels.end_date > frozen]))[:16]
        return hashes

    def take() -> Snapshot:
        covered = min(frozen, dataset.inputs.macro_through or frozen)
        macro = _event_years(dataset.macro.through(dataset.calendar.close_of(str(covered))))
        ends = str(frozen) if frozen < last else None, str(covered) if covered < frozen else None
        return Snapshot(str(last), macro, dataset.each(of_asset, "hashes"), *ends)

    last, frozen, built = dataset.inputs.last_day, dataset.frozen, dataset.build()
    return dataset.remember(Snapshot, take, frozen)


def past_digest(dataset: Dataset, through: str) -> str:
    """Of all the events and labels up to a day. Later data and later assets leave it alone."""
    years = dataset.each(lambda asset: _asset_years(dataset, asset, through), "hashes")
    macro = _event_years(dataset.macro.through(dataset.calendar.close_of(through)))
    return digest({asset: (own, _attributes(dataset, asset, through)) for asset, own in years.items() if own}, macro)


def data_changes(
    locked: Snapshot, dataset: Dataset, old_events: Callable[[str], Events | None], cells: Mapping[str, list[str]]
) -> Iterator[Fault]:
    """Where the dataset's frozen past is not the locked one.

    `old_events` gives an asset's locked events if they are at hand, and the macro calendar for ''. `cells` names
    each asset's prices that differ.
    """
    now = snapshot(dataset)
    if now.through < locked.last_frozen:
        yield Fault(f"the prices end on {now.through}, and were frozen through {locked.last_frozen}", key=("prices",))
        return
    close = dataset.calendar.close_of(locked.macro_frozen or locked.last_frozen)
    if years := _differing(locked.macro, _event_years(dataset.macro.through(close))):
        first = _first(old_events(""), dataset.macro, close)
        yield Fault(f"the calendar differs in {_listed(years)}{first}", key=("macro",))
    moved = [asset for asset, was in locked.assets.items() if now.assets.get(asset, was) != was]
    found = dataset.each(lambda asset: _differences(dataset, asset, locked.assets[asset], old_events), "lock", moved)
    for asset in sorted(locked.assets | now.assets):
        if asset not in now.assets:
            yield Fault(f"{asset}: was locked, and has no prices now")
        elif asset not in locked.assets:
            bars = dataset.inputs.bars(asset)
            if bars.member[bars.date <= np.datetime64(locked.last_frozen)].any():
                yield Fault(f"{asset}: was added after the lock, with prices from {bars.date[0]}")
        elif differences := [*found.get(asset, []), *cells.get(asset, [])]:
            yield Fault(f"{asset}: {'; '.join(differences)}")


def _differences(
    dataset: Dataset, asset: str, was: dict[str, Any], old_events: Callable[[str], Events | None]
) -> list[str]:
    now, found = _asset_years(dataset, asset, was["through"]), []
    for at, kind in enumerate(KINDS):
        before, after = ({year: row.split()[at] for year, row in each.items()} for each in (was["years"], now))
        if years := _differing(before, after):
            found.append(f"{kind} differ in {_listed(years)}")
            if kind == "events":
                found[-1] += _first(old_events(asset), dataset.events(asset), dataset.calendar.close_of(was["through"]))
    locked, attributes = was.get("attributes", {}), _attributes(dataset, asset, was["through"])
    return found + [f"its {name} differs" for name in locked if attributes.get(name, locked[name]) != locked[name]]


def _attributes(dataset: Dataset, asset: str, through: str) -> dict[str, str]:
    """For each attribute that the study uses, a hash of the asset's values up to a day."""
    if (table := dataset.inputs.attributes) is None:
        return {}
    rows = table.rows_for(asset)
    rows = rows.take(rows.known_at <= dataset.calendar.close_of(through))
    names = used_attributes(dataset.recipe, dataset.inputs.rules)
    return {name: digest(rows.known_at, rows.columns[name].tolist())[:16] for name in names}


def _asset_years(dataset: Dataset, asset: str, through: str) -> dict[str, str]:
    labels, samples, last = dataset.labels(asset), dataset.samples(asset), np.datetime64(through)
    ended = labels.resolved & (labels.end_date <= last)
    records = np.empty(np.count_nonzero(ended), _LABEL)
    records["date"], records["end_date"] = (labels.date[ended].view(np.int64), labels.end_date[ended].view(np.int64))
    records["label"], records["forward_return"] = labels.label[ended], rounded(labels.forward_return[ended])
    sampled = samples.date[samples.end_date <= last]
    kinds = (
        _event_years(dataset.events(asset).through(dataset.calendar.close_of(through))),
        _by_year(labels.date[ended], records.tobytes()),
        _by_year(sampled, sampled.view(np.int64).astype("<i8").tobytes()),
    )
    return {year: " ".join(each.get(year, _NOTHING) for each in kinds) for year in sorted(set().union(*kinds))}


def _event_years(events: Events) -> dict[str, str]:
    return _by_year(events.known_at, canonical(events))


def _by_year(times: Array, records: bytes) -> dict[str, str]:
    """The first 16 hex digits of SHA-256 over each year's records."""
    if not len(times):
        return {}
    years = np.arange(times[0].astype("M8[Y]"), times[-1].astype("M8[Y]") + 2)
    borders = (np.searchsorted(times, years.astype(times.dtype)) * (len(records) // len(times))).tolist()
    spans = zip(years.astype(str).tolist(), borders, borders[1:], strict=False)
    return {year: hashlib.sha256(records[start:stop]).hexdigest()[:16] for year, start, stop in spans if stop > start}


def _differing(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [year for year in sorted(before | after) if before.get(year, _NOTHING) != after.get(year, _NOTHING)]


def _listed(years: list[str]) -> str:
    is_run = len(years) > 3 and int(years[-1]) - int(years[0]) == len(years) - 1
    return f"every year from {years[0]} to {years[-1]}" if is_run else ", ".join(years)


def _first(old: Events | None, new: Events, close: np.datetime64) -> str:
    if old is None:
        return ""
    before, after = (
        set(zip(each.known_at.astype("M8[m]").astype(str).tolist(), each.event, map(str, each.value), strict=True))
        for each in (old.through(close), new.through(close))
    )
    if before == after:
        return ""
    time, name, _ = min(before ^ after)
    was, now = (any(event[:2] == (time, name) for event in each) for each in (before, after))
    what = "has another value" if was and now else "is gone" if was else "is new"
    return f" (first on {time.replace('T', ' ')} UTC: {name} {what})"
