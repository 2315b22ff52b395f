import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from event_panel.core.files import open_parquet

TABLE = pa.table({f"column_{at}": range(50) for at in range(15)})
# As on a busy machine: Arrow's threads finish their last task late, while the interpreter is shutting down.
LATE_THREADS = """
import atexit, os, sys, time
from pathlib import Path
from event_panel.lock.published import Folder

def hold_the_interpreter():
    os.sched_setaffinity(0, others)
    stop = time.monotonic() + 0.05
    while time.monotonic() < stop:
        pass

first, *others = os.sched_getaffinity(0)
others = others or [first]
os.sched_setaffinity(0, [first])
Folder(Path()).table("results")
for thread in set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}:
    os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
sys.setswitchinterval(100)
atexit.register(hold_the_interpreter)
Folder(Path()).table("results")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the priority of threads")
def test_a_program_that_reads_results_last_of_all_ends_well():
    pq.write_table(TABLE, "results.parquet")
    for _ in range(5):
        ended = subprocess.run([sys.executable, "-c", LATE_THREADS], capture_output=True, text=True, timeout=60)
        assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize("name", ["~prices", "s3:prices", "é %20?"])
def test_a_name_is_a_local_file_as_it_is_written(name):
    pq.write_table(TABLE, "plain")
    Path("plain").rename(name)
    with open_parquet(Path(name)) as opened:
        assert opened.read() == TABLE
