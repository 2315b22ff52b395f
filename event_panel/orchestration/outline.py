"""The shape of a study's graph: its assets, which follow from the recipe alone, and their partitions."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import dagster as dg

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.store import Store
from event_panel.core.text import decode
from event_panel.pipeline.graph import STAGES
from event_panel.pipeline.runner import Runner, StudyFiles
from event_panel.pipeline.stage import Stage
from event_panel.recipe import Recipe

# Dagster spends milliseconds on each partition of each asset.
MOST_TICKERS, BUCKETS = 1000, 100


@dataclass(frozen=True)
class Node:
    """One asset: a stage, or one of its members."""

    key: dg.AssetKey
    stage: Stage
    member: str | None
    description: str
    reads: list[dg.AssetKey]


@dataclass(frozen=True)
class Outline:
    name: str
    members: dict[str, dict[str, list[Any]]]  # by stage and member: its description, and the member that it reads
    schedule: dict[str, str] | None = None
    fault: str | None = None  # one that only Dagster minds

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        members = {
            name: {member: list(about) for member, about in stage.members(recipe).items()}
            for name, stage in STAGES.items()
            if stage.members
        }
        return cls(recipe.name, members, recipe.schedule.model_dump() if recipe.schedule else None)

    def nodes(self) -> list[Node]:
        """Return the assets, each after those that it reads."""
        nodes: list[Node] = []
        for stage in STAGES.values():
            key, members = dg.AssetKey([self.name, stage.name]), self.members.get(stage.name, {})
            reads = [node.key for node in nodes if node.stage.name in stage.reads]
            if not members:
                nodes.append(Node(key, stage, None, stage.description, reads))
            for member in sorted(members, key=partial(_depth, members=members)):
                description, other = members[member]
                own_reads = [dg.AssetKey([*key.path, other])] if other in members else []
                nodes.append(Node(dg.AssetKey([*key.path, member]), stage, member, description, reads + own_reads))
        return nodes


def read_outline(files: StudyFiles) -> Outline:
    """A broken recipe keeps the graph that it last had, where its faults can be shown. No data is read."""
    store, key = Store(files.home), digest(str(files.path))
    try:
        recipe = files.runner().recipe
        outline = Outline.of(recipe)
    except Refusal:
        return store.get(Outline, key) or Outline(_likely_name(files.path), {})
    if faults := schedule_faults(recipe):
        return replace(outline, schedule=None, fault=str(faults[0]))
    if store.get(Outline, key) != outline:
        store.put(key, outline)
    return outline


def schedule_faults(recipe: Recipe) -> list[Fault]:
    try:
        if recipe.schedule:
            dg.ScheduleDefinition("schedule", cron_schedule=recipe.schedule.cron, job_name="job")
    except dg.DagsterInvalidDefinitionError:
        message = 'is not a time that ever comes. Give the minute, hour, day, month and weekday, as in "0 6 * * 1-5"'
        return [recipe.locate(Fault(message, key=("schedule", "cron")))]
    return []


def partitions(runner: Runner, by: str) -> dict[str | None, list[str]]:
    """Return the tickers or the window of each of Dagster's partitions. An asset without any has the one key None."""
    if by == "study":
        return {None: []}
    if by == "ticker":
        return dict(ticker_groups(list(runner.inputs.histories)).items())
    return {fold.name: [fold.name] for fold in runner.dataset.folds}


def ticker_groups(tickers: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for ticker in tickers:
        if len(tickers) > MOST_TICKERS:
            key = f"bucket {zlib.crc32(ticker.encode()) % BUCKETS:02d}"
        else:  # Dagster refuses these in a key
            key = re.sub(r"\.\.\.|[\x00-\x1f]", lambda match: "".join(f"%{ord(each):02X}" for each in match[0]), ticker)
        found.setdefault(key, []).append(ticker)
    return dict(sorted(found.items()))


def partitions_name(study: str, by: str) -> str:
    return f"{study}_{by}s"


def register_partitions(runner: Runner, by: str, instance: dg.DagsterInstance) -> None:
    """Make the present tickers or windows the partitions. Windows wait for a change to the study to be amended."""
    name, present = partitions_name(runner.recipe.name, by), list(partitions(runner, by))
    before = list(instance.get_dynamic_partitions(name))
    if set(before) == set(present) or (by == "window" and runner.diff.changes.edits):
        return
    is_in_order = by == "ticker" or before == present[: len(before)]
    for key in set(before) - set(present) if is_in_order else before:
        instance.delete_dynamic_partition(name, key)
    instance.add_dynamic_partitions(name, present)


def _depth(member: str, members: dict[str, list[Any]]) -> int:
    return _depth(members[member][1], members) + 1 if members[member][1] in members else 0


def _likely_name(path: Path) -> str:
    with suppress(OSError):
        pattern = r"""^name: *["']?([A-Za-z]\w{0,63})["']? *(#|$)"""
        if written := re.search(pattern, decode(path.read_bytes()), re.M | re.A):
            return written[1]
    return re.sub(r"\W", "_", path.stem, flags=re.A)
