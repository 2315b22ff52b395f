"""Writes DataFrames and settings as the files of an ordinary study, which locks and verifies like any other."""

import filecmp
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import yaml

from event_panel.core.errors import Fault, Refusal, writing
from event_panel.core.files import atomic
from event_panel.core.workers import Workers
from event_panel.lock.records import Records
from event_panel.pipeline.runner import Runner
from event_panel.recipe import load_recipe

HEADING = "# Written by Study.from_frames"
LOCKED = "is locked, so its files were left as they are. Give another name, or record the change with amend='why'"


def write_study(path: Path, settings: Mapping[str, Any], home: Path, workers: Workers, reason: str | None) -> None:
    """A locked study's files are replaced only by later data, or with a `reason` to amend it."""
    folder = path.parent
    is_ours = path.read_bytes().startswith(HEADING.encode()) if path.exists() else not any(folder.glob("*.parquet"))
    if not is_ours:
        raise Refusal(Fault("holds files that Study.from_frames did not write. Name another folder", folder))
    records = Records(path, settings["name"], home)
    with writing(path):
        folder.mkdir(parents=True, exist_ok=True)
    # A locked study's draft lies beside its folder, so that a relative path in the settings means the same from both.
    beside = folder.parent if records.read().entries else folder
    with writing(beside), TemporaryDirectory(dir=beside, prefix=".") as scratch:
        draft = Path(scratch)
        _write_files(draft, settings)
        files = [file for file in draft.iterdir() if not _is_same(file, path.with_name(file.name))]
        is_changed = bool(files and records.read().entries) and _is_changed(draft, records, workers, reason)
        for file in files:
            with atomic(path.with_name(file.name)) as temporary:
                shutil.move(file, temporary)
    if is_changed and reason is not None:
        Runner(load_recipe(path), home, workers).amend(reason)


def _is_same(file: Path, other: Path) -> bool:
    return other.exists() and filecmp.cmp(file, other, shallow=False)


def _is_changed(draft: Path, records: Records, workers: Workers, reason: str | None) -> bool:
    """Whether the draft differs from the lock. Without a reason to amend, that is refused."""
    for file in records.lock_file.parent.iterdir():
        if not (draft / file.name).exists():
            (draft / file.name).symlink_to(file)
    runner = Runner(load_recipe(draft / "study.yaml"), records.home, workers, records=records)
    if (changes := runner.diff.changes.edits) and not (reason and reason.strip()):
        faults = [Fault(each.message, key=each.key) for each in changes[:30]]
        raise Refusal(*faults, Fault(LOCKED, records.lock_file.parent))
    if changes:
        runner.require_trainable()
    return bool(changes)


def _write_files(folder: Path, settings: Mapping[str, Any]) -> None:
    """A data section is a frame, or its usual keys with `frame` in the place of `path`."""
    import pandas as pd

    def section(given: Any, name: str) -> Any:
        given = {"frame": given} if isinstance(given, pd.DataFrame) else given
        if not isinstance(given, Mapping) or "frame" not in given:
            return given
        frame = given["frame"]
        has_labels = not pd.api.types.is_integer_dtype(frame.index) or frame.index.name is not None
        try:
            frame.to_parquet(folder / f"{name}.parquet", index=has_labels)
        except (pa.ArrowException, ValueError) as error:
            message = f"the frame for {name} cannot be stored: {error}. Give each column one name and one type"
            raise Refusal(message) from None
        return {"path": f"{name}.parquet"} | {key: each for key, each in given.items() if key != "frame"}

    recipe = {key: section(each, key) for key, each in settings.items() if each is not None}
    if isinstance(streams := settings.get("streams"), Mapping):
        recipe["streams"] = {name: section(each, f"stream_{at}") for at, (name, each) in enumerate(streams.items())}
    plain = json.loads(json.dumps(recipe, default=_plain))
    text = yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None)
    (folder / "study.yaml").write_text(f"{HEADING}.\n{text}", "utf-8")


def _plain(value: Any) -> Any:
    if hasattr(value, "strftime"):
        return value.strftime("%Y-%m-%d")
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, range | set) else str(value)
