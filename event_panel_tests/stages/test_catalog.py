import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from event_panel.core.store import Store
from event_panel.dataset.labels import Labels
from event_panel.stages.catalog import STAGES
from event_panel_tests.support import ROOT, refusal, trainable, walks

TRIAL = """
from dataclasses import dataclass
from event_panel.stages.stage import Cached

@dataclass(frozen=True)
class Busy:
    events: int

STAGE = Cached(
    name="busy", description="A count.", reads=("sequences",), by="ticker", output=Busy,
    compute=lambda given: Busy(len(given.sequences)),
)
"""
SCRIPT = """
import sys
from pathlib import Path
import dagster as dg
from event_panel import Study
from event_panel.core.digest import SOURCE
from event_panel.orchestration.instance import open_instance
from event_panel.stages.pruning import prune

Path("package/event_panel/dataset/labels.py").write_text("# edited under a running process")
other, study = Study("other.yaml"), Study("study.yaml")
other.build()
study.run()
with open_instance(study.home) as instance:
    print(sorted(instance.get_materialized_partitions(dg.AssetKey(["study", "busy"]))))
print(study.verify().splitlines()[1])
count = lambda: len(list(study.home.glob("store/*/busy/*")))
print(count(), bool(prune(study.home)), count())
print(SOURCE)
"""


def test_a_stage_of_one_file_and_one_line_reaches_dagster_verify_and_pruning():
    def python(code):
        environment = os.environ | {"PYTHONPATH": "package"}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    catalog = shutil.copytree(ROOT / "event_panel", Path("package/event_panel")) / "stages" / "catalog"
    (catalog / "busy.py").write_text(TRIAL)
    names = (catalog / "__init__.py").read_text()
    (catalog / "__init__.py").write_text(names.replace('    "panel",\n', '    "busy",\n    "panel",\n'))
    trainable(walks(2, 800), events={"up": {"when": "ret(close) > 0.02"}}).path.rename("other.yaml")
    trainable(walks(2, 800), arms=["majority"])
    source = python("from event_panel.core.digest import SOURCE; print(SOURCE)")
    partitions, verified, pruned, *running = python(SCRIPT)
    assert (partitions, "busy" in verified, pruned, running) == ("['A0', 'A1']", True, "4 True 2", source)


def test_each_stage_comes_after_those_that_it_reads():
    assert all(set(stage.reads) <= set(list(STAGES)[:at]) for at, stage in enumerate(STAGES.values()))


def test_a_cached_stage_is_given_nothing_that_it_does_not_declare():
    stage = STAGES["labels"]
    object.__setattr__(stage, "settings", ())
    try:
        with pytest.raises(AttributeError, match="label"):
            trainable(walks(1, 30)).build()
    finally:
        object.__setattr__(stage, "settings", ("label",))


def test_verify_finds_a_store_that_holds_a_wrong_output():
    made = trainable(walks(2, 800))
    made.lock()
    store, outputs = Store(made.home), made.pipeline.outputs
    store.put(outputs.key("labels", "A0"), store.get(Labels, outputs.key("labels", "A1")))
    assert "the store holds other labels than are built now, for A0" in refusal(made.verify)
