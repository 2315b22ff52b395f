"""Hashes of the dataset by asset and year, and where two datasets part. They give away no prices."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.errors import Fault
from event_panel.core.series import Array, StreamRows
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.sequences import Events, canonical, rounded
from event_panel.lock.format import Hashes
from event_panel.sources.known_at import AFTER_CLOSE

KINDS = ("events", "labels", "sample rows")
# One vendor file may lag the others by a few days. What it adds later is not a change to the past.
LAG = np.timedelta64(7, "D")
_LABEL = np.dtype([("date", "<i8"), ("end_date", "<i8"), ("label", "i1"), ("forward_return", "<f4")])
_NOTHING = "-"
OldEvents = Mapping[
    str, Events | None
]  # the locked ones by asset, as far as the store has them; the macro calendar under ''


def take_hashes(dataset: Dataset, attributes: Sequence[str]) -> Hashes:
    """Return the hashes that a lock would hold now. `attributes` names the columns that the study uses.

    Each asset has its `sequence_hash` and, for each year up to its `through`, the hashes of KINDS. Where they apply, it
    also has hashes of its `attributes`, of its `membership`, of its rows `after_close`, and of the data that is still
    `settling`.
    """

    def of_asset(asset: str) -> dict[str, Any]:
        own_last = np.datetime64(dataset.inputs.histories[asset].last)
        through = str(min(frozen, own_last if last - own_last <= LAG else last))
        hashes = {"through": through, "sequence_hash": dataset.summaries[asset]["sequence_hash"]}
        hashes["years"] = _asset_years(dataset, asset, through)
        standing = _standing(dataset, asset, attributes, through)
        if frozen < last:
            labels = dataset.labels[asset]
            settling: list[Any] = [rounded(labels.forward_return[labels.end_date > frozen])]
            if (latest := _standing(dataset, asset, attributes, str(last))) != standing:
                settling.append(latest)
            hashes["settling"] = digest(*settling)[:16]
        return hashes | standing

    def take() -> Hashes:
        covered = min(frozen, dataset.inputs.macro_through or frozen)
        macro = _event_years(dataset.macro.through(dataset.calendar.close_of(str(covered))))
        ends = str(frozen) if frozen < last else None, str(covered) if covered < frozen else None
        return Hashes(str(last), macro, dataset.each(of_asset, "hashes"), *ends, _factor_hashes(dataset, str(frozen)))

    last, frozen = dataset.inputs.last_day, dataset.frozen
    return dataset.remember(Hashes, take, frozen, attributes)


def are_alike(locked: Hashes, now: Hashes) -> bool:
    """Whether nothing has been added to the data. The hashes that older locks lack do not count."""

    def extent(hashes: Hashes) -> Hashes:
        assets = {
            asset: own | {"membership": None, "after_close": None, "attributes": sorted(own.get("attributes", ()))}
            for asset, own in hashes.assets.items()
        }
        return replace(hashes, assets=assets)

    return extent(locked) == extent(now)


def digest_through(dataset: Dataset, attributes: Sequence[str], through: str) -> str:
    """Return a digest of all that the effects read up to a day. Later data and later assets leave it alone."""

    def of_asset(asset: str) -> str | None:
        bars = dataset.inputs.bars(asset)
        bars, events = bars.take(bars.date <= np.datetime64(through)), canonical(dataset.events[asset].through(close))
        breaks = [day for day in bars.breaks if day <= through]
        standing = _standing(dataset, asset, attributes, through)
        return digest(bars.date, bars.close, breaks, events, standing) if len(bars.date) else None

    close = dataset.calendar.close_of(through)
    assets = {asset: each for asset, each in dataset.each(of_asset, "hashes").items() if each}
    factors = [_factor_years(dataset, through)] if dataset.inputs.factors else []
    return digest(assets, canonical(dataset.macro.through(close)), *factors)


def data_changes(
    locked: Hashes, now: Hashes, dataset: Dataset, old_events: OldEvents, cells: Mapping[str, list[str]]
) -> Iterator[Fault]:
    """Yield each place where the dataset's frozen past is not the locked one.

    `cells` names each asset's prices that differ.
    """
    if now.through < locked.last_frozen:
        yield Fault(f"the prices end on {now.through}, and were frozen through {locked.last_frozen}", key=("prices",))
        return
    close = dataset.calendar.close_of(locked.macro_frozen or locked.last_frozen)
    if years := _differing(locked.macro, _event_years(dataset.macro.through(close))):
        first = _first(old_events.get(""), dataset.macro, close)
        yield Fault(f"the calendar differs in {_listed(years)}{first}", key=("macro",))
    if locked.factors and now.factors:
        was = {year: each for year, each in locked.factors.items() if year.isdigit()}
        if years := _differing(was, _factor_years(dataset, locked.factors["through"])):
            yield Fault(f"the returns differ in {_listed(years)}", key=("factors",))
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


def _differences(dataset: Dataset, asset: str, was: dict[str, Any], old_events: OldEvents) -> list[str]:
    now, found = _asset_years(dataset, asset, was["through"]), []
    for at, kind in enumerate(KINDS):
        before, after = ({year: row.split()[at] for year, row in each.items()} for each in (was["years"], now))
        if years := _differing(before, after):
            name = "returns" if kind == "labels" and not dataset.recipe.label.is_given else kind
            found.append(f"{name} differ in {_listed(years)}")
            if kind == "events":
                found[-1] += _first(
                    old_events.get(asset), dataset.events[asset], dataset.calendar.close_of(was["through"])
                )
    if "membership" in was and was["membership"] != _membership(dataset, asset, was["through"]):
        found.append("its membership of the universe differs")
    if "after_close" in was and was["after_close"] != _after_close(dataset, asset, was["through"]):
        found.append("other rows of its streams are flagged as after the close")
    for name, locked in was.get("attributes", {}).items():
        rows = _attribute_rows(dataset, asset, name, was["through"])
        # Format 2 also hashed the rows that repeat the value in force.
        if rows is not None and locked not in (_rows_hash(rows, name), _rows_hash(_without_repeats(rows, name), name)):
            found.append(f"its {name} differs")
    return found


def _standing(dataset: Dataset, asset: str, attributes: Sequence[str], through: str) -> dict[str, Any]:
    """Return hashes of what an asset has been up to a day: its `membership`, `after_close` rows and `attributes`."""
    hashes: dict[str, Any] = {}
    if dataset.recipe.universe:
        hashes["membership"] = _membership(dataset, asset, through)
    if any(spec.session or "time" in spec.columns for spec in dataset.recipe.streams.values()):
        hashes["after_close"] = _after_close(dataset, asset, through)
    for name in attributes:
        if (rows := _attribute_rows(dataset, asset, name, through)) is not None:
            hashes.setdefault("attributes", {})[name] = _rows_hash(_without_repeats(rows, name), name)
    return hashes


def _membership(dataset: Dataset, asset: str, through: str) -> str:
    """Return a hash of the days on which the asset joined or left the universe, and of its delisting return."""
    bars = dataset.inputs.bars(asset)
    turns = bars.date[np.diff(bars.member, prepend=False) & (bars.date <= np.datetime64(through))]
    has_return = bars.delisting_return is not None and (bars.delisted_on or "9999") <= through
    return digest(turns, (bars.delisted_on, bars.delisting_return) if has_return else None)[:16]


def _after_close(dataset: Dataset, asset: str, through: str) -> str:
    """Return a hash of the times of its rows that are flagged as after the close. The flag moves an event's day 0."""
    close, streams = dataset.calendar.close_of(through), dataset.inputs.stream_rows(asset, dataset.inputs.streams)
    flagged = (rows.known_at[rows.columns[AFTER_CLOSE] > 0] for rows in streams.values() if AFTER_CLOSE in rows.columns)
    return digest(sorted(time for times in flagged for time in times[times <= close].view(np.int64).tolist()))[:16]


