"""The patch that MLflow is given holds code and recipes, and never data."""

import os
import subprocess
from pathlib import Path

from event_panel.core.provenance import checkouts
from event_panel_tests.support import program


def git(*arguments):
    subprocess.run([program("git"), "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments], check=True)


def test_the_patch_names_a_changed_data_file_and_holds_only_code_and_recipes(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:  # as when a git hook runs the tests
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    files = {"study/prices.txt": "close", "study/study.yaml": "horizon", "plugin.py": "SCALE"}
    Path("study").mkdir()
    for name, word in files.items():
        Path(name).write_text(f"{word} 1111\n")
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message", "First")
    assert checkouts(Path("study"))["recipe"].changes == ""

    for name, word in files.items():
        Path(name).write_text(f"{word} 2222\n")
    patch = checkouts(Path("study"))["recipe"].changes
    assert "#  M study/prices.txt\n" in patch
    assert "close" not in patch
    assert "-horizon 1111\n+horizon 2222\n" in patch
    assert "-SCALE 1111\n+SCALE 2222\n" in patch
