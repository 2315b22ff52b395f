"""The inputs that a locked study uses: its frozen past, continued by the files as they are now."""

from dataclasses import dataclass, field, replace

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.errors import Fault
from event_panel.core.series import Bars
from event_panel.core.text import first_few
from event_panel.dataset.inputs import History, Inputs
from event_panel.governance.frozen_prices import continue_prices
from event_panel.governance.late_rows import LateRow, as_they_arrived, continue_rows, late_row
from event_panel.governance.lock import Lock
from event_panel.governance.locked_inputs import Index, LockedInputs
from event_panel.recipe import Recipe
from event_panel.sources import StreamTable
from event_panel.sources.exchanges import trading_calendar

SHOWN = 3  # cells of one asset or stream
ANNOUNCEMENTS = ""  # their name among the streams


@dataclass
class Continuation:
    """A change to the frozen past is taken over and listed, so that an amendment accepts that and nothing else."""

    files: Inputs
    inputs: Inputs
    stated: dict[str, StreamTable]  # the streams at the times that the files state
    continues: Index  # of the locked inputs that the rest was compared with
    late_rows: list[LateRow] = field(default_factory=list)
    changed_prices: dict[str, list[str]] = field(default_factory=dict)  # by asset
    changed_streams: list[Fault] = field(default_factory=list)
    revisions: list[str] = field(default_factory=list)  # since the lock was last held
    rescaled: list[str] = field(default_factory=list)  # likewise


def continuation(recipe: Recipe, files: Inputs, lock: Lock | None, locked: LockedInputs) -> Continuation:
    found = Continuation(files, files, dict(files.streams), locked.index)
    if (macro := files.announced) is not None:
        found.stated[ANNOUNCEMENTS] = StreamTable(False, macro.event, macro.known_at, {"value": macro.value}, {}, {})
    if lock is None:
        return found
    given = recipe.prices.model_dump(mode="json")
    if all(lock.settings["prices"][name] == given[name] for name in ("exchange", "adjusted", "start")):
        _continue_prices(found, lock, locked)
    _continue_streams(found, lock, locked)
    found.inputs = replace(found.inputs, frozen=lock.data.last_frozen)
    if locked.index.lock not in (None, lock.digest):  # the lock was extended in another home, so its hashes decide
        found.changed_prices, found.changed_streams = {}, []
    return found


def _continue_prices(found: Continuation, lock: Lock, locked: LockedInputs) -> None:
    files, index = found.files, locked.index
    histories, cut = dict(files.histories), []
    for asset in sorted(files.histories.keys() & lock.data.assets.keys()):
        key = files.histories[asset].key
        if key == index.as_read.get(asset) == index.in_force.get(asset):
            continue
        as_read, bars = locked.get(Bars, index.as_read.get(asset)), locked.get(Bars, index.in_force.get(asset))
        if as_read is None or bars is None:
            continue
        if key != index.as_read[asset]:
            frozen = np.datetime64(min(lock.data.assets[asset]["through"], index.frozen or lock.data.last_frozen))
            continued = continue_prices(as_read, bars, files.bars(asset), frozen)
            bars = continued.bars
            found.changed_prices[asset] = first_few(continued.changes, SHOWN)
            found.revisions += [f"{asset}: {each}" for each in continued.revisions]
            if continued.is_rescaled:
                found.rescaled.append(asset)
            if continued.is_cut:
                cut.append(asset)
        if digest(bars) != key:
            histories[asset] = History.keep(bars, files.store)
    if cut:
        assets = ", ".join(first_few(cut, SHOWN))
        found.revisions.append(f"The first or last frozen days of {assets} are gone, and their locked prices stand")
    found.inputs = replace(found.inputs, histories=histories)
    if (first := found.inputs.first_day) < files.first_day:
        earlier, later = trading_calendar(files.calendar.exchange, first, files.first_day), files.calendar
        rows = earlier.date < later.date[0]
        date, close = np.append(earlier.date[rows], later.date), np.append(earlier.close[rows], later.close)
        found.inputs = replace(found.inputs, calendar=replace(later, date=date, close=close))


def _continue_streams(found: Continuation, lock: Lock, locked: LockedInputs) -> None:
    inputs = found.inputs
    frozen = inputs.calendar.close_of(locked.index.frozen or lock.data.last_frozen)
    read = inputs.calendar.close_of(locked.index.through or lock.data.through)
    arrival = inputs.last_known + np.timedelta64(1, "us")
    series = {name for rule in (*inputs.rules, *inputs.macro_rules) if not rule.spec.release for name in rule.streams}
    found.late_rows = list(lock.late_rows)
    for name, table in found.stated.items():
        key, read_key = locked.index.streams.get(name), digest(table)
        if key == read_key or (old := locked.get(StreamTable, key)) is None:
            continue
        if locked.index.stream_files.get(name) == read_key:
            found.stated[name] = old
            continue
        if name == ANNOUNCEMENTS:  # the lock's hashes guard their frozen past
            revisions = continue_rows(old.take(old.known_at > frozen), table, table.asset, frozen, read).revisions
            found.revisions += [f"macro: {each}" for each in revisions]
            continue
        rows = continue_rows(old, table, lock.data.assets, frozen, read)
        found.stated[name] = rows.table
        found.changed_streams += [Fault(each, key=("streams", name)) for each in first_few(rows.changes, SHOWN)]
        found.revisions += [f"{name}: {each}" for each in rows.revisions]
        for at in rows.late:
            row = late_row(name, rows.table, at, arrival, name in series)
            if any(row | {"arrived": each["arrived"]} == each for each in lock.late_rows):
                continue
            if row["arrived"]:
                outcome = f"is known from the close of {inputs.last_day}"
            else:
                outcome = "is left out, as a later one has replaced it"
            found.revisions.append(f"{name}: {row['asset']} {row['stated'][:16]} UTC: the row came late, and {outcome}")
            found.late_rows.append(row)
    streams = {name: found.stated[name] for name in inputs.streams}
    for name in streams.keys() & {row["stream"] for row in found.late_rows}:
        streams[name] = as_they_arrived(streams[name], [row for row in found.late_rows if row["stream"] == name])
    found.inputs = replace(inputs, streams=streams)
