"""From the fits of an experiment to the tables of a study's results."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from event_panel.arms.experiment import Experiment
from event_panel.arms.search import selected, selected_test
from event_panel.arms.trials import Outcomes, Trial, by_arm_and_fold
from event_panel.inference.claims import study_claims
from event_panel.inference.evidence import Gains
from event_panel.inference.importance import importance
from event_panel.inference.judge import AnalysisPlan, MacroContext, Ruling, judge_claims
from event_panel.inference.looks import LookPlan, looks_due, plan_looks
from event_panel.inference.losses import DailyLoss, Forecasts
from event_panel.inference.metrics import confidence_set, scores
from event_panel.inference.pattern_effects import pattern_effects
from event_panel.inference.verdicts import Evaluation, Standing, evaluate


def forecasts(experiment: Experiment, outcomes: Outcomes) -> Forecasts:
    """The selected fits' test probabilities, over the folds and arms that `outcomes` holds."""
    groups: dict[str, dict[str, Outcomes]] = defaultdict(lambda: defaultdict(dict))
    for trial, outcome in outcomes.items():
        groups[trial.arm][trial.fold][trial] = outcome
    folds, pieces = sorted({trial.fold for trial in outcomes}), []
    for fold in folds:
        asset, date, label = experiment.dataset.rows(experiment.folds[fold], "test")
        pieces.append((np.full(len(date), fold, object), asset, date, label + 1))
    by_seed = {arm: np.concatenate([selected_test(own[fold]) for fold in folds], axis=1) for arm, own in groups.items()}
    fold_names, asset, date, target = map(np.concatenate, zip(*pieces, strict=True))
    losses = {
        group: float(np.mean([outcomes[trial].validation_loss for trial in trials]))
        for group, trials in by_arm_and_fold(selected(outcomes)).items()
    }
    return Forecasts(fold_names, asset, date, target, by_seed, losses)


def judge(
    experiment: Experiment, predicted: Forecasts, plan: LookPlan | None = None, standing: Standing | None = None
) -> Evaluation:
    """The verdicts under the lock's plan of looks, or else under that of a study which is locked now."""
    recipe, dataset = experiment.recipe, experiment.dataset
    looks = looks_due(plan or plan_looks(recipe, dataset), dataset)
    macro = MacroContext(dataset.macro, dataset.inputs.macro_through, dataset.covered_folds) if recipe.macro else None
    analysis = AnalysisPlan(study_claims(recipe, experiment.arms), looks, recipe.inference, macro)
    gains = Gains(predicted, dataset.label_span, bool(recipe.samples.at))
    return evaluate(gains, analysis, final_rulings(experiment, gains, analysis), standing or Standing())


def final_rulings(experiment: Experiment, gains: Gains, plan: AnalysisPlan) -> dict[str, Ruling]:
    """Judge the claims, fit the placebo calendars that the judge asks for, and repeat until it asks for none."""
    placebo_gains: dict[tuple[str, int], list[float]] = defaultdict(list)
    while True:
        rulings = judge_claims(gains, plan, placebo_gains)
        request = next((each.request for each in rulings.values() if each.request), None)
        if request is None:
            return rulings
        claim, evidence = request.claim, request.evidence
        folds = list(dict.fromkeys(gains.loss.fold[: evidence.dates]))
        for refitted in experiment.under_calendars(claim.challenger, request.calendars, folds):
            placebo_gains[claim.name, evidence.dates].append(gains.of_placebo(claim, evidence, refitted))


def result_tables(
    experiment: Experiment,
    outcomes: Outcomes,
    run_ids: dict[Trial, str],
    plan: LookPlan | None = None,
    standing: Standing | None = None,
) -> dict[str, pa.Table]:
    predicted = forecasts(experiment, outcomes)
    loss = DailyLoss(predicted)
    losses = {arm: loss.of(predicted.probabilities(arm)) for arm in predicted.by_seed}
    frames = {
        "trials": trials_table(experiment, outcomes, run_ids),
        "predictions": pd.concat(_predictions(predicted), ignore_index=True),
        "scores": scores(predicted),
        "gates": _gates(outcomes),
        "patterns": pattern_effects(experiment, outcomes),
        "importance": importance(experiment, outcomes, predicted),
        "confidence_set": confidence_set(losses, experiment.dataset.label_span, experiment.recipe.inference.alpha),
        **vars(judge(experiment, predicted, plan, standing)),
    }
    return {name: as_stored(frame) for name, frame in frames.items()}


def score_tables(experiment: Experiment, outcomes: Outcomes, run_ids: dict[Trial, str]) -> dict[str, pa.Table]:
    """Return `scores` and `trials` for some arms and windows, before the results are published."""
    frames = {"scores": scores(forecasts(experiment, outcomes)), "trials": trials_table(experiment, outcomes, run_ids)}
    return {name: as_stored(frame) for name, frame in frames.items()}


def as_stored(frame: pd.DataFrame) -> pa.Table:
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    return table.cast(pa.schema(each.with_type(pa.date32()) if each.name == "date" else each for each in table.schema))


def trials_table(experiment: Experiment, outcomes: Outcomes, run_ids: dict[Trial, str]) -> pd.DataFrame:
    """Every pre-registered trial of the arms and folds in `outcomes`, with how far its settings got."""
    chosen, rows = set(selected(outcomes)), []
    for arm, fold in by_arm_and_fold(outcomes):
        trials = experiment.trials(arm, fold)
        fitted = {trial.params for trial in trials if trial in outcomes}
        dropped = {trial.params for trial in trials if trial not in outcomes}
        for trial in trials:
            got = "no seed" if trial.params not in fitted else "first seed" if trial.params in dropped else "every seed"
            row = vars(trial) | {"fitted_with": got, "selected": trial in chosen, "cpu_seconds": 0.0}
            if outcome := outcomes.get(trial):
                row |= {"validation_loss": outcome.validation_loss, "mlflow_run_id": run_ids[trial]}
                row |= {"cpu_seconds": outcome.seconds, "epochs": outcome.epochs, "kept_epoch": outcome.kept_epoch}
            rows.append(row)
    columns = ["fold", "arm", "seed", "params", "validation_loss", "selected", "mlflow_run_id", "cpu_seconds"]
    table = pd.DataFrame(rows, columns=[*columns, "fitted_with", "epochs", "kept_epoch"])
    return table.astype(dict.fromkeys(("seed", "epochs", "kept_epoch"), "Int64"))


def _predictions(predicted: Forecasts) -> Iterable[pd.DataFrame]:
    rows = pd.DataFrame({"fold": predicted.fold, "asset": predicted.asset, "date": predicted.date})
    for arm in predicted.by_seed:
        down, flat, up = predicted.probabilities(arm).T
        frame = rows.assign(arm=arm, p_down=down, p_flat=flat, p_up=up, label=predicted.target - 1)
        yield frame[["fold", "arm", "asset", "date", "p_down", "p_flat", "p_up", "label"]]


def _gates(outcomes: Outcomes) -> pd.DataFrame:
    rows = [
        (trial.fold, trial.arm, trial.seed, *name.split(":", 1), gate)
        for trial in selected(outcomes)
        for name, gate in outcomes[trial].gates.items()
    ]
    types = {"fold": "str", "arm": "str", "seed": "Int64", "scope": "str", "event": "str", "gate": "float"}
    return pd.DataFrame(rows, columns=list(types)).astype(types)
