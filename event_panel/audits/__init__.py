"""The leak probes and the risks of 6.9, which `risks.py` lists. Each gives an `Audit`: a summary and its findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa


class Finding(NamedTuple):
    detail: str
    asset: str | None = None
    date: str | None = None


@dataclass
class Audit:
    summary: str  # this study's numbers, for the risk appendix
    findings: Sequence[Finding] = ()

    def __post_init__(self) -> None:
        self.findings = [Finding(*row) for row in self.findings]  # the store gives them back as plain lists

    def __add__(self, other: "Audit") -> "Audit":
        return Audit(f"{self.summary} {other.summary}".strip(), [*self.findings, *other.findings])


def findings_table(audits: dict[str, Audit]) -> pa.Table:
    rows = [{"audit": name, **each._asdict()} for name, audit in audits.items() for each in audit.findings]
    as_text = pa.schema(dict.fromkeys(("audit", "asset", "date", "detail"), pa.string()))
    return pa.Table.from_pylist(rows, as_text).cast(as_text.set(2, pa.field("date", pa.date32())))
