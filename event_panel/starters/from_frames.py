"""DataFrames and settings -> the files of an ordinary study, so that it can be locked and verified like any other."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import yaml

from event_panel.core.errors import Fault, Refusal
from event_panel.core.store import atomic

if TYPE_CHECKING:
    pass

HEADING = "# Written by Study.from_frames, which overwrites it.\n"


def write_study(folder: Path, settings: Mapping[str, Any]) -> Path:
    """A data section is a frame, or its usual keys with `frame` in the place of `path`."""
    import pandas as pd

    path = folder / "study.yaml"
    if (not path.exists() and any(folder.glob("*.parquet"))) or (
        path.exists() and not path.read_bytes().startswith(HEADING.encode())
    ):
        raise Refusal(Fault("holds files that Study.from_frames did not write. Name another folder", folder))
    frames: dict[str, pd.DataFrame] = {}

    def section(given: Any, name: str) -> Any:
        given = {"frame": given} if isinstance(given, pd.DataFrame) else given
        if not isinstance(given, Mapping) or "frame" not in given:
            return given
        frames[f"{name}.parquet"] = given["frame"]
        return {"path": f"{name}.parquet"} | {key: each for key, each in given.items() if key != "frame"}

    recipe = {key: section(each, key) for key, each in settings.items() if each is not None}
    if isinstance(streams := settings.get("streams"), Mapping):
        recipe["streams"] = {name: section(each, f"stream_{at}") for at, (name, each) in enumerate(streams.items())}
    plain = json.loads(json.dumps(recipe, default=_plain))
    with atomic(path) as temporary:
        temporary.write_text(
            HEADING + yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None), "utf-8"
        )
    for name, frame in frames.items():
        has_labels = not pd.api.types.is_integer_dtype(frame.index) or frame.index.name is not None
        with atomic(folder / name) as temporary:
            try:
                frame.to_parquet(temporary, index=has_labels)
            except (pa.ArrowException, ValueError) as error:
                raise Refusal(
                    f"the frame for {name} cannot be stored: {error}. Give each column one name and one type"
                ) from None
    return path


def _plain(value: Any) -> Any:
    if hasattr(value, "strftime"):
        return value.strftime("%Y-%m-%d")
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, range | set) else str(value)
