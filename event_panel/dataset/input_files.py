"""A recipe's data files, and digests of their bytes."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from event_panel import sources
from event_panel.core.digest import digest, file_digest
from event_panel.core.errors import Fault, Refusal
from event_panel.core.files import stamp
from event_panel.core.provenance import dataset_code
from event_panel.recipe import Attributes, Macro, Prices, Recipe, Stream, Universe

FileSection = Prices | Universe | Attributes | Stream | Macro


def input_paths(recipe: Recipe) -> list[Path]:
    """Every data file that the recipe names."""
    sections = (recipe.prices, recipe.universe, recipe.attributes, *recipe.streams.values(), recipe.macro)
    return [path for section in sections if section for path in sources.input_files(section, recipe.folder)]


def own_files(recipe: Recipe) -> list[Path]:
    """The data files that are the user's, and did not come with this package or its libraries."""
    bundled = Path(__file__).parent.parent / "data"
    example = sources.input_files(recipe.prices, recipe.folder) if recipe.prices.example else []
    return [path for path in input_paths(recipe) if not path.is_relative_to(bundled) and path not in example]


def files_digest(recipe: Recipe) -> str:
    """A digest of the bytes of the user's files, whatever their names."""
    return digest(sorted(_contents(own_files(recipe))))


def files_key(sections: list[FileSection | None], folder: Path, *more: Any) -> str:
    """The key in the store of what this code reads from some sections' files."""
    files = [path for section in sections if section for path in sources.input_files(section, folder)]
    return digest(dataset_code(), sections, [path.name for path in files], _contents(files), more)


def _contents(files: list[Path]) -> list[str]:
    try:
        with ThreadPoolExecutor(4) as readers:
            return list(readers.map(lambda path: _content(path, stamp(path)), files))
    except OSError as error:
        raise Refusal(Fault(f"cannot be read: {error.strerror}. Allow reading it", error.filename)) from None


@cache
def _content(path: Path, changed: object) -> str:
    return file_digest(path)
