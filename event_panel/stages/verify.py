"""Rebuilds a study from its raw files in an empty store, and compares it with the lock and the store (6.8)."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from event_panel.arms.experiment import forecasts_digest
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.store import Store
from event_panel.core.text import counted
from event_panel.governance.ledger import since_last_amendment
from event_panel.stages.outputs import CACHED
from event_panel.stages.pipeline import Pipeline

# One machine gives the same bits. Another processor rounds differently, and training carries that on.
TOLERANCE = 1e-4


def verify(pipeline: Pipeline, refit: bool = False) -> str:
    """What was found to agree. Refuses with every difference."""
    state, lock_file = pipeline.record.read(), pipeline.record.lock_file
    if state.lock is None:
        raise Refusal(*state.damage or [Fault("is missing. Lock the study first, or restore the file", lock_file)])
    with TemporaryDirectory() as folder:
        fresh = Pipeline(pipeline.recipe, pipeline.home, pipeline.workers, Store(Path(folder)))
        changes = fresh.commitment.compare(in_full=True)
        if differences := [*changes.own, *changes.read_otherwise]:
            raise Refusal(*differences, Fault(f"the study differs from its lock{_hint(fresh)}", lock_file))
        if damaged := list(_store_differences(pipeline.store, fresh)):
            raise Refusal(*damaged, Fault("is only a cache. Delete it, and run again", pipeline.store.root))
        locked = state.lock.data
        lines = [
            f"{pipeline.recipe.name} agrees with its lock {state.lock.digest[:16]}: the settings, and the sequences,"
            f" labels and sample rows of {counted(len(locked.assets), 'asset')} through {locked.last_frozen}.",
            f"Built again from the raw files: {', '.join(CACHED)}.",
            f"The ledger's {len(state.entries)} entries form an unbroken chain, ending in"
            f" {state.entries[-1]['hash'][:16]}.",
            *(f"{name} is missing or behind. Another copy was used." for name in state.losses),
            *(f"It was locked under another release: {fault.message}." for fault in changes.upgrade),
            *_notes(fresh, locked.last_frozen),
        ]
        if refit:
            lines.append(_refit(pipeline, fresh))
    return "\n".join(dict.fromkeys(lines))


def _hint(fresh: Pipeline) -> str:
    commitment = fresh.commitment
    if commitment.changes.read_otherwise:
        return ". Its files are unchanged, and this release reads them otherwise: see the changelog"
    was_revised = any(entry["kind"] in ("rescaling", "revision") for entry in commitment.state.entries)
    if was_revised and not commitment.locked.index.in_force:
        return ". The ledger records revisions by the vendor: ask the author for the study's folder in `studies/`"
    return ""


def _store_differences(store: Store, fresh: Pipeline) -> Iterator[str]:
    """Where the store holds another output than a stage gives now."""
    outputs = fresh.outputs
    for name, stage in CACHED.items():
        for partition in outputs.partitions(stage):
            built, stored = outputs.output(name, partition), store.get(stage.output, outputs.key(name, partition))
            if stored is not None and digest(stored) != digest(built):
                yield f"the store holds other {name} than are built now" + (f", for {partition}" if partition else "")


def _notes(fresh: Pipeline, frozen: str) -> Iterator[str]:
    files, used = fresh.continued.files, fresh.continued.inputs
    if continued := [asset for asset, each in files.histories.items() if each != used.histories[asset]]:
        yield (
            f"The files of {counted(len(continued), 'asset')} were rescaled by the vendor or cut short. They agree with"
            " the locked prices within rounding, and those were used."
        )
    if str(used.last_day) > frozen:
        yield f"Later data, through {used.last_day}, is not frozen yet."


def _refit(pipeline: Pipeline, fresh: Pipeline) -> str:
    from event_panel.stages.scoring import forecasts

    if fresh.commitment.is_of_another_method:
        raise Refusal(
            "the study's method is not this release's. To refit it, install the release that its report names"
        )
    folds = list(fresh.experiment.folds)
    asked = [each for each in since_last_amendment(pipeline.ledger()) if each["kind"] == "verdicts"]
    if not (asked := [each for each in asked if each["folds"] == folds]):
        message = "records no results for these folds to compare with. Run the study first"
        raise Refusal(Fault(message, pipeline.record.ledger_file))
    outcomes = fresh.experiment.train()
    if fresh.published is None:
        if forecasts_digest(outcomes) != asked[-1]["forecasts"]:
            raise Refusal(
                "the new predictions are not bit for bit those that the ledger records. On another processor or with"
                " other libraries that is to be expected: copy the author's results folder, to compare within a"
                " tolerance"
            )
        return f"{len(outcomes):,} fits were made again, and give the predictions that the ledger records, bit for bit."
    stored, again = fresh.published.table("predictions").to_pandas(), forecasts(fresh.experiment, outcomes)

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
