"""The dataset as Arrow tables."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from event_panel.core.series import PRICE_COLUMNS, Array
from event_panel.dataset.dataset import Dataset
from event_panel.dataset.folds import PARTS
from event_panel.dataset.labels import REASONS
from event_panel.dataset.sequences import SCOPES, Events

Pieces = Iterator[dict[str, Any] | pa.RecordBatch]
PREVIEW = 5
INSTANT = pa.timestamp("us", "UTC")


def _text(names: Sequence[str | None], codes: Array) -> pa.Array:
    return pa.array(names, pa.string()).take(codes)


def _prices(dataset: Dataset, assets: Sequence[str]) -> Pieces:
    given = {name for history in dataset.inputs.histories.values() for name in history.columns}
    names = ["close", *(name for name in PRICE_COLUMNS if name in given and name != "close")]
    for bars in map(dataset.inputs.bars, assets):
        unknown = np.full(len(bars.date), np.nan)
        columns = {name: pa.array(bars.columns.get(name, unknown), from_pandas=True) for name in names}
        yield {"asset": pa.repeat(bars.asset, len(bars.date)), "date": bars.date, **columns, "member": bars.member}


def events_table(asset: str, events: Events) -> pa.RecordBatch:
    return pa.record_batch(
        {
            "asset": pa.repeat(asset, len(events)),
            "known_at": pa.array(events.known_at, INSTANT),
            "event": _text(events.names, events.code),
            "value": pa.array(events.value, from_pandas=True),
            "scope": _text(SCOPES, events.is_macro.astype(np.int8)),
            "position": np.arange(len(events)),
        }
    )


def preview(table: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    """The first and last few rows."""
    return table[:PREVIEW].to_pylist() + table[max(PREVIEW, len(table) - PREVIEW) :].to_pylist()


def _sequences(dataset: Dataset, assets: Sequence[str]) -> Pieces:
    return (events_table(asset, dataset.sequence(asset)) for asset in assets)


def _labels(dataset: Dataset, assets: Sequence[str]) -> Pieces:
    for asset in assets:
        labels = dataset.labels(asset)
        yield {
            "asset": pa.repeat(asset, len(labels.date)),
            "date": labels.date,
            "end_date": labels.end_date,
            "forward_return": pa.array(labels.forward_return, from_pandas=True),
            "label": pa.array(labels.label, mask=~labels.resolved),
            "reason": _text(REASONS, labels.reason),
        }


def _hashes(dataset: Dataset, assets: Sequence[str]) -> Pieces:
    built = dataset.build(assets)
    yield {"asset": list(built), "sequence_hash": [summary["sequence_hash"] for summary in built.values()]}


def _samples(dataset: Dataset, assets: Sequence[str]) -> Pieces:
    groups = [(fold, part) for fold in dataset.folds for part in PARTS]
    for asset in assets:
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


def _folds(dataset: Dataset, assets: Sequence[str]) -> Pieces:
    borders = ("train_start", "validation_start", "test_start", "test_stop")
    yield {
        "fold": pa.array([fold.name for fold in dataset.folds], pa.string()),
        **{name: np.array([getattr(fold, name) for fold in dataset.folds], "datetime64[D]") for name in borders},
    }


DATASET_TABLES: dict[str, Callable[[Dataset, Sequence[str]], Pieces]] = {
    "prices": _prices,
    "sequences": _sequences,
    "labels": _labels,
    "hashes": _hashes,
    "samples": _samples,
    "folds": _folds,
}


def dataset_table(dataset: Dataset, name: str, assets: Sequence[str] | None = None) -> pa.Table:
    if assets is None:
        dataset.build()
    pieces = DATASET_TABLES[name](dataset, dataset.assets if assets is None else assets)
    return pa.Table.from_batches([pa.record_batch(piece) for piece in pieces])
