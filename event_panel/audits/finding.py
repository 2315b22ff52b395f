"""What an audit gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from event_panel.core.series import Array
from event_panel.dataset.dataset import Dataset
from event_panel.sources.cells.dates import local_days


class Finding(NamedTuple):
    detail: str
    asset: str | None = None
    date: str | None = None


@dataclass(frozen=True)
class Audit:
    summary: str  # this study's numbers, for the risk appendix
    rows: tuple[Any, ...]

    @property
    def findings(self) -> list[Finding]:
        return [Finding(*row) for row in self.rows]


def remembered(dataset: Dataset, name: str, compute: Callable[[], tuple[str, Iterable[Finding]]], *more: Any) -> Audit:
    def run() -> Audit:
        summary, findings = compute()
        return Audit(summary, tuple(map(list, findings)))

    return dataset.remember(Audit, run, name, more)


def findings_table(audits: dict[str, Audit]) -> pa.Table:
    rows = [(name, finding) for name, audit in audits.items() for finding in audit.findings]
    return pa.table(
        {
            "audit": pa.array([name for name, _ in rows], pa.string()),
            "asset": pa.array([each.asset for _, each in rows], pa.string()),
            "date": np.array([each.date for _, each in rows], "datetime64[D]"),
            "detail": pa.array([each.detail for _, each in rows], pa.string()),
        }
    )


def local(dataset: Dataset, instants: Array) -> Array:
    """Each instant's day on the exchange."""
    return local_days(instants, dataset.calendar.timezone)


def day(time: Any) -> str:
    return str(np.datetime64(time, "D"))
