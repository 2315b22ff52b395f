"""What a report is made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from event_panel.arms.experiment import Experiment
from event_panel.audits import Audit
from event_panel.lock.ledger import Entry
from event_panel.lock.published import Folder

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Contents:
    experiment: Experiment
    results: Folder
    effects: Folder | None
    audits: dict[str, Audit]
    ledger: list[Entry]

    def table(self, name: str) -> "pd.DataFrame":
        return self.results.table(name).to_pandas(date_as_object=False)

    @cached_property
    def arms(self) -> list[str]:
        """Those that the results hold, in the study's order."""
        scored = set(self.results.table("scores")["arm"].to_pylist())
        return [arm for arm in self.experiment.arms if arm in scored]

    @cached_property
    def predictions(self) -> dict[str, "pd.DataFrame"]:
        """By arm. Each has the same rows in the same order."""
        table = self.results.table("predictions").drop_columns("asset")
        arms = self.arms
        rows = len(table) // len(arms)
        parts = [table[at * rows : (at + 1) * rows] for at in range(len(arms))]
        frames = {part["arm"][0].as_py(): part.drop_columns("arm").to_pandas(date_as_object=False) for part in parts}
        return {arm: frames[arm] for arm in arms}
