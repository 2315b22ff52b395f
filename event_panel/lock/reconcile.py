"""Reconciles the files as they are now with the locked inputs. The frozen past stands, and the files continue it."""

from dataclasses import dataclass, field, replace

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.errors import Fault
from event_panel.core.store import Lazy, Store
from event_panel.core.text import first_few
from event_panel.dataset.inputs import History, Inputs
from event_panel.lock.format import LateRow, Lock
from event_panel.lock.ledger import SHOWN, Entry, lock_entries, locked_digest
from event_panel.lock.locked_inputs import FORMAT, Index, LockedInputs
from event_panel.lock.records import Records, State
from event_panel.lock.revised_prices import reconcile_prices
from event_panel.lock.revised_rows import as_they_arrived, late_rows, reconcile_rows
from event_panel.lock.upgrades import is_read_anew
from event_panel.recipe import Recipe
from event_panel.sources import StreamTable
from event_panel.sources.exchanges import trading_calendar

CELLS_SHOWN = 3  # of one asset or stream
# The announcements and the attributes are kept among the streams, under these keys. The lock's hashes guard their past.
OTHER_TABLES = {"": "macro", "@attributes": "attributes"}


@dataclass
class Reconciled:
    """A change to the frozen past is taken over and listed, so that an amendment accepts that and nothing else."""

    files: Inputs  # as they were read
    inputs: Inputs  # as the study uses them
    stated: dict[str, StreamTable]  # the streams at the times that the files state
    late_rows: list[LateRow]
    changed_prices: dict[str, list[str]] = field(default_factory=dict)  # by asset
    changed_streams: list[Fault] = field(default_factory=list)
    revisions: list[str] = field(default_factory=list)  # of data that is not frozen
    rescaled: list[str] = field(default_factory=list)  # assets
    is_read_anew: bool = False  # the files are the locked ones, so every difference is a change

    def entries(self, records: Records) -> list[Entry]:
        """Return what the ledger is to be told. A list that is too long for it is kept with the records."""
        entries: list[Entry] = [{"kind": "rescaling", "assets": self.rescaled}] if self.rescaled else []
        if self.revisions:
            rest = {"all_in": records.keep_list(self.revisions)} if len(self.revisions) > SHOWN else {}
            entries.append({"kind": "revision", "changes": first_few(self.revisions, SHOWN), **rest})
        return entries

    def to_keep(self, lock: Lock, event_keys: dict[str, str]) -> LockedInputs:
        """Return these as the locked inputs of a lock."""
        files, used = (
            {asset: each.key for asset, each in side.histories.items()} for side in (self.files, self.inputs)
        )
        streams = {name: digest(table) for name, table in self.stated.items()}
        stream_files = {name: digest(table) for name, table in self.files.streams.items()}
        about = lock.digest, lock.data.last_frozen, lock.data.through
        index = Index(files, used, streams, event_keys, FORMAT, *about, stream_files, self.late_rows)
        tables = dict(zip(streams.values(), self.stated.values(), strict=True))
        bars = Lazy({*files.values(), *used.values()}, self.inputs.bars_by_key.__getitem__)
        return LockedInputs(index, bars, tables)


def reconcile(recipe: Recipe, files: Inputs, state: State, store: Store) -> Reconciled:
    lock, index = state.last_lock, state.inputs.index
    # Late rows are only ever added, so the longer list is the later one.
    late = lock.late_rows if lock and len(lock.late_rows) > len(index.late_rows) else index.late_rows
    found = Reconciled(files, files, dict(files.streams), list(late))
    if (macro := files.announced) is not None:
        found.stated[""] = StreamTable(False, macro.event, macro.known_at, {"value": macro.value}, {}, {})
    if files.attributes is not None:
        found.stated["@attributes"] = files.attributes
    if not state.entries:
        return found
    last = lock_entries(state.entries)[-1]
    last_frozen = str(last.get("frozen", last["through"]))
    frozen, given = index.frozen or last_frozen, recipe.prices.model_dump(mode="json")
    found.is_read_anew = is_read_anew(recipe, state.entries)
    if lock and all(lock.settings["prices"][name] == given[name] for name in ("exchange", "adjusted", "start")):
        _reconcile_prices(found, lock, state.inputs, frozen, store)
    assets = lock.data.assets if lock else index.as_read
    _reconcile_streams(found, list(assets), state.inputs, frozen, index.through or last["through"])
    found.inputs = replace(found.inputs, frozen=last_frozen)
    if index.lock not in (None, lock and lock.digest, locked_digest(state.entries)):
        found.changed_prices, found.changed_streams = {}, []  # the lock was extended in another home: its hashes decide
    return found


