"""The Python API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from event_panel.arms import feature_matrix, token_windows
from event_panel.audits import findings_table
from event_panel.core.errors import Refusal, suggest
from event_panel.core.files import default_home
from event_panel.core.series import Array
from event_panel.core.workers import Workers
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData
from event_panel.governance.ledger import Entry
from event_panel.inspection import tables
from event_panel.inspection.display import Ledger, Text, study_summary
from event_panel.inspection.evaluate import evaluate
from event_panel.inspection.explain import explain
from event_panel.inspection.overview import Overview, check, overview
from event_panel.stages.catalog import effects
from event_panel.stages.catalog.arms import explore
from event_panel.stages.catalog.lock import amend
from event_panel.stages.catalog.risk_audit import audit
from event_panel.stages.pipeline import Pipeline, StudyFiles
from event_panel.stages.verify import verify
from event_panel.starters.example import example_recipe
from event_panel.starters.from_frames import write_study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Arrays:
    """A part of a fold, one row a sample."""

    features: Array
    names: list[str]
    label: Array  # -1, 0 or 1
    asset: Array
    date: Array


class Study:
    """A recipe and all that follows from it. Each call sees the files as they are then.

    Every table is also an attribute, as in `study.labels`. A fault in the input raises `Refusal`.
    """

    def __init__(
        self,
        recipe: Path | str,
        *,
        home: Path | str | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        progress: bool = True,
    ) -> None:
        self.path = Path(recipe).absolute()
        self.home = _home(home)
        self.workers = Workers(workers, cluster, progress)
        self._files = StudyFiles(self.path, self.home, self.workers)

    @classmethod
    def example(cls, **options: Any) -> Self:
        """The bundled study."""
        return cls(example_recipe(_home(options.get("home"))), **options)

    @classmethod
    def from_frames(
        cls,
        prices: "pd.DataFrame | Mapping[str, Any]",
        *,
        name: str,
        folder: Path | str | None = None,
        amend: str | None = None,
        **settings: Any,
    ) -> Self:
        """Write frames and recipe keys to `folder` (by default `name`) as an ordinary study, and open it.

        Once that study is locked, it takes only later data, unless `amend` gives the reason for a change.
        """
        options = {key: settings.pop(key) for key in ("home", "workers", "cluster", "progress") if key in settings}
        study = cls(Path(folder or name, "study.yaml"), **options)
        write_study(study.path, {"name": name, "prices": prices, **settings}, study.home, study.workers, amend)
        return study

    @property
    def pipeline(self) -> Pipeline:
        """The stages over the files as they are now."""
        return self._files.pipeline()

    def check(self) -> Overview:
        """Counts, the number of fits and their time, or a refusal with every fault of the recipe and the data."""
        return check(self.path, self.home, self.workers)

    def build(self) -> Overview:
        """Build the dataset. Nothing is trained or locked."""
        return overview(self.pipeline)

    def lock(self) -> Path:
        pipeline = self.pipeline
        pipeline.lock()
        return pipeline.record.lock_file

    def amend(self, reason: str) -> list[str]:
        """Record the present settings and data in place of the locked ones. Returns what changed."""
        return [str(change) for change in amend(self.pipeline, reason)]

    def run(self, validation_only: bool = False) -> "pd.DataFrame":
        """Lock, train, score and write the report, through Dagster. Returns the verdicts.

        With `validation_only` it locks nothing, uses only labels that end before `first_test`, and
        returns the trials.
        """
        if validation_only:
            return explore(self.pipeline)
        self.report()
        return self.table("verdicts")

    def effects(self, validation_only: bool = False) -> "pd.DataFrame":
        """The table `effects`. It locks the study, and the ledger records the look. Nothing is trained.

        With `validation_only` it locks nothing, and uses only returns that end before `first_test`.
        """
        if validation_only:
            return _frame(effects.explore(self.pipeline)["effects"])
        return _frame(effects.measure(self.pipeline).effects.table("effects"))

    def plot_effects(self, event: str | Sequence[str], validation_only: bool = False) -> "Figure":
        """The mean path with its band, for one or several events. A rule's name or `name.*` gives all its states.

        It draws the test period only once `effects` or `run` has measured it. A study without folds holds nothing
        back, and is locked by this call.
        """
        from event_panel.report.effect_figures import chosen_paths

        pipeline = self.pipeline
        if validation_only or (pipeline.recipe.folds and not pipeline.published_effects):
            paths = effects.explore(pipeline)["effect_paths"]
        else:
            paths = effects.measure(pipeline).effects.table("effect_paths")
        return chosen_paths(paths.to_pandas(), [event] if isinstance(event, str) else event)

    def report(self) -> Path:
        """The report's HTML file, after running whatever it needs."""
        from event_panel.orchestration.execution import execute

        return execute(self.pipeline)

    def verify(self, refit: bool = False) -> str:
        return Text(verify(self.pipeline, refit))

    def audit(self, training: bool = True) -> "pd.DataFrame":
        """The findings. `training` adds the leak probe that fits each arm."""
        return findings_table(audit(self.pipeline, training)).to_pandas(date_as_object=False)

    def ledger(self) -> list[Entry]:
        return Ledger(self.pipeline.ledger())

    def explain(self, asset: str, day: date | str, events: int = 16) -> str:
        return Text(explain(self.pipeline, asset, day, events))

    def evaluate(self, expression: str) -> "pd.DataFrame":
        """An expression's `value` at each close, by `asset` and `date`, as a rule would see it."""
        return _frame(evaluate(self.pipeline.dataset, expression))

    def table(self, name: str) -> "pd.DataFrame":
        return _frame(tables.table(self.pipeline, name))

    def query(self, sql: str) -> "pd.DataFrame":
        return _frame(tables.query(self.pipeline, sql))

    def plot(self, asset: str, start: date | str | None = None, end: date | str | None = None) -> "Figure":
        """One asset's events over its price."""
        from event_panel.report.asset_plot import asset_figure

        return asset_figure(self.pipeline.dataset, asset, start, end)

    def arrays(self, fold: str, part: Part = "train", macro: bool = False) -> Arrays:
        """The logistic arm's features, for scikit-learn."""
        data = self._fold(fold, part)
        names, features = feature_matrix(data if macro else data.without_macro(), part)
        rows = data.part(part)
        return Arrays(features, names, rows.target - 1, np.array(data.assets, object)[rows.asset], rows.date)

    def tensors(self, fold: str, part: Part = "train", length: int = 32) -> dict[str, Any]:
        """Each sample's last events as padded torch tensors, in the order of `arrays`."""
        return token_windows(self._fold(fold, part), part, length)

    def _fold(self, fold: str, part: Part) -> FoldData:
        if part not in PARTS:
            raise Refusal(f"{part!r} is not a part of a fold. {suggest(part, PARTS)}")
        return self.pipeline.dataset.fold_data(fold)

    def __getattr__(self, name: str) -> "pd.DataFrame":
        if name not in tables.TABLES:
            raise AttributeError(
                f"a Study has no {name!r}. {suggest(name, [each for each in dir(self) if each[0] != '_'])}"
            )
        return self.table(name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *tables.TABLES})

    def __repr__(self) -> str:
        return study_summary(self.path, self.home)


def _home(given: Path | str | None) -> Path:
    return Path(given).absolute() if given else default_home()


def _frame(table: Any) -> "pd.DataFrame":
    return table.to_pandas(date_as_object=False)
