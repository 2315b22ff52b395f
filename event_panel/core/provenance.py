"""The code and libraries behind a result (6.8)."""

import json
import platform
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from event_panel.core.digest import SOURCE, digest

LIBRARIES = (
    "event-panel",
    "numpy",
    "pandas",
    "pyarrow",
    "bottleneck",
    "exchange-calendars",
    "scikit-learn",
    "torch",
    "dagster",
    "mlflow",
)
# A patch holds only code and recipes. Any other file may be licensed data, which must not be copied into MLflow.
_CODE = [f":(top,icase)*.{suffix}" for suffix in ("py", "yaml", "yml", "toml")]


@dataclass(frozen=True)
class Checkout:
    commit: str
    changes: str  # what is not committed: the names of all such files, and a patch


@cache
def versions() -> dict[str, str]:
    from importlib.metadata import version

    libraries = {name: version(name) for name in LIBRARIES}
    return {"python": platform.python_version(), **libraries, "event-panel-source": SOURCE[:16]}


@cache
def dataset_code() -> str:
    """A digest of the code that reads files and builds a dataset, for keys in the store."""
    from importlib.metadata import version

    return digest(
        SOURCE, [version(name) for name in ("numpy", "pandas", "pyarrow", "bottleneck", "exchange-calendars")]
    )


def checkouts(recipe_folder: Path) -> dict[str, Checkout]:
    """The state of the git repositories that hold the `recipe` and this `package`, where there are any."""
    package = Path(__file__).parent.parent
    found = {"recipe": _checkout(recipe_folder)}
    if _git(package, "ls-files", "__init__.py"):  # and not merely installed inside someone's repository
        found["package"] = _checkout(package)
    elif commit := _installed_commit():
        found["package"] = Checkout(commit, "")
    return {name: checkout for name, checkout in found.items() if checkout}


def _installed_commit() -> str | None:
    """The commit that pip recorded, if it installed this package from a git URL (PEP 610)."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("event-panel").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit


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
