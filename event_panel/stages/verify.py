"""Rebuilds a study from its raw files in an empty store, and compares it with the lock (6.8)."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from event_panel.arms.experiment import forecasts_digest
from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.stages.pipeline import Pipeline

# One machine gives the same bits. Another processor rounds differently, and training carries that on.
TOLERANCE = 1e-4


def verify(pipeline: Pipeline, refit: bool = False) -> str:
    """What was found to agree. Refuses with every difference."""
    record = pipeline.record
    state = record.read()
    if state.lock is None:
        raise Refusal(
            *state.damage or [Fault("is missing. Lock the study first, or restore the file", record.lock_file)]
        )
    with TemporaryDirectory() as folder:
        fresh = Pipeline(pipeline.recipe, Path(folder), pipeline.workers)
        fresh.record = record  # for the locked prices where a vendor has rescaled them
        if changes := record.changes(state, fresh.question, fresh.dataset, in_full=True):
            rescaled = any(entry["kind"] == "rescaling" for entry in state.entries) and not record.references().bars
            note = "The ledger records a rescaling by the vendor: use the files as they were locked, or their store"
            raise Refusal(*changes, Fault(f"the study differs from its lock{f'. {note}' * rescaled}", record.lock_file))
        locked = state.lock.data
        lines = [
            (
                f"{pipeline.recipe.name} agrees with its lock {state.lock.digest[:16]}: the settings, and the"
                f" sequences, labels and sample rows of {len(locked.assets):,} assets through {locked.through}."
            ),
            (
                f"The ledger's {len(state.entries)} entries form an unbroken chain, ending in"
                f" {state.entries[-1]['hash'][:16]}."
            ),
            *(f"{name} is missing or behind. Another copy was used." for name in state.losses),
        ]
        if spliced := [
            asset for asset, each in fresh.files.histories.items() if each != fresh.dataset.inputs.histories[asset]
        ]:
            lines.append(
                f"{len(spliced):,} assets were rescaled by the vendor, and agree with the locked prices within"
                " rounding."
            )
        if fresh.question.data.through > locked.through:
            lines.append(f"Later data, through {fresh.question.data.through}, is not locked yet.")
        if refit:
            lines.append(_refit(pipeline, fresh))
    return "\n".join(lines)


def _refit(pipeline: Pipeline, fresh: Pipeline) -> str:
    from event_panel.stages.scoring import forecasts

    settings, folds = digest(fresh.question.settings), list(fresh.experiment.folds)
    asked = [each for each in pipeline.ledger() if each["kind"] == "verdicts" and each["settings"] == settings]
    if not (asked := [each for each in asked if each["folds"] == folds]):
        raise Refusal(
            Fault(
                "records no results for these folds to compare with. Run the study first", pipeline.record.ledger_file
            )
        )
    outcomes = fresh.experiment.train()
    if not pipeline.has_results():
        if forecasts_digest(outcomes) != asked[-1]["forecasts"]:
            raise Refusal(
                "the new predictions are not bit for bit those that the ledger records. On another processor or with"
                " other libraries that is to be expected: copy the author's results folder, to compare within a"
                " tolerance"
            )
        return f"{len(outcomes):,} fits were made again, and give the predictions that the ledger records, bit for bit."
    stored, again = pipeline.results.table("predictions").to_pandas(), forecasts(fresh.experiment, outcomes)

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
