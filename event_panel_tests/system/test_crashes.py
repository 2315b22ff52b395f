import resource
import signal
from pathlib import Path

import pytest

from event_panel import Study
from event_panel.core.tracking import open_client
from event_panel.orchestration.instance import open_instance, open_runs
from event_panel_tests.processes import EVENT_PANEL, alive, family, started, until
from event_panel_tests.system.common import assert_as_from_scratch, run, small

pytestmark = pytest.mark.system
MANY = {"seeds": list(range(6)), "training": {"penalties": [0.1], "epochs": 12}}


def fits():
    return {file: file.stat().st_mtime_ns for file in Path(".event_panel/store/v2/outcome").glob("*.arrow")}


def test_after_kill_9_and_ctrl_c_two_runs_at_once_finish_the_study():
    recipe, home = small("a", **MANY), Path(".event_panel").absolute()
    command, kept = [*EVENT_PANEL, "run", recipe, "--workers", 2], {}
    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        with started(command, "run.log") as process:
            until(lambda kept=kept: len(fits()) >= len(kept) + 3, pause=0.02)
            workers = family(process)
            process.send_signal(stop)
            assert process.wait(20) == status
            until(lambda workers=workers: not alive(workers), 10)
            assert "Traceback" not in Path("run.log").read_text()
        kept |= fits()
    client = open_client(home)
    experiment = client.get_experiment_by_name("study").experiment_id
    store = client.search_runs([experiment])[0].data.tags["store"]
    client.create_run(experiment, tags={"store": store})  # as a kill while logging leaves it

    with started(command, "one.log") as one, started(command, "two.log") as two:
        assert (one.wait(200), two.wait(200)) == (0, 0)
    assert "Waiting for it to end" in Path("one.log").read_text() + Path("two.log").read_text()
    assert kept.items() < fits().items()
    with open_instance(home) as instance:
        assert not open_runs(instance)
    statuses = [each.info.status for each in client.search_runs([experiment])]
    assert (statuses.count("FINISHED"), "RUNNING" in statuses) == (len(fits()) + 1, False)
    assert_as_from_scratch(Study(recipe), **MANY)


def test_a_run_that_cannot_write_says_so_and_the_next_one_goes_on():
    recipe = small("a")
    for most in (2_000, 100_000):  # bytes in a file: the store fails first, and then a database
        limited = run(
            "run", recipe, preexec_fn=lambda most=most: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        )
        assert (limited.returncode, "Traceback" in limited.stderr) == (1, False), limited.stderr
        assert "run again" in limited.stderr
    assert run("run", recipe).returncode == 0
    assert_as_from_scratch(Study(recipe))
