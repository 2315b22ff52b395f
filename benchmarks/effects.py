"""The event study beside other packages, and on a large panel. Times are CPU seconds of one process."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import table
from benchmarks.panel import DAYS, RULES, write_panel
from event_panel import Study
from event_panel.inference.effects.calendar_time import tested
from event_panel.inference.effects.event_study import EventStudy
from event_panel.inference.effects.measuring import Measured, Span
from event_panel.inference.effects.tables import effect_tables

PEER = os.environ.get("BENCH_PYTHON", Path(__file__).parent.parent / ".venv-bench" / "bin" / "python")
EVENTS, ASSETS, WINDOW = 10_000, 100, Span(1, 60)
MORE_RULES = {
    "overbought": {"when": "rsi(close, 14) > 70"},
    "oversold": {"when": "rsi(close, 14) < 30"},
    "gap_down": {"when": "open < 0.98 * lag(close)"},
}
MEASURE = """
import resource, sys, time
from event_panel import Study
from event_panel.inference.effects.tables import effect_tables

runner = Study(sys.argv[1], home=sys.argv[2], workers=1, progress=False).runner
dataset, started = runner.dataset, time.process_time()
effects = effect_tables(runner.recipe, dataset, dataset.inputs.last_day)["effects"].to_pandas()
whole = effects.query("cut == 'all' and scope == 'asset' and horizon == 1")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(len(whole), f"{whole['events'].sum():,} {time.process_time() - started:.1f} {peak:.2f}")
"""


def timed(action):
    """The least seconds of five, and the result."""
    times = []
    for _ in range(5):
        started = time.process_time()
        result = action()
        times.append(time.process_time() - started)
    return min(times), result


def trading_days(folder):
    return pd.read_csv(write_panel(folder / "days", 1).parent / "prices" / "S0000.csv")["date"]


def market_and_assets(folder, days):
    """Daily returns with a market, and with a second common factor that the market model leaves in its residuals."""
    random = np.random.default_rng(0)
    index, common = random.normal(0.0003, 0.01, (DAYS, 1)), random.normal(0, 0.004, (DAYS, 1))
    assets = index * random.uniform(0.5, 1.5, ASSETS) + common + random.normal(0, 0.015, (DAYS, ASSETS))
    names = [*(f"S{at}" for at in range(ASSETS)), "INDEX"]
    returns = pd.DataFrame(np.hstack([assets, index]), pd.Index(days, name="date"), names)
    returns.to_csv(folder / "returns.csv")
    return returns


def market_model_study(folder, returns, events, window):
    """The recipe, the dataset and the last day of a study with the other packages' settings."""
    settings = {"against": "market_model", "benchmark": "INDEX", "estimation": [-269, -20], "by": [], "pairs": False}
    runner = Study.from_frames(
        (1 + returns).cumprod().stack().rename_axis(["date", "asset"]).rename("close").reset_index(),
        name="peer",
        folder=folder,
        home=folder / "home",
        workers=1,
        streams={"news": events[["asset"]].assign(known_at=events["session"] + "T15:00Z")},
        events={"news": {"release": "news"}},
        effects=settings | {"windows": [window], "horizons": [1]},
    ).runner
    return runner.recipe, runner.dataset, runner.inputs.last_day


def peer_output(script, *arguments):
    command = [PEER, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def classic_statistics(folder, returns):
    day, last = returns.index[DAYS // 2], 2
    events = pd.DataFrame({"asset": returns.columns[:ASSETS], "session": day})
    tests = effect_tables(*market_model_study(folder / "classic", returns, events, [0, last]))["effect_tests"]
    own = tests.to_pandas().set_index("test")["statistic"]
    for test, package, statistic in peer_output("classic_tests.py", folder / "returns.csv", day, last):
        yield [test, f"{own[test]:.6f}", f"{statistic:.6f}", package]


def beside_eventstudy(folder, returns):
    places = np.random.default_rng(0).choice(ASSETS * (DAYS - 400), EVENTS, replace=False)
    asset, day = np.divmod(places, DAYS - 400)
    events = pd.DataFrame({"asset": returns.columns[asset], "session": returns.index[day + 300]})
    events.to_csv(folder / "events.csv", index=False)
    given = market_model_study(folder / "study", returns, events, list(WINDOW[:2]))
    peer = peer_output("with_eventstudy.py", folder, WINDOW.last)
    loaded = EventStudy(*given)

    def same_work():
        """What the other package gives: each event's model and CAR, and their mean with its test and its path."""
        (sample,) = loaded.samples_of(loaded.model("market_model"), is_macro=False)
        leg = Measured(sample, WINDOW)
        normal = sample.with_intercept(sample.normal(leg.picks, WINDOW), leg.picks, WINDOW)
        path = (sample.own(leg.picks, WINDOW) - normal).mean(axis=0).cumsum()
        return 1e4 * path, tested(leg.windows().estimate(), 0.05)

    (seconds, (path, _)), (whole, tables) = timed(same_work), timed(lambda: effect_tables(*given))
    gaps = (
        np.abs(path - peer["path_bp"]).max(),
        abs(tables["window_effects"]["car_bp"][0].as_py() - peer["path_bp"][-1]),
    )
    rows = [["eventstudy", f"{peer['seconds']:.3f}", "1", ""]]
    for name, own, gap in zip(("The same work", "Every table, from the store"), (seconds, whole), gaps, strict=True):
        rows.append([name, f"{own:.3f}", f"{peer['seconds'] / own:.0f}", f"{gap:.0g}"])
    table(f"Beside eventstudy, on {peer['events']:,} events", ["", "Seconds", "Times as fast", "Largest gap, bp"], rows)


def large_panel(folder, days):
    """Each design is measured in a process of its own, for its peak memory."""
    random = np.random.default_rng(1)
    factors = pd.DataFrame(random.normal(0, 1, (DAYS, 4)), days, ["Mkt-RF", "SMB", "HML", "Mom"]).assign(RF=0.01)
    factors.round(2).to_csv(folder / "factors.csv")
    asset, day = np.divmod(random.choice(500 * DAYS, 800_000, replace=False), DAYS)
    news = {
        "asset": [f"S{at:04d}" for at in asset],
        "known_at": days.to_numpy()[day],
        "tone": random.normal(size=len(day)),
    }
    pd.DataFrame(news).to_csv(folder / "news.csv", index=False)
    stream = {"streams": {"news": {"path": str(folder / "news.csv")}}}
    designs = {
        "Price rules": {"events": RULES | MORE_RULES},
        "A stream, in tenths": stream | {"events": {"news": {"release": "news", "value": "tone", "quantiles": 10}}},
    }
    effects = {"windows": [[0, 0], [-1, 1], [2, 60]], "against": "factors"}
    for number, (name, design) in enumerate(designs.items()):
        settings = design | {"factors": {"path": str(folder / "factors.csv")}, "effects": effects}
        recipe = write_panel(folder / f"large{number}", 500, **settings)
        Study(recipe, home=folder / "home", workers=1, progress=False).build()
        command = [sys.executable, "-c", MEASURE, recipe, folder / "home"]
        yield [name, *subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()]


def effects(folder):
    days = trading_days(folder)
    returns = market_and_assets(folder, days)
    beside_eventstudy(folder, returns)
    header = ["Test", "event_panel", "The other package", "Its name"]
    table("Test statistics of 100 events on one day", header, classic_statistics(folder, returns))
    header = ["Events from", "Types", "Events", "Seconds", "Peak GB"]
    table(
        "500 assets: four factors, three windows, four horizons, cuts, pairs and paths",
        header,
        large_panel(folder, days),
    )
