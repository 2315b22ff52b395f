"""Each command: one call, and its result printed."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from event_panel.cli import output
from event_panel.core.errors import Refusal, writing
from event_panel.core.home import default_home
from event_panel.core.store import Store
from event_panel.core.text import csv_chunks
from event_panel.core.workers import Workers
from event_panel.inference.effects.wording import Findings
from event_panel.inspection import tables
from event_panel.inspection.overview import before_run
from event_panel.lock.ledger import count_looks, describe, lock_entries
from event_panel.pipeline import prune
from event_panel.pipeline.exploring import explore_effects
from event_panel.study import Study


def _study(options: Namespace, recipe: str | None = None) -> Study:
    recipe = recipe or options.recipe
    settings: dict[str, Any] = {name: getattr(options, name, None) for name in ("workers", "cluster")}
    is_example = recipe == "example" and not Path(recipe).is_file()
    return Study.example(**settings) if is_example else Study(recipe, **settings)


def init(options: Namespace) -> None:
    from event_panel.starters.from_prices import write_starter

    starter = write_starter(options.prices, options.output, options.universe, options.exchange, Workers())
    print(f"{starter.summary}\nWrote {starter.recipe}. Review its label, then: event-panel run {starter.recipe}")


def check(options: Namespace) -> None:
    print(_study(options).check())


def build(options: Namespace) -> None:
    print(_study(options).build())


def run(options: Namespace) -> None:
    study = _study(options)
    if options.validation_only:
        print(output.exploration(study.run(validation_only=True)))
        return
    from event_panel.orchestration.execution import execute

    runner = study.runner
    report = execute(runner, caution=partial(print, flush=True))
    measured = runner.published("effects")
    findings = measured and Findings(measured.tables(), runner.recipe)
    if results := runner.published("results"):
        found = output.effects_in_brief(findings) if findings else ""
        print(output.results(results, report, count_looks(runner.ledger()), found))
    elif findings:
        print(
            f"{output.effects_in_full(findings)}\n\nNothing was trained, as the recipe has no folds.\nReport: {report}"
        )


def effects(options: Namespace) -> None:
    runner = _study(options).runner
    folds = runner.recipe.folds if options.validation_only else None
    if cautions := before_run(runner, str(folds.first_test)) if folds else before_run(runner):
        print(*cautions, sep="\n", end="\n\n", flush=True)
    if options.validation_only:
        folder, ending = explore_effects(runner), "Nothing was locked, and no later return was read."
    else:
        report, folder = runner.effects_report().page, runner.output("effects")
        ending = f"The study is locked, and the ledger has this look.\nReport: {report}\nTables: {folder.path}"
    print(f"{output.effects_in_full(Findings(folder.tables(), runner.recipe))}\n\n{ending}")


def lock(options: Namespace) -> None:
    study = _study(options)
    records = study.runner.records
    if options.amend:
        study.amend(options.reason or "")
    elif options.reason:
        raise Refusal("--reason goes with --amend. Give both or neither")
    elif study.runner.lock() == "unchanged":
        print(f"{records.lock_file} holds, and there is nothing new to freeze.")
        return
    print(f"{describe(lock_entries(records.read().entries)[-1])}\nLock: {records.lock_file}")


def ledger(options: Namespace) -> None:
    records = _study(options).runner.records
    state = records.read()
    print(output.ledger(state, records.published()))
    if state.damage:
        raise Refusal(*state.damage)


def verify(options: Namespace) -> None:
    print(_study(options).verify(options.refit))


def audit(options: Namespace) -> None:
    audits = tables.audits(_study(options).runner, training=not options.no_training)
    print(output.audits(audits))
    if audits["leaks"].findings:
        raise Refusal("the study leaks. Mend what the leak probes name")


def explain(options: Namespace) -> None:
    print(_study(options).explain(options.asset, options.date, options.events))


def query(options: Namespace) -> None:
    table = tables.query(_study(options).runner, options.sql)
    if sys.stdout.isatty():
        print(output.preview(table))
    else:
        sys.stdout.writelines(csv_chunks(table))


def power(options: Namespace) -> None:
    from event_panel.simulation.power import measure_power, own_rate

    runner = _study(options).runner
    runner.recipe.require_label()
    rate = own_rate(runner.dataset) if options.rate is None else options.rate
    rows = measure_power(runner.recipe, runner.dataset, options.claims, options.sizes, options.draws, rate)
    for line in output.power(rows, runner.recipe.label.horizon, None if runner.recipe.samples.at else rate):
        print(line, flush=True)


def simulate(options: Namespace) -> None:
    from event_panel.simulation import files

    design = {name: getattr(options, name) for name in ("effect", "assets", "years", "market_wide")}
    print(files.simulate(options.world, options.folder, options.seed, **design))


def calibrate(options: Namespace) -> None:
    import pyarrow as pa

    from event_panel.simulation import calibration
    from event_panel.simulation.shapes import SHAPES, Plant
    from event_panel.simulation.worlds import Design

    if not options.worlds:
        raise Refusal("--worlds is 0. Give 1 or more")
    designs: list[calibration.World] = []
    for kind in options.kinds:
        if kind in SHAPES:
            recipe = _study(options, options.prices).runner.recipe
            plants = [Plant(kind, each, types=options.types) for each in options.drift]
            designs += [calibration.RealWorld(recipe, plant, default_home()) for plant in plants]
        else:
            world, is_wide = kind.replace("market_wide", "macro"), kind == "market_wide"
            designs += [Design(world, each, options.assets, options.years, is_wide) for each in options.effect]
    seeds = range(options.seed, options.seed + options.worlds)
    worlds = calibration.calibrate(designs, seeds, Store(default_home()), Workers(options.workers, options.cluster))
    print(output.rates(calibration.rates(worlds)))
    if options.csv:
        with writing(options.csv):
            options.csv.write_text("".join(csv_chunks(pa.Table.from_pandas(worlds, preserve_index=False))))


def ui(options: Namespace) -> None:
    from event_panel.orchestration.servers import serve

    recipes = [_study(options, recipe).path for recipe in options.recipes]
    serve(recipes, default_home(), options.port, options.mlflow_port)


def store(options: Namespace) -> None:
    home = default_home()
    freed = prune.prune(home) if options.prune else None
    print(output.sizes(home, prune.sizes(home)))
    if freed is None:
        print(f"No lock refers to {output.size(prune.size_of(prune.unreferenced(home)))} of it: --prune deletes that.")
    else:
        print(f"Freed {output.size(freed)}.")