def _factor_hashes(dataset: Dataset, frozen: str) -> dict[str, str] | None:
    """The factor files may end before the prices do. Their later rows are then new data, and no change."""
    if (factors := dataset.inputs.factors) is None:
        return None
    through = min(frozen, str(factors.date[-1]))
    settling = digest(factors.between(through, dataset.inputs.last_day))[:16]
    return _factor_years(dataset, through) | {"through": through, "settling": settling}


def _factor_years(dataset: Dataset, through: str) -> dict[str, str]:
    assert dataset.inputs.factors is not None
    rows = dataset.inputs.factors.between(dataset.inputs.first_day, through)
    records = np.column_stack([rows.date.view(np.int64), *map(rounded, rows.columns.values())])
    return _by_year(rows.date, records.astype("<f8").tobytes())


def _attribute_rows(dataset: Dataset, asset: str, name: str, through: str) -> StreamRows | None:
    if (table := dataset.inputs.attributes) is None or name not in table.columns:
        return None
    rows = table.rows_for(asset)
    return rows.take(rows.known_at <= dataset.calendar.close_of(through))


def _without_repeats(rows: StreamRows, name: str) -> StreamRows:
    values = rows.columns[name].astype(str)
    return rows.take(np.append(True, values[1:] != values[:-1])[: len(values)])


def _rows_hash(rows: StreamRows, name: str) -> str:
    return digest(rows.known_at, rows.columns[name].tolist())[:16]


def _asset_years(dataset: Dataset, asset: str, through: str) -> dict[str, str]:
    labels, samples, last = dataset.labels[asset], dataset.samples(asset), np.datetime64(through)
    ended = ~np.isnan(labels.forward_return) & (labels.end_date <= last)
    records = np.empty(np.count_nonzero(ended), _LABEL)
    records["date"], records["end_date"] = (labels.date[ended].view(np.int64), labels.end_date[ended].view(np.int64))
    records["label"], records["forward_return"] = labels.label[ended], rounded(labels.forward_return[ended])
    sampled = samples.date[samples.end_date <= last]
    kinds = (
        _event_years(dataset.events[asset].through(dataset.calendar.close_of(through))),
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
