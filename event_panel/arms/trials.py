"""One fit: what identifies it, the task that makes it, and what is kept of it."""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from event_panel.arms.base import Arm, Fit
from event_panel.arms.log_odds import to_log_odds, to_probabilities
from event_panel.core.digest import digest
from event_panel.core.errors import Refusal
from event_panel.core.series import Array
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Training

# A fit sets the seed and thread count of its whole process, and a Dask worker may have several threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Trial:
    fold: str
    arm: str
    params: str  # JSON
    seed: int | None  # None for an arm that draws nothing at random
    key: str

    @property
    def name(self) -> str:
        settings = [f"{name}={value}" for name, value in json.loads(self.params).items()]
        return " ".join([self.fold, self.arm, *settings, *([] if self.seed is None else [f"seed={self.seed}"])])

    @property
    def random_state(self) -> int:
        """From the fit's own identity, and the same for all arms, so that paired arms start alike."""
        return int(digest(self.fold, self.params, self.seed)[:7], 16)


@dataclass(frozen=True)
class Outcome:
    """A finished fit. The arrays are its probabilities for the fold's test rows."""

    p_down: Array
    p_flat: Array
    p_up: Array
    validation_loss: float
    curves: dict[str, list[float]]
    gates: dict[str, float]
    weights: str | None  # their key in the store
    seconds: float  # of CPU. Work that several fits share counts for the first
    kept_epoch: int | None  # the epoch whose weights were kept; None for an arm without epochs
    # By `scope:event`, what hiding that type adds to each of the two log-odds. A type that changes nothing is left out.
    move_change: dict[str, Array] = field(default_factory=dict)
    direction_change: dict[str, Array] = field(default_factory=dict)

    @property
    def test(self) -> Array:
        return np.stack([self.p_down, self.p_flat, self.p_up], axis=1)

    def test_without(self, event: str) -> Array:
        """Return the test probabilities when one type of event is hidden from the fitted model."""
        if event not in self.move_change:
            return self.test
        change = np.column_stack([self.move_change[event], self.direction_change[event]])
        return to_probabilities(to_log_odds(self.test) + change)

    def of_rows(self, rows: Array) -> "Outcome":
        """Return it for only some of the test rows."""
        move, direction = (
            {event: own[rows] for event, own in each.items()} for each in (self.move_change, self.direction_change)
        )
        down, flat, up = self.test[rows].T
        return replace(self, p_down=down, p_flat=flat, p_up=up, move_change=move, direction_change=direction)

    @property
    def epochs(self) -> int | None:
        """How many were trained. The curves begin with epoch 0."""
        return None if self.kept_epoch is None else len(self.curves["validation_loss"]) - 1


Outcomes = dict[Trial, Outcome]


def by_arm_and_fold(trials: Iterable[Trial]) -> dict[tuple[str, str], list[Trial]]:
    """The groups of trials among which validation selects."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.arm, trial.fold), []).append(trial)
    return groups


@dataclass(frozen=True)
class FitJob:
    trials: list[Trial]  # of one arm and fold
    arm: Arm
    data: FoldData  # with its test labels hidden
    training: Training
    start: bytes = b""  # the weights of the arm that it starts from


def fit_trials(job: FitJob) -> dict[Trial, tuple[Outcome, bytes]]:
    """The task that a worker runs. Returns each trial's outcome and weights, which the caller stores."""
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, whose threads can be limited only once it is loaded.

    settings, made = [(json.loads(trial.params), trial.random_state) for trial in job.trials], {}
    hiders = {}
    with _ONE_AT_A_TIME, threadpool_limits(1):
        started = time.process_time()
        for trial, fit in zip(job.trials, job.arm.fit_each(job.data, settings, job.training, job.start), strict=True):
            made[trial] = _outcome(trial, fit, job.data, time.process_time() - started), fit.weights
            hiders[trial], started = fit.hide_each, time.process_time()
        best = min(made, key=lambda trial: made[trial][0].validation_loss)  # no other can be selected
        changes = {event: each.astype(np.float16) for event, each in hiders[best]().items() if each.any()}
    move, direction = ({event: each[:, at].copy() for event, each in changes.items()} for at in range(2))
    return made | {best: (replace(made[best][0], move_change=move, direction_change=direction), made[best][1])}


def _outcome(trial: Trial, fit: Fit, data: FoldData, seconds: float) -> Outcome:
    for probabilities, rows in ((fit.validation, data.validation), (fit.test, data.test)):
        is_valid = probabilities.shape == (len(rows), 3) and (probabilities > 0).all()
        if not (is_valid and np.allclose(probabilities.sum(axis=1), 1, atol=1e-4)):
            raise Refusal(
                f"{trial.name} gave no valid probabilities. Each row needs three that are positive and "
                "sum to 1. If training diverged, lower training.learning_rate"
            )
    target = data.validation.target
    loss = -np.log(fit.validation[np.arange(len(target)), target], dtype=float).mean()
    down, flat, up = np.array(fit.test.T, dtype=float, order="C")
    curves = {name: [float(value) for value in curve] for name, curve in fit.curves.items()}
    gates = {name: float(gate) for name, gate in fit.gates.items()}
    return Outcome(down, flat, up, float(loss), curves, gates, None, seconds, fit.kept_epoch)
