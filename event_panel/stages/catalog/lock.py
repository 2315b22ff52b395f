"""Locks the study, or checks it against its lock. Every way to a fit or a score passes here."""

import logging
from typing import TYPE_CHECKING, Any

from event_panel.arms.lineup import recipe_arms
from event_panel.audits import refuse_leaky_rules
from event_panel.core.errors import Fault, Faults, Refusal
from event_panel.core.text import first_few
from event_panel.governance.commitment import SHOWN, Held
from event_panel.governance.ledger import describe
from event_panel.inference.effects.occurrences import require_effect_settings
from event_panel.stages.pruning import read_references
from event_panel.stages.stage import Selection, Shown, Step

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline

log = logging.getLogger("event_panel")


def hold(pipeline: "Pipeline", selection: Selection) -> Held:
    with pipeline.turn():
        commitment = pipeline.commitment
        commitment.require_agreement(to_go_on=commitment.has_new_data)
        if commitment.has_new_data:
            require_trainable(pipeline)
        before, done = len(commitment.state.entries), commitment.hold()
        for entry in pipeline.ledger()[before:]:
            if entry["kind"] in ("rescaling", "revision"):
                log.info(describe(entry))
        if done == "lock":
            log.info(f"Locked the study in {pipeline.record.lock_file}")
        if done != "unchanged" or read_references(pipeline.record.folder) is None:
            pipeline.refer()
    return done


def amend(pipeline: "Pipeline", reason: str) -> list[Fault]:
    """Returns what changed."""
    with pipeline.turn():
        require_trainable(pipeline)
        changes = pipeline.commitment.amend(reason)
        pipeline.refer()
    return changes


def require_trainable(pipeline: "Pipeline") -> None:
    faults = Faults()
    with faults.gather():
        recipe_arms(pipeline.recipe)
    with faults.gather():
        if pipeline.recipe.folds:  # without them the study can still be locked, for its effects
            pipeline.experiment.require_samples()
    with faults.gather():
        require_checks(pipeline)
    faults.refuse()


def require_checks(pipeline: "Pipeline") -> None:
    refuse_leaky_rules(pipeline.dataset)  # first, as it can name the rule's line
    require_effect_settings(pipeline.dataset)
    if faults := pipeline.failed_checks():
        raise Refusal(*first_few(faults, SHOWN))


def version(pipeline: "Pipeline", selection: Selection) -> Any:
    commitment = pipeline.commitment
    state, continued = commitment.state, commitment.continued
    pending = commitment.has_new_data, state.losses, continued.revisions, continued.rescaled
    return state.lock and state.lock.digest, pending, list(map(str, commitment.changes.own))


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    entries, lock = pipeline.ledger(), pipeline.record.read().lock
    assert lock is not None
    return {
        "lock": lock.digest,
        "frozen through": lock.data.last_frozen,
        "file": pipeline.record.lock_file,
        "latest entries": [{"time": each["at"], "entry": describe(each)} for each in entries[-5:]],
    }


STAGE = Step(
    name="lock",
    description="The frozen settings and hashes of the data (6.7). It fails when the study no longer matches them.",
    reads=("panel",),
    run=hold,
    version=version,
    show=show,
)
