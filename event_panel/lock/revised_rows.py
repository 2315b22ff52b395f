"""A stream's locked rows, continued by a newer file. A row for a frozen time is known from its arrival (6.2.1)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from event_panel.core.digest import digest
from event_panel.core.series import Array
from event_panel.core.text import counted
from event_panel.dataset.dataset import SETTLING
from event_panel.lock.format import LateRow
from event_panel.sources import StreamTable
from event_panel.sources.known_at import AFTER_CLOSE


@dataclass
class RevisedRows:
    table: StreamTable  # at the times that the files state
    late: list[int] = field(default_factory=list)  # its rows that are new, and for a frozen time
    changes: list[str] = field(default_factory=list)  # to the frozen past, which `table` has taken over
    revisions: list[str] = field(default_factory=list)


def reconcile_rows(
    old: StreamTable,
    now: StreamTable,
    assets: Iterable[str],
    frozen: np.datetime64,
    read: np.datetime64,
    is_read_anew: bool = False,
) -> RevisedRows:
    """`assets` are the locked ones. `frozen` and `read` are the instants up to which `old` is frozen, and was used."""
    gone, new = _unmatched(old, now)
    is_frozen = old.known_at <= frozen
    # A vendor's window drops its first rows, and a download may stop short.
    first, last = (now.known_at.min(), now.known_at.max()) if len(now.known_at) else (frozen, frozen)
    is_outside = (old.known_at < first) | ((old.known_at > last) & (old.known_at > frozen - SETTLING))
    stands = gone & is_frozen & is_outside & (is_frozen & ~gone).any()
    found = RevisedRows(_with_rows(now, old.take(stands)))
    if stands.any():
        gone, new = _unmatched(old, found.table)
        found.revisions.append(f"the file lacks {counted(stands.sum(), 'frozen row')}, which stand as locked")
    now = found.table
    new &= _is_among(now.asset, ["", *assets])
    # If an asset lost a frozen row, its new rows are treated as edits. Rows before the first are a longer history.
    is_change = _is_among(now.asset, old.asset[gone & is_frozen]) | (now.known_at < np.append(old.known_at, read).min())
    is_change |= is_read_anew
    found.late = np.flatnonzero(new & (now.known_at <= frozen) & ~is_change).tolist()
    found.changes = _told(old.take(gone & is_frozen), now.take(new & (now.known_at <= frozen) & is_change))
    settling = (gone & ~is_frozen & (old.known_at <= read), new & (now.known_at > frozen) & (now.known_at <= read))
    found.revisions += _told(old.take(settling[0]), now.take(settling[1]))
    return found


def late_rows(
    stream: str, table: StreamTable, rows: list[int], arrival: np.datetime64, is_series: bool
) -> Iterator[LateRow]:
    """Describe some rows as late. If rules read the stream as a series, one that a later row replaced is left out."""
    known = table.take(table.known_at <= arrival)
    for at in rows:
        asset, stated = table.asset[at], table.known_at[at]
        arrived = None if is_series and known.rows_for(asset).known_at[-1] > stated else str(arrival)
        yield LateRow(stream=stream, asset=asset, stated=str(stated), row=_row_digest(table, at), arrived=arrived)


def as_they_arrived(table: StreamTable, late: list[LateRow]) -> StreamTable:
    """Return the table with each late row at the time of its arrival, or left out."""
    arrivals = {(row["asset"], row["stated"], row["row"]): row["arrived"] for row in late}
    known_at, stated = table.known_at.copy(), np.array([row["stated"] for row in late], table.known_at.dtype)
    for at in np.flatnonzero(np.isin(known_at, stated)).tolist():
        if (row := (table.asset[at], str(known_at[at]), _row_digest(table, at))) in arrivals:
            known_at[at] = np.datetime64(arrivals[row] or "NaT")
    return _in_order(replace(table, known_at=known_at).take(~np.isnat(known_at)))


def _is_among(assets: Array, some: Iterable[str]) -> Array:
    """numpy's `isin` would compare each pair of texts."""
    import pandas as pd

    return np.asarray(pd.Index(assets, dtype=object).isin(set(some)))


def _unmatched(old: StreamTable, now: StreamTable) -> tuple[Array, Array]:
    """Which rows of each the other lacks, by the columns that both have."""
    import pandas as pd

    def hashes(table: StreamTable) -> Any:
        columns = {name: table.columns[name] for name in old.columns if name in now.columns}
        rows = pd.DataFrame({"@asset": table.asset, "@known": table.known_at, **columns})
        return pd.util.hash_pandas_object(rows, index=False)

    before, after = hashes(old), hashes(now)
    return ~before.isin(after).to_numpy(), ~after.isin(before).to_numpy()


def _with_rows(table: StreamTable, more: StreamTable) -> StreamTable:
    if not len(more.known_at):
        return table
    columns = {
        name: np.append(more.columns.get(name, np.full(len(more.known_at), None, values.dtype)), values)
        for name, values in table.columns.items()
    }
    asset, known_at = np.append(more.asset, table.asset), np.append(more.known_at, table.known_at)
    return _in_order(replace(table, asset=asset, known_at=known_at, columns=columns))


def _in_order(table: StreamTable) -> StreamTable:
    return table.take(np.lexsort((table.known_at, table.asset.astype(str))))


def _told(gone: StreamTable, new: StreamTable) -> list[str]:
    before, after = (
        {f"{asset} {time.astype('M8[m]')} UTC".strip(): at for at, (asset, time) in enumerate(places)}
        for places in (zip(each.asset, each.known_at, strict=True) for each in (gone, new))
    )
    told = []
    for place in sorted(before | after):
        if place in before and place in after:
            was, now = _values(gone, before[place]), _values(new, after[place])
            moved = [name for name in was if was[name] != now.get(name, was[name])]
            told += [f"{place}: {name} was {was[name]}, and is now {now[name]}" for name in moved]
        else:
            told.append(f"{place}: the row is {'gone' if place in before else 'new'}")
    return told


def _values(table: StreamTable, at: int) -> dict[str, str]:
    return {name: str(values[at]) for name, values in table.columns.items()}


def _row_digest(table: StreamTable, at: int) -> str:
    return digest({name: value for name, value in _values(table, at).items() if name != AFTER_CLOSE})[:16]
