"""A small study with networks in it, and its answer from an undisturbed run."""

import subprocess
from pathlib import Path

import pandas as pd

from event_panel import Study
from event_panel_tests.processes import EVENT_PANEL, graphql
from event_panel_tests.support import TRAINABLE, walks, write

PRICES = walks(5)
SETTINGS = TRAINABLE | {"arms": ["majority", "logistic", "transformer"], "seeds": [0, 1]}


def small(folder, prices=PRICES, **changes):
    return write(Path(folder).absolute(), prices=prices, **SETTINGS | changes)


def assert_as_from_scratch(study, apart_from=(), **changes):
    """`apart_from` names the columns of the verdicts that may differ."""
    scratch = Study(small("scratch", **changes), home="scratch/home", progress=False)
    scratch.runner.make("results")
    pd.testing.assert_frame_equal(study.predictions, scratch.predictions, check_exact=True)
    found, expected = (each.verdicts.drop(columns=list(apart_from)) for each in (study, scratch))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def run(*arguments, **options):
    return subprocess.run([*EVENT_PANEL, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def statuses(port, job):
    query = '{runsOrError(filter: {pipelineName: "JOB"}) {... on Runs {results {status}}}}'
    return [each["status"] for each in graphql(port, query.replace("JOB", job))["runsOrError"]["results"]]


def launch(port, job):
    selector = f'repositoryLocationName: "event_panel", repositoryName: "__repository__", jobName: "{job}"'
    launched = graphql(
        port, "mutation {launchRun(executionParams: {selector: {SELECTOR}}) {__typename}}".replace("SELECTOR", selector)
    )
    assert launched["launchRun"]["__typename"] == "LaunchRunSuccess"


def has_succeeded(port, job, times=1):
    found = statuses(port, job)
    assert "FAILURE" not in found
    return found.count("SUCCESS") >= times
