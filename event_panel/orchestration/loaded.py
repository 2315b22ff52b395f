"""A study as a code location holds it: the graph that was loaded, and the files as they are now."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from event_panel.core.errors import Refusal
from event_panel.core.home import default_home
from event_panel.core.workers import Workers
from event_panel.inspection.overview import check
from event_panel.orchestration.outline import Outline, read_outline, schedule_faults
from event_panel.pipeline.runner import Runner, StudyFiles


class LoadedStudy:
    def __init__(self, files: StudyFiles, outline: Outline) -> None:
        self.files, self.outline = files, outline
        self.runner_of = lru_cache(1)(lambda run_id: self.runner())  # the steps of a run share one

    def runner(self) -> Runner:
        try:
            runner = self.files.runner()
        except Refusal as refusal:
            raise self.all_faults(refusal) from None
        if self.outline.fault:
            raise Refusal(self.outline.fault)
        now = Outline.of(runner.recipe)
        if (now.name, now.members) != (self.outline.name, self.outline.members):
            raise Refusal("the recipe has another name or other arms than were loaded. Reload the definitions")
        return runner

    def all_faults(self, first: Refusal) -> Refusal:
        """Return the faults that `event-panel check` lists, of which a run may have met only the first."""
        try:
            check(self.files.path, self.files.home, self.files.workers, schedule_faults)
        except Refusal as refusal:
            return refusal
        return first


def load_studies(recipes: Sequence[Path]) -> list[LoadedStudy]:
    """A broken recipe takes no other study down."""
    studies: dict[str, LoadedStudy] = {}
    for number, path in enumerate(recipes, start=1):
        files = StudyFiles(Path(path).absolute(), default_home(), Workers(progress=False))
        outline = read_outline(files)
        if other := studies.get(outline.name):
            fault = f"{files.path}: name: {other.files.path} has this name too. Rename one"
            outline = replace(outline, name=f"{outline.name}_{number}", fault=fault)
        studies[outline.name] = LoadedStudy(files, outline)
    return list(studies.values())