def _reconcile_prices(found: Reconciled, lock: Lock, locked: LockedInputs, frozen: str, store: Store) -> None:
    files, index = found.files, locked.index
    histories, cut = dict(files.histories), []
    for asset in sorted(files.histories.keys() & lock.data.assets.keys() & index.as_read.keys()):
        key = files.histories[asset].key
        if key == index.as_read[asset] == index.in_force[asset]:
            continue
        as_read, bars = locked.bars[index.as_read[asset]], locked.bars[index.in_force[asset]]
        if as_read is None or bars is None:
            continue
        if key != index.as_read[asset]:
            own_frozen = np.datetime64(min(lock.data.assets[asset]["through"], frozen))
            revised = reconcile_prices(as_read, bars, files.bars(asset), own_frozen, found.is_read_anew)
            bars = revised.bars
            found.changed_prices[asset] = first_few(revised.changes, CELLS_SHOWN)
            found.revisions += [f"{asset}: {each}" for each in revised.revisions]
            if revised.is_rescaled:
                found.rescaled.append(asset)
            if revised.is_cut:
                cut.append(asset)
        if digest(bars) != key:
            histories[asset] = History.of(bars, store.put(None, bars))
    if cut:
        assets = ", ".join(first_few(cut, CELLS_SHOWN))
        found.revisions.append(f"The first or last frozen days of {assets} are gone, and their locked prices stand")
    found.inputs = replace(found.inputs, histories=histories)
    if (first := found.inputs.first_day) < files.first_day:
        earlier, later = trading_calendar(files.calendar.exchange, first, files.first_day), files.calendar
        rows = earlier.date < later.date[0]
        date, close = np.append(earlier.date[rows], later.date), np.append(earlier.close[rows], later.close)
        found.inputs = replace(found.inputs, calendar=replace(later, date=date, close=close))


def _reconcile_streams(
    found: Reconciled, assets: list[str], locked: LockedInputs, frozen_day: str, through: str
) -> None:
    inputs = found.inputs
    frozen, read = inputs.calendar.close_of(frozen_day), inputs.calendar.close_of(through)
    for name, table in found.stated.items():
        key, read_key = locked.index.streams.get(name), digest(table)
        if key in (None, read_key) or (old := locked.streams[str(key)]) is None:
            continue
        if locked.index.stream_files.get(name) == read_key:
            found.stated[name] = old
        elif name in OTHER_TABLES:
            revisions = reconcile_rows(old.take(old.known_at > frozen), table, table.asset, frozen, read).revisions
            found.revisions += [f"{OTHER_TABLES[name]}: {each}" for each in revisions]
        else:
            rows = reconcile_rows(old, table, assets, frozen, read, found.is_read_anew)
            found.stated[name] = rows.table
            found.changed_streams += [
                Fault(each, key=("streams", name)) for each in first_few(rows.changes, CELLS_SHOWN)
            ]
            found.revisions += [f"{name}: {each}" for each in rows.revisions]
            _add_late_rows(found, name, rows.late)
    streams = {name: found.stated[name] for name in inputs.streams}
    for name in streams.keys() & {row["stream"] for row in found.late_rows}:
        streams[name] = as_they_arrived(streams[name], [row for row in found.late_rows if row["stream"] == name])
    found.inputs = replace(inputs, streams=streams)


def _add_late_rows(found: Reconciled, stream: str, rows: list[int]) -> None:
    inputs = found.inputs
    is_series = any(stream in rule.streams and not rule.spec.release for rule in (*inputs.rules, *inputs.macro_rules))
    known = {(row["asset"], row["stated"], row["row"]) for row in found.late_rows if row["stream"] == stream}
    for row in late_rows(stream, found.stated[stream], rows, inputs.last_known + np.timedelta64(1, "us"), is_series):
        if (row["asset"], row["stated"], row["row"]) not in known:
            outcome = f"is known from the close of {inputs.last_day}"
            if not row["arrived"]:
                outcome = "is left out, as a later one has replaced it"
            place = f"{stream}: {row['asset']} {row['stated'][:16]} UTC"
            found.revisions.append(f"{place}: the row came late, and {outcome}")
            found.late_rows.append(row)
