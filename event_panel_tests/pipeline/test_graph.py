import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from event_panel.core.digest import digest
from event_panel.core.store import Store
from event_panel.dataset.building import build_in_memory
from event_panel.dataset.labels import Labels
from event_panel.pipeline.graph import STAGES
from event_panel_tests.orchestration.common import Location
from event_panel_tests.support import ROOT, refusal, trainable, walks

BUSY = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Busy:
    events: int

STAGES["busy"] = Stage(
    name="busy", description="A count.", reads=("sequences",), by="ticker", cached=Busy,
    compute=lambda given: Busy(len(given.sequences)),
)
STAGES["report"] = STAGES.pop("report")
"""
SCRIPT = """
import sys
from pathlib import Path
import dagster as dg
from event_panel import Study
from event_panel.core.digest import SOURCE
from event_panel.orchestration.instance import open_instance
from event_panel.pipeline.prune import prune

Path("package/event_panel/dataset/labels.py").write_text("# edited under a running process")
other, study = Study("other.yaml"), Study("study.yaml")
other.runner.make("busy")
study.run()
with open_instance(study.home) as instance:
    print(sorted(instance.get_materialized_partitions(dg.AssetKey(["study", "busy"]))))
print(study.verify().splitlines()[1])
count = lambda: len(list(study.home.glob("store/*/busy/*")))
print(count(), bool(prune(study.home)), count())
print(SOURCE)
"""


def test_a_stage_that_is_declared_once_reaches_dagster_verify_and_pruning():
    def python(code):
        environment = os.environ | {"PYTHONPATH": "package"}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    graph = shutil.copytree(ROOT / "event_panel", Path("package/event_panel")) / "pipeline" / "graph.py"
    graph.write_text(graph.read_text() + BUSY)
    trainable(walks(2, 800), events={"up": {"when": "ret(close) > 0.02"}}).path.rename("other.yaml")
    trainable(walks(2, 800), arms=["majority"])
    source = python("from event_panel.core.digest import SOURCE; print(SOURCE)")
    partitions, verified, pruned, *running = python(SCRIPT)
    assert (partitions, "busy" in verified, pruned, running) == ("['A0', 'A1']", True, "4 True 2", source)


def test_each_stage_comes_after_those_that_it_reads():
    assert all(set(stage.reads) <= set(list(STAGES)[:at]) for at, stage in enumerate(STAGES.values()))


@pytest.mark.parametrize(("name", "section"), [("labels", "label"), ("panel", "folds")])
def test_a_stage_is_given_nothing_that_it_does_not_declare(monkeypatch, name, section):
    settings = tuple(each for each in STAGES[name].settings if each != section)
    monkeypatch.setitem(STAGES, name, replace(STAGES[name], settings=settings))
    with pytest.raises(AttributeError, match=section):
        trainable(walks(1, 30)).build()


@pytest.mark.parametrize("way", ["Study.run", "the job", "the assets"])
def test_each_stage_runs_once_in_a_run(monkeypatch, way):
    def counted(name, compute, given):
        calls[name] += 1
        return compute(given)

    calls, made = Counter(), trainable(walks(2, 800))
    for name, stage in STAGES.items():
        monkeypatch.setitem(STAGES, name, replace(stage, compute=partial(counted, name, stage.compute)))
    if way == "Study.run":
        made.report()
    else:
        with Location(made) as location:
            location.instance.add_dynamic_partitions("study_windows", ["2012-01-01"])
            job = location.definitions.resolve_job_def("study_study" if way == "the job" else "study_evaluation")
            job.execute_in_process(instance=location.instance, partition_key="2012-01-01" if way != "the job" else None)
    assert calls == {name: 2 if stage.by == "ticker" else 1 for name, stage in STAGES.items()}


def test_a_dataset_that_is_built_in_memory_is_that_of_the_stages():
    label = {"horizon": 5, "up": 0.02, "down": -0.02, "relative_to": "panel"}
    staged = trainable(label=label, events={"top": {"when": "cs_rank(ret(close)) > 0.9"}}).runner.dataset
    plain = build_in_memory(staged.recipe, staged.inputs, staged.store, staged.workers)
    for name in ("events", "sequences", "labels", "summaries", "fold_digests"):
        assert digest(getattr(plain, name)) == digest(getattr(staged, name))


def test_verify_finds_a_store_that_holds_a_wrong_output():
    made = trainable(walks(2, 800))
    made.lock()
    store, runner = Store(made.home), made.runner
    store.put(runner.key("labels", "A0"), store.get(Labels, runner.key("labels", "A1")))
    assert "the store holds other labels than are built now, for A0" in refusal(made.verify)
