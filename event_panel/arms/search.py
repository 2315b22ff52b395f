"""Which of an arm's pre-registered trials are fitted, and which are selected (6.7).

The rules are given nothing but validation losses, so they cannot see the test. No fit is cut short to save time: an
effect of order shows only after a flat start, so early epochs say little. A staged search makes fewer fits instead,
each the same as in an exhaustive one.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from event_panel.arms.trials import Outcomes, Trial, by_arm_and_fold
from event_panel.core.series import Array

TOLERANCE = 0.001  # nats by which a later point of the grid must beat an earlier one to lead

Losses = Mapping[Trial, float]  # on validation


def staged(trials: Sequence[Trial], losses: Losses) -> list[Trial]:
    """The trials that a staged search has reached. It is over once they all have a loss.

    `trials` are in the grid's order, the smallest network first, and that is the first leader. The leader and the
    points that differ from it in one setting are fitted with the first seed. The lead then goes to the earliest point
    within TOLERANCE of the best so far. A leader that needs no further such fit gets the other seeds.
    """
    screens = [trial for trial in trials if trial.seed == trials[0].seed]
    leader, reached = screens[0], dict[Trial, None]()
    while new := [trial for trial in screens if trial not in reached and _settings_apart(trial, leader) <= 1]:
        reached |= dict.fromkeys(new)
        if not all(trial in losses for trial in new):
            return list(reached)
        bar = min(losses[trial] for trial in reached) + TOLERANCE
        leader = next(trial for trial in screens if trial in reached and losses[trial] <= bar)
    return [*reached, *(trial for trial in trials if trial.params == leader.params and trial != leader)]


def staged_if_leader_stands(trials: Sequence[Trial], losses: Losses) -> list[Trial]:
    """All that a staged search will have fitted if no trial still to come takes the lead."""
    return staged(trials, dict.fromkeys(trials, math.inf) | dict(losses))


def select(losses: Losses) -> list[Trial]:
    """Of the settings fitted with every seed, the seeds of that with the least mean loss; on a tie, the first."""
    by_params: dict[str, list[Trial]] = defaultdict(list)
    for trial in losses:
        by_params[trial.params].append(trial)
    return min(by_params.values(), key=lambda seeds: (-len(seeds), np.mean([losses[each] for each in seeds])))


def selected(outcomes: Outcomes) -> list[Trial]:
    """The trials that validation selects in each fold and arm."""
    groups = by_arm_and_fold(outcomes).values()
    return [trial for group in groups for trial in select({each: outcomes[each].validation_loss for each in group})]


def selected_test(outcomes: Outcomes) -> Array:
    """(seeds, rows, 3) for the trials of one fold and arm."""
    return np.stack([outcomes[trial].test for trial in selected(outcomes)])


def _settings_apart(first: Trial, second: Trial) -> int:
    return sum(own != other for own, other in zip(_settings(first.params), _settings(second.params), strict=True))


@cache
def _settings(params: str) -> list[Any]:
    return list(json.loads(params).values())
