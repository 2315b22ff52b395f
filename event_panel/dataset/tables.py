"""The dataset as Arrow tables."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from event_panel.core.series import PRICE_COLUMNS, Array, Calendar
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import PARTS
from event_panel.dataset.labels import REASONS, Labels
from event_panel.dataset.sequences import SCOPES, Events, first_session

Pieces = Iterator[dict[str, Any] | pa.RecordBatch]
INSTANT = pa.timestamp("us", "UTC")


def _text(names: Sequence[str | None], codes: Array) -> pa.Array:
    return pa.array(names, pa.string()).take(codes)


def _prices(dataset: Dataset) -> Pieces:
    given = {name for history in dataset.inputs.histories.values() for name in history.columns}
    names = ["close", *(name for name in PRICE_COLUMNS if name in given and name != "close")]
    for bars in map(dataset.inputs.bars, dataset.assets):
        unknown = np.full(len(bars.date), np.nan)
        columns = {name: pa.array(bars.columns.get(name, unknown), from_pandas=True) for name in names}
        yield {"asset": pa.repeat(bars.asset, len(bars.date)), "date": bars.date, **columns, "member": bars.member}


def events_table(asset: str, events: Events, calendar: Calendar) -> pa.RecordBatch:
    session = first_session(events.known_at, calendar)
    is_outside = (session == 0) | (session == len(calendar.date))
    return pa.record_batch(
        {
            "asset": pa.repeat(asset, len(events)),
            "known_at": pa.array(events.known_at, INSTANT),
            "event": _text(events.names, events.code),
            "value": pa.array(events.value, from_pandas=True),
            "scope": _text(SCOPES, events.is_macro.astype(np.int8)),
            "position": np.arange(len(events)),
            "session": pa.array(calendar.date.take(session, mode="clip"), mask=is_outside),
        }
    )


def _sequences(dataset: Dataset) -> Pieces:
    return (events_table(asset, dataset.sequences[asset], dataset.calendar) for asset in dataset.assets)


def labels_table(asset: str, labels: Labels) -> pa.RecordBatch:
    return pa.record_batch(
        {
            "asset": pa.repeat(asset, len(labels.date)),
            "date": labels.date,
            "end_date": labels.end_date,
            "forward_return": pa.array(labels.forward_return, from_pandas=True),
            "label": pa.array(labels.label, mask=~labels.resolved),
            "reason": _text(REASONS, labels.reason),
        }
    )


def _labels(dataset: Dataset) -> Pieces:
    return (labels_table(asset, labels) for asset, labels in dataset.labels.items())


def _hashes(dataset: Dataset) -> Pieces:
    hashes = [dataset.summaries[asset]["sequence_hash"] for asset in dataset.assets]
    yield {"asset": list(dataset.assets), "sequence_hash": hashes}


def _samples(dataset: Dataset) -> Pieces:
    groups = [(fold, part) for fold in dataset.folds for part in PARTS]
    for asset in dataset.assets:
        samples = dataset.samples(asset)
        held = [np.flatnonzero(fold.holds(part, samples.date, samples.end_date)) for fold, part in groups]
        rows = np.concatenate([np.empty(0, int), *held])
        group = np.repeat(np.arange(len(held)), np.array([len(each) for each in held], int))
        yield {
            "fold": _text([fold.name for fold, _ in groups], group),
            "part": _text([part for _, part in groups], group),
            "asset": pa.repeat(asset, len(rows)),
            "date": samples.date[rows],
            "end_date": samples.end_date[rows],
            "label": samples.label[rows],
        }


def _folds(dataset: Dataset) -> Pieces:
    borders = ("train_start", "validation_start", "test_start", "test_stop")
    yield {
        "fold": pa.array([fold.name for fold in dataset.folds], pa.string()),
        **{name: np.array([getattr(fold, name) for fold in dataset.folds], "datetime64[D]") for name in borders},
    }


DATASET_TABLES: dict[str, Callable[[Dataset], Pieces]] = {
    "prices": _prices,
    "sequences": _sequences,
    "labels": _labels,
    "hashes": _hashes,
    "samples": _samples,
    "folds": _folds,
}


def dataset_table(dataset: Dataset, name: str) -> pa.Table:
    pieces = DATASET_TABLES[name](dataset)
    return pa.Table.from_batches([pa.record_batch(piece) for piece in pieces])
