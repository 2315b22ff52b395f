"""Fits on a machine with little memory."""

import threading
import time

import pytest

from event_panel import Study
from event_panel.arms import scheduling
from event_panel.arms.trials import fit_trials
from event_panel.core import pools
from event_panel.core.workers import Workers
from event_panel_tests.support import cli, trainable


def machine_with(monkeypatch, memory):
    monkeypatch.setattr(Workers, "memory", memory)


def test_a_fit_that_the_machine_cannot_hold_is_refused_before_the_study_is_locked(monkeypatch):
    study = trainable()
    size = study.runner.dataset.fold_summary("2013-01-01")
    machine_with(monkeypatch, 120 * size.rows["train"] * size.event_types - 1)
    assert "memory    too little, so `run` would refuse" in str(study.check())
    assert "the trees arm needs about" in cli("run", study.path, status=1)
    machine_with(monkeypatch, 1000)
    assert "the trees arm needs about" in cli("run", study.path, "--validation-only", status=1)
    assert not study.ledger()

    machine_with(monkeypatch, 120 * size.rows["train"] * size.event_types)
    assert len(study.runner.experiment.train()) == 8
    machine_with(monkeypatch, 1000)  # stored fits need no room
    assert "memory" not in str(study.check())
    assert len(study.runner.experiment.train()) == 8


@pytest.mark.parametrize(("largest_fits", "most_at_once"), [(1, 1), (10, 2)])
def test_large_fits_run_side_by_side_only_where_there_is_room(monkeypatch, largest_fits, most_at_once):
    experiment = Study(trainable().path, workers=4, progress=False).runner.experiment
    machine_with(monkeypatch, largest_fits * max(each.memory for each in experiment.fit_queue().searches))
    running, counts, counting = [], [], threading.Lock()

    def watched(job):
        if job.trials[0].arm == "logistic":
            with counting:
                running.append(job)
                counts.append(len(running))
            deadline = time.monotonic() + (60 if most_at_once > 1 else 0.5)
            while len(counts) < 2 and time.monotonic() < deadline:  # for the other to start, if it may
                time.sleep(0.01)
            with counting:
                running.pop()
        return fit_trials(job)

    monkeypatch.setattr(pools, "processes", pools.threads)
    monkeypatch.setattr(scheduling, "fit_trials", watched)
    assert len(experiment.train()) == 8
    assert max(counts) == most_at_once
