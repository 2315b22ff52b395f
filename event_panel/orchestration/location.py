"""Every recipe as a group of one code location."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import dagster as dg

from event_panel.core.home import default_home, example_recipe
from event_panel.orchestration.assets import asset_jobs, study_assets
from event_panel.orchestration.execution import study_job
from event_panel.orchestration.loaded import LoadedStudy, load_studies
from event_panel.orchestration.sensors import status_sensor, triggers
from event_panel.orchestration.status import currency_checks

FOLDER = Path("data_recipes")


def recipe_files() -> list[Path]:
    """The files and folders in EVENT_PANEL_RECIPES, else data_recipes/, else the example."""
    places = [Path(each) for each in os.environ.get("EVENT_PANEL_RECIPES", "").split(os.pathsep) if each]
    if not places and FOLDER.is_dir():
        places = [FOLDER]
    files = [file for place in places for file in (sorted(place.glob("*.y*ml")) if place.is_dir() else [place])]
    return files or [example_recipe(default_home())]


def study_definitions(study: LoadedStudy, needs_reload: Callable[[], bool]) -> dg.Definitions:
    job = study_job(study.outline, study.runner_of)
    schedule, sensor = triggers(study, job)
    return dg.Definitions(
        assets=study_assets(study.outline, study.runner_of),
        asset_checks=[currency_checks(study)],
        schedules=[schedule],
        sensors=[sensor, status_sensor(study, needs_reload)],
        jobs=[job, *asset_jobs(study.outline)],
    )


def definitions(recipes: Sequence[Path] | None = None) -> dg.Definitions:
    def needs_reload() -> bool:
        return [each.outline for each in load_studies(recipes or recipe_files())] != [each.outline for each in studies]

    studies = load_studies(recipes or recipe_files())
    # One sensor is enough to ask for a reload.
    parts = [study_definitions(study, needs_reload if study is studies[0] else bool) for study in studies]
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
