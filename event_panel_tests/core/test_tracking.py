"""MLflow agrees with the tables."""

import shutil
from pathlib import Path

from event_panel import Study
from event_panel.core.tracking import open_client
from event_panel_tests.support import TRAINABLE, trainable, walks, write

ONE_FOLD = walks(2, 800)


def runs(study):
    client = open_client(study.home)
    return {run.info.run_id: run for run in client.search_runs([client.get_experiment_by_name("study").experiment_id])}


def files(study, run_id):
    return {each.path for each in open_client(study.home).list_artifacts(run_id)}


def test_after_a_grid_amendment_the_selected_fit_is_marked_and_has_its_weights():
    def with_penalties(*penalties):
        return trainable(ONE_FOLD, training={"penalties": list(penalties)})

    first = with_penalties(0.001, 10)
    first.runner.log_to_mlflow()
    loser = first.trials.query("arm == 'logistic' and not selected")["params"].item()
    made = with_penalties(0.001 if "0.001" in loser else 10)
    made.amend("only the loser")
    made.runner.log_to_mlflow()
    logged, lock = runs(made), made.runner.published("results").about["lock"]
    for trial in made.trials.itertuples():
        tags = logged[trial.mlflow_run_id].data.tags
        assert (tags["selected"], tags["lock"], tags["amendments"]) == (str(trial.selected).lower(), lock, "1")
    assert "coefficients.json" in files(made, made.trials.query("arm == 'logistic'")["mlflow_run_id"].item())
    assert len({run.info.run_name for run in logged.values() if run.info.run_name.startswith("report")}) == 2
    experiment = open_client(made.home).get_experiment_by_name("study")
    assert experiment.tags["mlflow.experimentKind"] == "custom_model_development"


def test_deleted_runs_come_back_and_a_moved_project_writes_nothing_in_its_old_place():
    made = Study(write(Path("old"), prices=ONE_FOLD, **TRAINABLE), home="old/home", progress=False)
    made.runner.log_to_mlflow()
    before = runs(made)
    for run_id in before:
        open_client(made.home).delete_run(run_id)
    made.runner.log_to_mlflow()
    assert runs(made).keys() == before.keys() > set(made.trials["mlflow_run_id"])

    shutil.move("old", "new")
    moved = Study(write(Path("new"), prices=walks(2), **TRAINABLE), home="new/home", progress=False)
    moved.runner.make("results")
    assert not Path("old").exists()
    assert all("recipe.yaml" in files(moved, run_id) for run_id in runs(moved))
    assert len(runs(moved)) > len(before)

    shutil.rmtree("new/home/mlflow")
    moved.runner.log_to_mlflow()
    assert len(runs(moved)) == len(moved.trials) + 1
