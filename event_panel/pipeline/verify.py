"""Rebuilds a study from its raw files in an empty store, and compares it with the lock and the store (6.8)."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from event_panel.arms.experiment import forecasts_digest
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.method import METHOD
from event_panel.core.store import Store
from event_panel.core.text import counted
from event_panel.inference.effects.tables import effect_tables
from event_panel.lock.ledger import locked_digest, since_last_amendment
from event_panel.lock.published import Folder
from event_panel.pipeline.graph import STAGES
from event_panel.pipeline.runner import Runner

# One machine gives the same bits. Another processor rounds differently, and training carries that on.
TOLERANCE = 1e-4
CACHED = [stage for stage in STAGES.values() if stage.cached]


def verify(runner: Runner, refit: bool = False) -> str:
    """What was found to agree. Refuses with every difference."""
    state, lock_file = runner.records.read(), runner.records.lock_file
    if state.lock is None:
        raise Refusal(*state.damage or [Fault("is missing. Lock the study first, or restore the file", lock_file)])
    with TemporaryDirectory() as folder:
        fresh = Runner(runner.recipe, runner.home, runner.workers, Store(Path(folder)))
        changes = fresh.diff.compare(in_full=True)
        if differences := [*changes.edits, *changes.reparsed]:
            raise Refusal(*differences, Fault(f"the study differs from its lock{_hint(fresh)}", lock_file))
        if damaged := list(_store_differences(runner.store, fresh)):
            raise Refusal(*damaged, Fault("is only a cache. Delete it, and run again", runner.store.root))
        locked = state.lock.data
        lines = [
            f"{runner.recipe.name} agrees with its lock {state.lock.digest[:16]}: the settings, and the sequences,"
            f" labels and sample rows of {counted(len(locked.assets), 'asset')} through {locked.last_frozen}.",
            f"Built again from the raw files: {', '.join(stage.name for stage in CACHED)}.",
            f"The ledger's {len(state.entries)} entries form an unbroken chain, ending in"
            f" {state.entries[-1]['hash'][:16]}.",
            *(f"{name} is missing or behind. Another copy was used." for name in state.losses),
            *(each["detail"] for each in state.pending if "results" in each),
            *(f"It was locked under another release: {fault.message}." for fault in changes.upgrades),
            *_notes(fresh, locked.last_frozen),
        ]
        if effects := fresh.published("effects"):
            lines.append(_measure_again(fresh, effects))
        if refit:
            lines.append(_refit(runner, fresh))
    return "\n".join(dict.fromkeys(lines))


def _hint(fresh: Runner) -> str:
    state = fresh.diff.state
    if fresh.diff.changes.reparsed:
        return ". Its files are unchanged, and this release reads them otherwise: see the changelog"
    was_revised = any(entry["kind"] in ("rescaling", "revision") for entry in state.entries)
    if was_revised and not state.inputs.index.in_force:
        return ". The ledger records revisions by the vendor: ask the author for the study's folder in `studies/`"
    return ""


def _store_differences(store: Store, fresh: Runner) -> Iterator[str]:
    """Where the store holds another output than a stage gives now."""
    for stage in CACHED:
        for ticker in fresh.partitions(stage):
            built = fresh.output(stage.name)[ticker] if ticker else fresh.output(stage.name)
            stored = store.get(type(built), fresh.input_key(stage, ticker))
            if stored is not None and digest(stored) != digest(built):
                yield f"the store holds other {stage.name} than are built now" + (f", for {ticker}" if ticker else "")


def _notes(fresh: Runner, frozen: str) -> Iterator[str]:
    files, used = fresh.diff.reconciled.files, fresh.inputs
    if continued := [asset for asset, each in files.histories.items() if each != used.histories[asset]]:
        yield (
            f"The files of {counted(len(continued), 'asset')} were rescaled by the vendor or cut short. They agree with"
            " the locked prices within rounding, and those were used."
        )
    if str(used.last_day) > frozen:
        yield f"Later data, through {used.last_day}, is not frozen yet."


def _measure_again(fresh: Runner, stored: Folder) -> str:
    manifest = stored.about
    if manifest["lock"] != locked_digest(fresh.ledger()) or fresh.diff.has_new_data:
        return "The effects were not measured again, as later data has come since."
    if manifest.get("method") != METHOD:
        return "The effects were not measured again, as they are those of an earlier release's method."
    for name, again in effect_tables(fresh.recipe, fresh.dataset, np.datetime64(manifest["through"])).items():
        numbers = [field.name for field in again.schema if field.type in ("int64", "double")]
        before, after = (np.array([table[each] for each in numbers], float) for table in (stored.table(name), again))
        if before.shape != after.shape or not np.allclose(before, after, atol=1e-6, equal_nan=True):
            message = f"holds other {name} than are measured now. Its manifest names the release"
            raise Refusal(Fault(message, stored.path))
    return f"Measured again: the effects through {manifest['through']}, which equal the published ones."


def _refit(runner: Runner, fresh: Runner) -> str:
    from event_panel.pipeline.scoring import forecasts

    if fresh.diff.in_force.method != fresh.diff.proposed.method:
        raise Refusal(
            "the study's method is not this release's. To refit it, install the release that its report names"
        )
    folds = list(fresh.experiment.folds)
    asked = [each for each in since_last_amendment(runner.ledger()) if each["kind"] == "verdicts"]
    if not (asked := [each for each in asked if each["folds"] == folds]):
        message = "records no results for these folds to compare with. Run the study first"
        raise Refusal(Fault(message, runner.records.ledger_file))
    outcomes = fresh.experiment.train()
    if (results := fresh.published("results")) is None:
        if forecasts_digest(outcomes) != asked[-1]["forecasts"]:
            raise Refusal(
                "the new predictions are not bit for bit those that the ledger records. On another processor or with"
                " other libraries that is to be expected: copy the author's results folder, to compare within a"
                " tolerance"
            )
        return f"{len(outcomes):,} fits were made again, and give the predictions that the ledger records, bit for bit."
    stored, again = results.table("predictions").to_pandas(), forecasts(fresh.experiment, outcomes)

    def gaps() -> Iterator[tuple[str, str, float]]:
        for arm in again.by_seed:
            before = stored.loc[stored["arm"] == arm, ["p_down", "p_flat", "p_up"]].to_numpy()
            gap = np.abs(before - again.probabilities(arm)).max(axis=1)
            yield from ((arm, fold, gap[again.fold == fold].max()) for fold in folds)

    found = list(gaps())
    if wrong := [
        f"{arm}, fold {fold}: a probability differs by {gap:.2g}" for arm, fold, gap in found if gap > TOLERANCE
    ]:
        raise Refusal(
            *wrong, "the new predictions differ from the stored ones. Compare the library versions in the report"
        )
    return (
        f"{len(outcomes):,} fits were made again. The largest difference in a probability is"
        f" {max(each[2] for each in found):.2g}."
    )
