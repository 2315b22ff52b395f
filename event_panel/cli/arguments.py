"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="event-panel",
        description="Do event sequences and macro context carry information about later returns?",
        epilog="State lives under EVENT_PANEL_HOME (default .event_panel). A research tool: no causal or profit claim.",
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, recipe: bool = True, workers: bool = True) -> ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        if recipe:
            added.add_argument("recipe", metavar="RECIPE", help="a YAML file, or the word example")
        if workers:
            added.add_argument("--workers", type=_count, metavar="N", help="tasks side by side (default: the cores)")
            added.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to run them on")
        return added

    init = command("init", "write a recipe for your price files", recipe=False, workers=False)
    init.add_argument("prices", metavar="PRICES", help="a file, a folder or a quoted glob")
    init.add_argument(
        "-o", "--output", type=Path, default=Path("study.yaml"), metavar="FILE", help="default: study.yaml"
    )
    init.add_argument("--universe", metavar="FILE", help="membership spells and delisting returns")
    init.add_argument("--exchange", metavar="CODE", help="such as XLON (default: found from the dates)")
    command("check", "list every fault in the recipe and the data, then the counts")
    command("build", "build events, sequences, labels, hashes and folds")
    run = command("run", "lock, train, score and report, through Dagster", recipe=False)
    run.add_argument("recipe", metavar="RECIPE", nargs="?", default="example", help="default: the example")
    run.add_argument("--validation-only", action="store_true", help="explore before first_test, without locking")
    effects = command("effects", "lock, measure the abnormal returns around each type of event, and report them")
    effects.add_argument("--validation-only", action="store_true", help="explore before first_test, without locking")
    lock = command("lock", "freeze the study, or record a change to it")
    lock.add_argument("--amend", action="store_true", help="accept the present settings and data")
    lock.add_argument("--reason", metavar="TEXT", help="why, for the ledger")
    command("ledger", "show every lock, revision, amendment and scoring, and each set of results", workers=False)
    verify = command("verify", "rebuild from the raw files and compare with the lock")
    verify.add_argument("--refit", action="store_true", help="also train again and compare the predictions")
    audit = command("audit", "run the leak probes and the risk audits")
    audit.add_argument("--no-training", action="store_true", help="skip the probe that fits each arm")
    explain = command("explain", "show one sample: its events, label, folds and forecasts", workers=False)
    explain.add_argument("asset", metavar="ASSET")
    explain.add_argument("date", metavar="DATE", help="YYYY-MM-DD")
    explain.add_argument("--events", type=_count, default=16, metavar="N", help="how many of the latest (default: 16)")
    command("query", "run SQL over the study's tables; CSV when piped").add_argument("sql", metavar="SQL")
    power = command("power", "plant drifts in the study's own prices, and see how often each claim finds them")
    power.add_argument("--claims", nargs="+", metavar="CLAIM", help="default: all that the study asks")
    power.add_argument(
        "--sizes",
        type=float,
        nargs="+",
        default=[100, 200, 400, 800, 1600],
        metavar="BP",
        help="default: 100 to 1600, doubling",
    )
    power.add_argument("--draws", type=_count, default=5, metavar="N", help="of each size (default: 5)")
    power.add_argument(
        "--rate", type=float, metavar="N", help="triggers an asset a year (default: as the study's events)"
    )

    simulate = command("simulate", "write a study with a known answer", recipe=False, workers=False)
    simulate.add_argument("world", metavar="WORLD", help="null, sequence, macro, cooccurrence, garch or looks")
    simulate.add_argument("folder", metavar="DIR", type=Path)
    simulate.add_argument("--seed", type=_count, default=0, metavar="N")
    simulate.add_argument("--effect", type=float, default=0.05, metavar="NATS", help="the planted gain (default: 0.05)")
    simulate.add_argument("--market-wide", action="store_true", help="the macro effect moves all assets alike")
    calibrate = command("calibrate", "measure false positives and power on simulated worlds", recipe=False)
    kinds = ["null", "sequence", "macro", "market_wide", "cooccurrence", "garch", "looks"]
    kinds += ["noise", "drift", "cycle", "program", "macro_program", "unordered", "additive", "dated", "momentum"]
    calibrate.add_argument("--kinds", nargs="+", choices=kinds, default=kinds[:3], help="default: the first three")
    calibrate.add_argument(
        "--prices", default="example", metavar="RECIPE", help="for the kinds from noise on (default: the example)"
    )
    calibrate.add_argument("--drift", type=float, nargs="+", default=[150], metavar="BP", help="default: 150")
    calibrate.add_argument("--types", type=_count, default=10, metavar="N", help="of a program's events (default: 10)")
    calibrate.add_argument(
        "--worlds", type=_count, default=20, metavar="N", help="of each kind and effect (default: 20)"
    )
    calibrate.add_argument("--seed", type=_count, default=30_000, metavar="N", help="the first (default: 30000)")
    calibrate.add_argument("--effect", type=float, nargs="+", default=[0.05], metavar="NATS", help="default: 0.05")
    calibrate.add_argument("--csv", type=Path, metavar="FILE", help="also write every world's verdicts")
    for each in (simulate, calibrate):
        each.add_argument("--assets", type=_count, default=40, metavar="N", help="default: 40")
        each.add_argument("--years", type=_count, default=20, metavar="N", help="default: 20")

    ui = command("ui", "start the Dagster and MLflow UIs on loopback", recipe=False, workers=False)
    ui.add_argument("recipes", metavar="RECIPE", nargs="*", help="default: those in data_recipes/, else the example")
    ui.add_argument("--port", type=_count, default=3000, help="Dagster's (default: 3000)")
    ui.add_argument("--mlflow-port", type=_count, default=5000, metavar="PORT", help="default: 5000")
    store = command("store", "show the store's size", recipe=False, workers=False)
    store.add_argument("--prune", action="store_true", help="delete the data and fits that no lock refers to")
    return root
