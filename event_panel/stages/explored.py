"""The tables of the last `--validation-only` runs. They are no record, so the store keeps them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from event_panel.core.digest import digest
from event_panel.core.series import Array

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline

Tables = dict[str, pa.Table]


@dataclass(frozen=True)
class Explored:
    content: Array  # the tables' bytes in Arrow's stream format, one after another
    sizes: dict[str, int]


def keep_explored(pipeline: "Pipeline", stage: str, tables: Tables) -> None:
    pieces = {name: _as_bytes(table) for name, table in tables.items()}
    content = np.frombuffer(b"".join(pieces.values()), np.uint8)
    pipeline.store.put(_key(pipeline, stage), Explored(content, {name: len(each) for name, each in pieces.items()}))


def read_explored(pipeline: "Pipeline", stage: str) -> Tables | None:
    """None unless the stage was explored with the present settings and data."""
    if (kept := pipeline.store.get(Explored, _key(pipeline, stage))) is None:
        return None
    pieces = np.split(kept.content, np.cumsum(list(kept.sizes.values()))[:-1])
    return {name: pa.ipc.open_stream(each.tobytes()).read_all() for name, each in zip(kept.sizes, pieces, strict=True)}


def _key(pipeline: "Pipeline", stage: str) -> str:
    return digest(stage, pipeline.dataset.digest, pipeline.commitment.settings)


def _as_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return bytes(sink.getvalue())
