"""How much of a hidden effect each arm learns: `python -m benchmarks.learning RECIPE`, which `--help` explains.

Each world is the recipe's study with one program's events added, and its drift planted in the prices.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from benchmarks.measure import ROOT, table, timed
from event_panel import Study
from event_panel.arms.baselines import ControlModel
from event_panel.arms.experiment import Experiment
from event_panel.arms.impulse.head import shifted
from event_panel.arms.log_odds import to_probabilities
from event_panel.arms.search import selected
from event_panel.dataset.folds import PARTS
from event_panel.inference.importance import importance
from event_panel.inference.losses import log_losses
from event_panel.pipeline.scoring import forecasts, judge
from event_panel.recipe import Grid, Macro
from event_panel.simulation.planting import asset_days, planted_name, with_inventions
from event_panel.simulation.programs import draw_program
from event_panel.simulation.shapes import PROGRAM_RATE, run_program
from event_panel.simulation.worlds import macro_calendar

QLIB = ROOT / ".venv-bench" / "bin" / "python", ROOT / "benchmarks" / "peers" / "qlib_models.py"
CHALLENGERS = {"sequence": "transformer", "macro": "transformer_macro"}


def world(study, program, claim, drift_bp, seed, folder):
    """Return the planted dataset, and each asset's invention. A macro world gets a calendar of yearly rate cycles."""
    random, real, recipe = np.random.default_rng([seed, 1]), study.runner.dataset, study.runner.recipe
    announcements, regime = macro_calendar(random, len(days := real.calendar.date))
    rows = [(f"{days[at]} 12:00", event, value, "simulated") for at, event, value in announcements]
    pd.DataFrame(rows, columns=["announced_at", "event", "value", "source"]).to_csv(folder / "macro.csv", index=False)
    macro = Macro(path=str(folder / "macro.csv"), timezone=real.calendar.timezone, covers_through=str(days[-1]))
    arms = "logistic", "transformer", "transformer_macro"
    recipe = recipe.model_copy(update={"macro": macro, "arms": (*arms, *recipe.arms), "grid": Grid(), "seeds": (0,)})
    panel = list(map(real.inputs.bars, real.assets))
    made = [run_program(random, program, claim == "macro", asset_days(real, bars, regime)) for bars in panel]
    return with_inventions(real, recipe, zip(panel, made, strict=True), drift_bp, folder), made


def true_drift(dataset, inventions, data):
    """Return, by part, the drift that the impulses so far leave for each sample's horizon."""
    by_asset = {}
    for asset, invention in zip(dataset.assets, inventions, strict=True):
        by_asset[asset] = sum(
            np.convolve(impulse, [curve[age : age + data.horizon].sum() for age in range(len(curve))])[: len(impulse)]
            for impulse, curve in invention.impulses
        )
    return {part: at_samples(dataset, data, part, by_asset) for part in PARTS}


def at_samples(dataset, data, part, by_asset):
    rows = data.part(part)
    return np.concatenate(
        [
            by_asset[asset][np.searchsorted(dataset.inputs.bars(asset).date, rows.date[rows.asset == at])]
            for at, asset in enumerate(data.assets)
        ]
    )


def gain_of_a_signal(signal, control, data, fitted_on):
    """Return the summed test gain over the control, when one slope turns a signal into a shift of its forecast."""
    log_odds, scale = control.log_odds(data), np.std(signal["validation"]) + 1e-12

    def loss(slope, parts):
        moved = (to_probabilities(shifted(log_odds[part], slope * signal[part] / scale)) for part in parts)
        return sum(log_losses(each, data.part(part).target).sum() for each, part in zip(moved, parts, strict=True))

    slope = minimize_scalar(loss, bounds=(0, 3), args=(fitted_on,)).x
    return loss(0, ["test"]) - loss(slope, ["test"])


def with_qlib(dataset, data, folder):
    """Return each Qlib model's signal by part and its CPU seconds. It gets each type's daily count and value."""
    names, windows, labels = data.events.names, {}, {}
    for asset in data.assets:
        bars, events = dataset.inputs.bars(asset), dataset.events[asset]
        day = np.searchsorted(dataset.calendar.close[dataset.calendar.index(bars.date)], events.known_at, "right")
        daily = np.zeros((len(bars.date) + 1, len(names), 2), np.float32)
        is_known = np.isin(events.event, names)
        at = day[is_known], np.searchsorted(names, events.event[is_known])
        np.add.at(daily, at, np.column_stack([np.ones(is_known.sum()), np.nan_to_num(events.value[is_known])]))
        padded = np.pad(daily.reshape(len(daily), -1), ((59, 0), (0, 0)))
        windows[asset] = np.lib.stride_tricks.sliding_window_view(padded, 60, axis=0)
        labels[asset] = dataset.labels[asset].forward_return
    arrays = {f"x_{part}": at_samples(dataset, data, part, windows) for part in PARTS}
    arrays |= {f"y_{part}": at_samples(dataset, data, part, labels) for part in PARTS[:2]}
    arrays |= {f"date_{part}": data.part(part).date for part in PARTS}
    np.savez(folder / "world.npz", **arrays)
    timed(*QLIB, folder / "world.npz", folder / "qlib.json", folder=folder, sampled_every=30)
    return json.loads((folder / "qlib.json").read_text())


