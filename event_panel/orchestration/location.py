"""Every recipe as a group of one code location."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import dagster as dg

from event_panel.core.files import default_home
from event_panel.core.workers import Workers
from event_panel.orchestration.assets import asset_jobs, study_assets
from event_panel.orchestration.loaded import LoadedStudy
from event_panel.orchestration.outline import read_outline
from event_panel.orchestration.rolling import study_job, triggers
from event_panel.orchestration.status import currency_checks, status_sensor
from event_panel.stages.pipeline import StudyFiles
from event_panel.starters.example import example_recipe

FOLDER = Path("data_recipes")


def recipe_files() -> list[Path]:
    """The files and folders in EVENT_PANEL_RECIPES, else data_recipes/, else the example."""
    places = [Path(each) for each in os.environ.get("EVENT_PANEL_RECIPES", "").split(os.pathsep) if each]
    if not places and FOLDER.is_dir():
        places = [FOLDER]
    files = [file for place in places for file in (sorted(place.glob("*.y*ml")) if place.is_dir() else [place])]
    return files or [example_recipe(default_home())]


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


def study_definitions(study: LoadedStudy, is_outdated: Callable[[], bool]) -> dg.Definitions:
    job = study_job(study)
    schedule, sensor = triggers(study, job)
    return dg.Definitions(
        assets=study_assets(study.outline, study.pipeline),
        asset_checks=[currency_checks(study)],
        schedules=[schedule],
        sensors=[sensor, status_sensor(study, is_outdated)],
        jobs=[job, *asset_jobs(study.outline)],
    )


def definitions(recipes: Sequence[Path] | None = None) -> dg.Definitions:
    def is_outdated() -> bool:
        return [each.outline for each in load_studies(recipes or recipe_files())] != [each.outline for each in studies]

    studies = load_studies(recipes or recipe_files())
    # One sensor is enough to ask for a reload.
    parts = [study_definitions(study, is_outdated if study is studies[0] else bool) for study in studies]
    return dg.Definitions.merge(dg.Definitions(executor=dg.in_process_executor), *parts)


class StudyComponent(dg.Component, dg.Model, dg.Resolvable):
    """An event_panel study: its assets, checks, jobs, schedule and sensors.

    `recipe` is the path of its YAML file, from the folder of `defs.yaml`.
    """

    recipe: str

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        recipes = [context.path / Path(self.recipe).expanduser()]
        (study,) = load_studies(recipes)
        return study_definitions(study, lambda: load_studies(recipes)[0].outline != study.outline)
