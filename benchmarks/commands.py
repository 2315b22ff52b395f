"""Every command and `Study` method that is not timed elsewhere, at one size and at ten times it."""

import json
import shutil
import sys

from benchmarks.measure import EVENT_PANEL, table, timed
from benchmarks.panel import write_panel

WITHOUT_DAGSTER = "import event_panel; event_panel.Study('study.yaml').runner.log_to_mlflow()"
DEFINITIONS = "from event_panel.orchestration.location import definitions; definitions(['study.yaml'])"
CALLS = (
    "study.prices",
    "study.sequences",
    "study.labels",
    "study.samples",
    "study.predictions",
    "study.effects()",
    "study.evaluate('cs_rank(ret(close, 126))')",
    "study.plot('S0007')",
    "study.plot_effects('trend')",
    "study.arrays('2013-01-01')",
    "study.tensors('2013-01-01')",
    "study.report()",
    "Study.from_frames(study.prices, name='frames', label=dict(horizon=5, up=0.1, down=-0.1)).build()",
)
# Each call is timed in a session that has made those before it.
SESSION = f"""
import json, time
from event_panel import Study
study, seconds = Study('study.yaml'), []
for call in {CALLS!r}:
    started = time.perf_counter()
    eval(call)
    seconds.append(time.perf_counter() - started)
print(json.dumps(seconds))
"""


def commands(scratch):
    """In this order, from an empty store. The study has the quickest arms, so that there are results."""
    rows = {}
    for assets in (50, 500):
        settings = {"arms": ["majority", "logistic"], "training": {"penalties": [1]}}
        for label, seconds in _seconds(write_panel(scratch / str(assets), assets, **settings).parent, assets):
            rows.setdefault(label, []).append(seconds)
    shown = ([label, f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"] for label, (few, many) in rows.items())
    table("Seconds for each command", ["", "50 assets", "500", "Ratio"], shown)


def _seconds(folder, assets):
    def command(name, *arguments):
        return timed(*EVENT_PANEL, name, "study.yaml", *arguments, folder=folder).seconds

    def python(code):
        return timed(sys.executable, "-c", code, folder=folder)

    yield "`init`", timed(*EVENT_PANEL, "init", "prices", "-o", "new.yaml", folder=folder).seconds
    yield "`check`, with the dataset and probes", command("check")
    yield "`effects --validation-only`", command("effects", "--validation-only")
    yield "`run --validation-only`", command("run", "--validation-only")
    yield "`power`, one draw", command("power", "--sizes", 200, "--draws", 1)
    for name in ("lock", "effects", "run", "ledger", "verify"):
        yield f"`{name}`", command(name)
    yield "`verify --refit`", command("verify", "--refit")
    yield "`audit`", command("audit")
    shutil.rmtree(next(folder.glob(".event_panel/results/*/*/report")))
    yield "The report alone", python(WITHOUT_DAGSTER).seconds
    yield "`explain`", command("explain", "S0007", "2018-05-02")
    yield "`query` over all labels", command("query", "SELECT label, count(*) FROM labels GROUP BY 1")
    yield "Loading Dagster's definitions", python(DEFINITIONS).seconds
    for call, seconds in zip(CALLS, json.loads(python(SESSION).output.splitlines()[-1]), strict=True):
        yield f"`{call.partition('(')[0]}`", seconds
    recipe = folder / "study.yaml"
    recipe.write_text(recipe.read_text().replace("horizon: 20", "horizon: 10"))
    yield "`lock --amend`, for another label", command("lock", "--amend", "--reason", "A shorter horizon")
    yield "`store --prune`", timed(*EVENT_PANEL, "store", "--prune", folder=folder).seconds
    yield "`simulate`", timed(*EVENT_PANEL, "simulate", "null", "world", "--assets", assets, folder=folder).seconds