def measure(study, program, options, drift_bp, seed):
    """Return one world's row: summed test gains over the control, CPU seconds, the verdict, and the leading types."""
    with TemporaryDirectory() as scratch:
        dataset, inventions = world(study, program, options.claim, drift_bp, seed, Path(scratch))
        experiment, challenger = Experiment(dataset.recipe, dataset), CHALLENGERS[options.claim]
        rivals = ["logistic", "trees", "counts"] if options.claim == "sequence" else ["transformer"]
        outcomes = experiment.train(["control", challenger, *rivals, *options.arms])
        predicted = forecasts(experiment, outcomes)
        verdicts = judge(experiment, predicted).verdicts.set_index("claim")
        losses = {arm: log_losses(predicted.probabilities(arm), predicted.target).sum() for arm in predicted.by_seed}
        gains = {arm: losses["control"] - each for arm, each in losses.items() if arm != "control"} | {"oracle": 0}
        seconds = {arm: sum(outcomes[each].seconds for each in outcomes if each.arm == arm) for arm in gains}
        for trial in (each for each in selected(outcomes) if each.arm == "control"):
            data = dataset.fold_data(trial.fold)
            control = ControlModel.of(dataset.store.get_bytes(outcomes[trial].weights), data)
            gains["oracle"] += gain_of_a_signal(true_drift(dataset, inventions, data), control, data, PARTS[:2])
            for name, fit in (with_qlib(dataset, data, Path(scratch)) if options.qlib else {}).items():
                signal = {part: np.array(fit[part]) for part in PARTS[1:]}
                gains[name] = gains.get(name, 0) + gain_of_a_signal(signal, control, data, ["validation"])
                seconds[name] = seconds.get(name, 0) + fit["seconds"]
        ranked = importance(experiment, outcomes, predicted).query("arm == @challenger and scope == 'asset'")
        planted, used = types_read(program), ranked.query("gain > 0")["event"].tolist()
        return {
            "shape": program.name,
            "bp": drift_bp,
            "seed": seed,
            "rows": len(predicted.target),
            "supported": verdicts.loc[options.claim, "verdict"] == "supported",
            "leads": bool(used) and set(used[: min(len(planted), 2)]) <= planted,
            "all_lead": set(used[: len(planted)]) == planted,
            **{f"gain {arm}": each for arm, each in gains.items()},
            **{f"seconds {arm}": each for arm, each in seconds.items()},
        }


def types_read(program):
    """Return the names of the types whose events the planted drift depends on."""
    days = 20_000
    tracks, others = (program.tracks(np.random.default_rng(seed), days) for seed in (0, 1))
    drift = [impulse for impulse, _ in program.impulses(tracks, days)]
    changed = ([*tracks[:code], others[code], *tracks[code + 1 :]] for code in range(len(tracks)))
    return {
        planted_name(code)
        for code, each in enumerate(changed)
        if not np.array_equal(drift, [impulse for impulse, _ in program.impulses(each, days)])
    }


def summary(rows):
    """A share is the arm's gain over the oracle's, both summed over the worlds."""
    arms = [name.removeprefix("gain ") for name in rows if name.startswith("gain ") and name != "gain oracle"]
    for bp, own in rows.groupby("bp"):
        found, oracle = own[own["supported"]], own["gain oracle"].sum()
        cells = (
            [arm, f"{own[f'gain {arm}'].sum() / oracle:.2f}", f"{own[f'seconds {arm}'].mean():.1f}"] for arm in arms
        )
        table(f"{bp:g} bp, worth {oracle / own['rows'].sum():.4f} nats", ["Arm", "Share", "CPU seconds"], cells)
        print(f"\nSupported in {len(found)} of {len(own)}. Planted types have the first two places of `importance` in")
        print(f"{found['leads'].sum()} of those, and all of them come before any other in {found['all_lead'].sum()}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", help="its prices, events, label and folds are used")
    parser.add_argument("--claim", choices=CHALLENGERS, default="sequence")
    parser.add_argument("--drift", type=float, nargs="+", default=[150, 300], metavar="BP")
    parser.add_argument("--types", type=int, default=8, help="invented ones, beside the recipe's own")
    parser.add_argument("--worlds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=30_000, help="the first")
    parser.add_argument("--arms", nargs="*", default=[], help="more that the recipe lists, to measure too")
    parser.add_argument("--drawn", action="store_true", help="the product's random programs, not the held-out ones")
    parser.add_argument("--qlib", action="store_true", help="also train Qlib's models, which takes minutes a world")
    parser.add_argument("--csv", type=Path, help="keeps each world's row, and lets the command resume")
    options = parser.parse_args()
    study = Study(options.recipe, progress=False, workers=1)
    rows = pd.read_csv(options.csv).to_dict("records") if options.csv and options.csv.exists() else []
    for seed in range(options.seed, options.seed + options.worlds):
        for bp in (each for each in options.drift if (each, seed) not in {(row["bp"], row["seed"]) for row in rows}):
            random = np.random.default_rng(seed)
            if options.drawn:
                program = draw_program(random, PROGRAM_RATE, options.types)
            else:
                from benchmarks.held_out_shapes import SHAPES

                program = SHAPES[seed % len(SHAPES)](random, options.types)
            rows.append(measure(study, program, options, bp, seed))
            if options.csv:
                pd.DataFrame(rows).to_csv(options.csv, index=False)
    summary(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
