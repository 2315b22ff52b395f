"""The code and libraries behind a result (6.8)."""

import json
import platform
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

from event_panel.core.digest import SOURCE, digest

DATASET_LIBRARIES = ("numpy", "pandas", "pyarrow", "bottleneck", "exchange-calendars")
LIBRARIES = ("event-panel", *DATASET_LIBRARIES, "scikit-learn", "torch", "dagster", "mlflow")
# A patch holds only code and recipes. Any other file may be licensed data, which must not be copied into MLflow.
_CODE = [f":(top,icase)*.{suffix}" for suffix in ("py", "yaml", "yml", "toml")]


@dataclass(frozen=True)
class Checkout:
    commit: str
    changes: str  # what is not committed: the names of all such files, and a patch


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in LIBRARIES}
    return {"python": platform.python_version(), **libraries, "event-panel-source": SOURCE[:16]}


@cache
def dataset_code() -> str:
    """A digest of the code that reads files and builds a dataset, for keys in the store."""
    return digest(SOURCE, [version(name) for name in DATASET_LIBRARIES])


def checkouts(recipe_folder: Path) -> dict[str, Checkout]:
    """The state of the git repositories that hold the `recipe` and this `package`, where there are any."""
    package = Path(__file__).parent.parent
    found = {"recipe": _checkout(recipe_folder)}
    origin = json.loads(distribution("event-panel").read_text("direct_url.json") or "{}")
    if _git(package, "ls-files", "__init__.py"):  # and not merely installed inside someone's repository
        found["package"] = _checkout(package)
    elif commit := origin.get("vcs_info", {}).get("commit_id"):  # pip installed it from a git URL (PEP 610)
        found["package"] = Checkout(commit, "")
    return {name: checkout for name, checkout in found.items() if checkout}


def _checkout(folder: Path) -> Checkout | None:
    if not (commit := _git(folder, "rev-parse", "--verify", "--quiet", "HEAD").strip()):
        return None
    status = _git(folder, "status", "--porcelain")
    patch = _git(folder, "diff", "--no-ext-diff", "--no-color", "HEAD", "--", *_CODE)
    return Checkout(commit, "".join(f"# {line}\n" for line in status.splitlines()) + patch)


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
    except FileNotFoundError:
        return ""
