"""The Python API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from event_panel.arms.features import feature_matrix, padded_tokens
from event_panel.audits import findings_table
from event_panel.core.errors import Fault, Refusal, suggest
from event_panel.core.home import default_home, example_recipe
from event_panel.core.series import Array
from event_panel.core.text import counted
from event_panel.core.workers import Workers
from event_panel.dataset.folds import PARTS, Part
from event_panel.dataset.samples import FoldData
from event_panel.inspection import tables
from event_panel.inspection.explain import explain
from event_panel.inspection.overview import Overview, check, overview
from event_panel.lock.ledger import Entry, describe
from event_panel.lock.records import Records
from event_panel.pipeline.exploring import explore_effects, explore_fits
from event_panel.pipeline.runner import Runner, StudyFiles
from event_panel.pipeline.verify import verify
from event_panel.recipe import Recipe, load_recipe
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


class Text(str):
    """Text that a notebook or a prompt shows as its lines, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


class Ledger(list[Entry]):
    """The ledger's entries, which a notebook or a prompt shows as a sentence each."""

    def __repr__(self) -> str:
        return "\n".join(f"{each['at']}  {each['hash'][:12]}  {describe(each)}" for each in self) or "Not locked yet."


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
    def runner(self) -> Runner:
        """A run over the files as they are now."""
        return self._files.runner()

    def check(self) -> Overview:
        """Counts, the number of fits and their time, or a refusal with every fault of the recipe and the data."""
        return check(self.path, self.home, self.workers, _schedule_faults)

    def build(self) -> Overview:
        """Build the dataset. Nothing is trained or locked."""
        return overview(self.runner)

    def lock(self) -> Path:
        runner = self.runner
        runner.lock()
        return runner.records.lock_file

    def amend(self, reason: str) -> list[str]:
        """Records the present settings and data in place of the locked ones. Returns what changed."""
        return [str(change) for change in self.runner.amend(reason)]

    def run(self, validation_only: bool = False) -> "pd.DataFrame":
        """Lock, train, score and write the report, through Dagster. Returns the verdicts.

        Without folds it trains nothing, and returns the effects. With `validation_only` it locks nothing, uses only
        labels that end before `first_test`, and returns the trials.
        """
        if validation_only:
            return _frame(explore_fits(self.runner).table("trials"))
        self.report()
        return self.table("verdicts" if self.runner.recipe.trains else "effects")

    def effects(self, validation_only: bool = False) -> "pd.DataFrame":
        """The table `effects`. It locks the study, and the ledger records the look. Nothing is trained.

        With `validation_only` it locks nothing, and uses only returns that end before `first_test`.
        """
        folder = explore_effects(self.runner) if validation_only else self.runner.output("effects")
        return _frame(folder.table("effects"))

    def plot_effects(self, event: str | Sequence[str], validation_only: bool = False) -> "Figure":
        """The cumulative path with its band, for one or several events. A rule's name or `name.*` gives all its states.

        It draws the test period only once `effects` or `run` has measured it. A study without folds holds nothing
        back, and is locked by this call.
        """
        from event_panel.report.effect_figures import chosen_paths, cumulative_paths

        runner = self.runner
        is_held_back = validation_only or (runner.recipe.folds and not runner.published("effects"))
        folder = explore_effects(runner) if is_held_back else runner.output("effects")
        return chosen_paths(cumulative_paths(folder.tables()), [event] if isinstance(event, str) else event)

    def report(self) -> Path:
        """The report's HTML file, after running whatever it needs."""
        from event_panel.orchestration.execution import execute

        return execute(self.runner)

    def verify(self, refit: bool = False) -> str:
        return Text(verify(self.runner, refit))

    def audit(self, training: bool = True) -> "pd.DataFrame":
        """The findings. `training` adds the leak probe that fits each arm."""
        return _frame(findings_table(tables.audits(self.runner, training)))

    def ledger(self) -> list[Entry]:
        return Ledger(self.runner.ledger())

    def explain(self, asset: str, day: date | str, events: int = 16) -> str:
        return Text(explain(self.runner, asset, day, events))

    def evaluate(self, expression: str) -> "pd.DataFrame":
        """An expression's `value` at each close, by `asset` and `date`, as a rule would see it."""
        return _frame(tables.evaluate(self.runner.dataset, expression))

    def table(self, name: str) -> "pd.DataFrame":
        return _frame(tables.table(self.runner, name))

    def query(self, sql: str) -> "pd.DataFrame":
        return _frame(tables.query(self.runner, sql))

    def plot(self, asset: str, start: date | str | None = None, end: date | str | None = None) -> "Figure":
        """One asset's events over its price."""
        from event_panel.report.figures import asset_figure

        return asset_figure(self.runner.dataset, asset, start, end)

    def arrays(self, fold: str, part: Part = "train", macro: bool = False) -> Arrays:
        """The logistic arm's features, for scikit-learn."""
        data = self._fold(fold, part)
        names, features = feature_matrix(data if macro else data.without_macro(), part)
        rows = data.part(part)
        return Arrays(features, names, rows.target - 1, np.array(data.assets, object)[rows.asset], rows.date)

    def tensors(self, fold: str, part: Part = "train", length: int = 32) -> dict[str, Any]:
        """Each sample's last events as padded torch tensors, in the order of `arrays`."""
        return padded_tokens(self._fold(fold, part), part, length)

    def _fold(self, fold: str, part: Part) -> FoldData:
        if part not in PARTS:
            raise Refusal(f"{part!r} is not a part of a fold. {suggest(part, PARTS)}")
        return self.runner.dataset.fold_data(fold)

    def __getattr__(self, name: str) -> "pd.DataFrame":
        if name not in tables.TABLES:
            public = [each for each in dir(self) if not each.startswith("_")]
            raise AttributeError(f"a Study has no {name!r}. {suggest(name, public)}")
        return self.table(name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *tables.TABLES})

    def __repr__(self) -> str:
        """The recipe in brief and the ledger's last entry. It reads no data."""
        try:
            recipe = load_recipe(self.path)
            entries = Records(recipe.path, recipe.name, self.home).read().entries
        except Refusal as refusal:
            return f"Study({str(self.path)!r}), which cannot be read:\n{refusal}"
        label, folds = recipe.label, recipe.folds
        thresholds = f"{label.down:+g} and {label.up:+g} over {counted(label.horizon, 'session')}"
        lines = {
            "prices": recipe.prices.path or "the example's",
            "rules": ", ".join(recipe.events) or "none",
            "label": thresholds if label.is_given else "none",
            "folds": f"test windows of {folds.test} from {folds.first_test}" if folds else "none",
            "ledger": describe(entries[-1]) if entries else "Not locked yet.",
        }
        indented = (f"  {name:<8}{text}" for name, text in lines.items())
        return "\n".join([f"Study {recipe.name!r} in {self.path}", *indented])


def _schedule_faults(recipe: Recipe) -> list[Fault]:
    if recipe.schedule is None:  # and so Dagster need not be imported
        return []
    from event_panel.orchestration.outline import schedule_faults

    return schedule_faults(recipe)


def _home(given: Path | str | None) -> Path:
    return Path(given).absolute() if given else default_home()


def _frame(table: Any) -> "pd.DataFrame":
    return table.to_pandas(date_as_object=False)
