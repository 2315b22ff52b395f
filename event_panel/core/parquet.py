"""The one way to open a Parquet file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow.parquet as pq


@contextmanager
def open_parquet(path: Path) -> Iterator["pq.ParquetFile"]:
    """A reader that holds nothing of Python's.

    Arrow's threads may let go of what they read after the call has returned. If that is a Python file or `bytes`,
    and the program is ending by then, it aborts or hangs.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pa.OSFile(os.fsencode(path)) as file:
        yield pq.ParquetFile(file)
