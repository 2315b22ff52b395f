"""Every recipe as a group of one code location."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from event_panel.core.errors import Fault, Refusal
from event_panel.orchestration.assets import Failed, StudyAssets
from event_panel.orchestration.rolling import study_job, triggers
from event_panel.study import Study

FOLDER = Path("data_recipes")


def recipe_files() -> list[Path]:
    """The files and folders in EVENT_PANEL_RECIPES, else data_recipes/, else the example."""
    places = [Path(each) for each in os.environ.get("EVENT_PANEL_RECIPES", "").split(os.pathsep) if each]
    places = places or [FOLDER] * FOLDER.is_dir()
    files = [file for place in places for file in (sorted(place.glob("*.y*ml")) if place.is_dir() else [place])]
    return files or [Study.example().path]


def definitions(recipes: Sequence[Path] | None = None) -> dg.Definitions:
    parts: list[dg.Definitions] = []
    names: dict[str, Path] = {}
    for number, path in enumerate(recipes or recipe_files(), start=1):
        try:
            parts.append(_study(Study(path, progress=False), names))
        except Refusal as refusal:
            parts.append(_broken(f"broken_{number}_{re.sub(r'[^A-Za-z0-9]', '_', path.stem)}", refusal))
    return dg.Definitions.merge(dg.Definitions(executor=dg.in_process_executor), *parts)


def _study(study: Study, names: dict[str, Path]) -> dg.Definitions:
    pipeline = study.pipeline
    recipe = pipeline.recipe
    if names.setdefault(recipe.name, study.path) != study.path:
        raise Refusal(recipe.locate(Fault(f"{names[recipe.name]} has this name too. Rename one", key=("name",))))
    assets, job = StudyAssets(pipeline), study_job(study, recipe.name)
    try:
        schedules, sensors = triggers(study, recipe.name, recipe.schedule, job)
    except dg.DagsterInvalidDefinitionError as error:
        raise Refusal(recipe.locate(Fault(str(error), key=("schedule",)))) from None
    return dg.Definitions([*assets.dataset, *assets.evaluation], schedules, sensors, [job, *assets.jobs()])


def _broken(group: str, refusal: Refusal) -> dg.Definitions:
    """It shows its faults, and takes no other study down."""
    faults = "\n".join(f"    {line}" for line in str(refusal).splitlines())

    @dg.asset(
        key=[group, "recipe"],
        group_name=group,
        description=f"Mend this recipe, then reload the definitions.\n\n{faults}",
    )
    def recipe() -> None:
        raise Failed(refusal)

    return dg.Definitions([recipe])
