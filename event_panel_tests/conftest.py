import os
import signal

import pytest


def pytest_collection_modifyitems(items):
    """The long tests first, so that the workers end together."""
    items.sort(key=lambda item: not item.get_closest_marker("system"))


@pytest.fixture(scope="session", autouse=True)
def own_environment():
    """No test reaches the stores, servers or plug-ins of whoever runs it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & would leave our commands deaf to it
    for name in list(os.environ):
        if name.startswith(("EVENT_PANEL_", "MLFLOW_", "DAGSTER_", "DASK_")):
            del os.environ[name]
    os.environ |= {"EVENT_PANEL_WORKERS": "1", "OMP_NUM_THREADS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
