"""Kills runs at random moments, and checks that the predictions are those of an undisturbed run."""

import shutil
import subprocess
from contextlib import suppress

import numpy as np

from benchmarks.measure import ENVIRONMENT, EVENT_PANEL, timed
from event_panel import Study
from event_panel.orchestration.instance import open_instance, open_runs
from event_panel_tests.system.common import small

KILLS = 20


def kills(scratch):
    """Each kill hits a run from an empty store, so that they spread over all its stages."""

    def fresh():
        shutil.rmtree(scratch / "study", ignore_errors=True)
        recipe = small(scratch / "study", training={"penalties": [0.1], "epochs": 12})
        return Study(recipe, home=recipe.parent / ".event_panel")

    def fits(study):
        return {(file, file.stat().st_mtime_ns) for file in study.home.glob("store/*/outcome/*.arrow")}

    study = fresh()
    seconds = timed(*EVENT_PANEL, "run", study.path, folder=study.path.parent).seconds
    expected, finished = study.predictions, []
    for moment in np.random.default_rng(0).uniform(0.02, 0.97, KILLS) * seconds:
        study = fresh()
        with suppress(subprocess.TimeoutExpired):  # which sends SIGKILL
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            subprocess.run(
                [*EVENT_PANEL, "run", study.path], cwd=study.path.parent, env=ENVIRONMENT, timeout=moment, **quiet
            )
        kept = fits(study)
        timed(*EVENT_PANEL, "run", study.path, folder=study.path.parent)
        assert study.predictions.equals(expected), f"other predictions after a kill at {moment:.2f} s"
        assert kept <= fits(study)
        study.verify()
        with open_instance(study.home) as instance:
            assert not open_runs(instance)
        finished.append(len(kept))
    print(f"\n### Kills\n\n{KILLS} kills in a run of {seconds:.0f} s all ended in the same predictions.")
    print(f"Fits finished at each kill, all of them kept: {sorted(finished)}.")
