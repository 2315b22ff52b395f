"""Rows of large files, parked on disk by ticker until all the files are read."""

import pickle
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from event_panel.core.errors import writing
from event_panel.sources.observations import Observations


@dataclass(frozen=True)
class Parked:
    """A scratch file of rows. All of a ticker's rows are in one bucket, whichever file they came from."""

    file: str
    starts: dict[int, int]  # by bucket, where its rows begin


def park(blocks: Iterable[Observations], buckets: int, scratch: Path) -> Parked:
    parts: dict[int, list[Observations]] = {}
    for block in blocks:
        bucket = np.array([zlib.crc32(name.encode()) % buckets for name in block.tickers], np.uint16)[block.ticker]
        order, counts = np.argsort(bucket, kind="stable"), np.bincount(bucket)
        ordered, stops = block.take(order), np.cumsum(counts)
        for number in np.flatnonzero(counts).tolist():
            part = ordered.take(slice(stops[number] - counts[number], stops[number]))
            used, ticker = np.unique(part.ticker, return_inverse=True)
            named = replace(part, tickers=[block.tickers[at] for at in used], ticker=ticker.astype(np.int32))
            parts.setdefault(number, []).append(named)
    starts = {}
    with writing(scratch), NamedTemporaryFile(dir=scratch, delete=False) as file:
        for number, own in parts.items():
            starts[number] = file.tell()
            pickle.dump(own, file)
    return Parked(file.name, starts)


def bucket_rows(parked: Iterable[Parked], number: int) -> list[Observations]:
    blocks = []
    for each in parked:
        if number in each.starts:
            with Path(each.file).open("rb") as file:
                file.seek(each.starts[number])
                blocks += pickle.load(file)
    return blocks
