"""The shape of a study's graph. It follows from the recipe alone, so loading definitions reads no data."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import dagster as dg

from event_panel.core.digest import digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.store import Store
from event_panel.core.text import decode
from event_panel.recipe import Recipe
from event_panel.stages.catalog import STAGES
from event_panel.stages.pipeline import StudyFiles
from event_panel.stages.stage import Stage, Step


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
            if isinstance(stage, Step) and stage.members
        }
        return cls(recipe.name, members, recipe.schedule.model_dump() if recipe.schedule else None)

    def nodes(self) -> list[Node]:
        """Each after those that it reads."""
        nodes: list[Node] = []
        for stage in STAGES.values():
            reads = [node.key for node in nodes if node.stage.name in stage.reads]
            nodes += self._nodes_of(stage, reads)
        return nodes

    def _nodes_of(self, stage: Stage, reads: list[dg.AssetKey]) -> Iterator[Node]:
        key, members = dg.AssetKey([self.name, stage.name]), self.members.get(stage.name)
        if not members:
            yield Node(key, stage, None, stage.description, reads)
            return

        def depth(member: str) -> int:
            return depth(members[member][1]) + 1 if members[member][1] in members else 0

        for member in sorted(members, key=depth):
            description, other = members[member]
            own_reads = [dg.AssetKey([*key.path, other])] if other in members else []
            yield Node(dg.AssetKey([*key.path, member]), stage, member, description, reads + own_reads)


def read_outline(files: StudyFiles) -> Outline:
    """A broken recipe keeps the graph that it last had, where its faults can be shown."""
    store, key = Store(files.home), digest(str(files.path))
    try:
        recipe = files.pipeline().recipe
        outline = Outline.of(recipe)
    except Refusal:
        return store.get(Outline, key) or Outline(_likely_name(files.path), {})
    try:
        if recipe.schedule:
            dg.ScheduleDefinition("schedule", cron_schedule=recipe.schedule.cron, job_name="job")
    except dg.DagsterInvalidDefinitionError as error:
        return replace(outline, schedule=None, fault=str(recipe.locate(Fault(str(error), key=("schedule",)))))
    if store.get(Outline, key) != outline:
        store.put(key, outline)
    return outline


def _likely_name(path: Path) -> str:
    with suppress(OSError):
        if written := re.search(
            r"""^name: *["']?([A-Za-z]\w{0,63})["']? *(#|$)""", decode(path.read_bytes()), re.M | re.A
        ):
            return written[1]
    return re.sub(r"\W", "_", path.stem, flags=re.A)
