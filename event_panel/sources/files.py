"""Which files a section of the recipe names."""

import glob
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from event_panel.core.errors import Fault, Faults, Key, Refusal, suggest
from event_panel.recipe import Attributes, Factors, Identifiers, Macro, Prices, Recipe, Stream, Universe
from event_panel.sources.bundled import BUNDLED
from event_panel.sources.cells.formats import SUFFIXES, Piece
from event_panel.sources.cells.selection import read_table
from event_panel.sources.cells.table import Table

UNWANTED = "`where` does not keep it"
Result = TypeVar("Result")
FileSection = Prices | Universe | Identifiers | Attributes | Factors | Stream | Macro


def input_files(spec: FileSection, folder: Path) -> list[Path]:
    """Every file whose bytes matter to the section, sorted. A path that matches nothing adds none."""
    files = [file for pattern in _patterns(spec) for file in matches(pattern, folder)]
    if isinstance(spec, Prices) and spec.example:
        files.append(example_file())
    if isinstance(spec, Macro) and spec.calendar:
        files += [BUNDLED[name].file for name in spec.calendar]
    return sorted(files)


def _patterns(spec: FileSection) -> tuple[str, ...]:
    return spec.path if isinstance(spec, Factors) else (spec.path,) if spec.path else ()


def price_files(recipe: Recipe) -> list[Path]:
    """A file of another section may lie in the folder of the prices without being taken for one."""
    files = input_files(recipe.prices, recipe.folder)
    others = set(other_files(recipe))
    return [file for file in files if file not in others] or files


def other_files(recipe: Recipe) -> list[Path]:
    """The files of every section but the prices."""
    sections = (recipe.universe, recipe.identifiers, recipe.attributes, recipe.factors, *recipe.streams.values())
    return [file for section in (*sections, recipe.macro) if section for file in input_files(section, recipe.folder)]


def example_file() -> Path:
    package = find_spec("skfolio")
    if package is None or package.origin is None:
        raise Refusal(Fault("the example's prices come with skfolio. Install it", key=("prices", "example")))
    return Path(package.origin).parent / "datasets" / "data" / "sp500_dataset.csv.gz"


def matches(pattern: str, folder: Path) -> list[Path]:
    """The file itself, the data files of a folder, or those that a glob matches."""
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [child for child in path.iterdir() if child.name.lower().endswith(SUFFIXES)]
    else:
        # Path.glob takes no absolute pattern.
        names = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
        found = [folder / name for name in names]
    # Finder and Excel leave ._x.csv and ~$x.xlsx beside the real files.
    return sorted(file for file in found if not file.name.startswith((".", "~$")) and file.is_file())


def required(pattern: str, folder: Path, key: Key) -> list[Path]:
    if files := matches(pattern, folder):
        return files
    path = folder / Path(pattern).expanduser()
    if path.is_dir():
        remedy = f"The folder holds no {', '.join(SUFFIXES)} file. For its subfolders write {pattern}/**/*.csv"
    else:
        remedy = f"Paths start at {folder}."
        if path.parent.is_dir():
            remedy += " " + suggest(path.name, sorted(child.name for child in path.parent.iterdir()))
    raise Refusal(Fault(f"{pattern!r} matches no file. {remedy}", key=(*key, "path")))


def read_each(
    spec: FileSection, folder: Path, key: Key, read: Callable[[Table], Result], left_out: Counter[str] | None = None
) -> list[Result]:
    """What `read` makes of each file of a section, or a refusal with the faults of all. Counts what `where` drops."""
    results, faults, unwanted, kept = [], Faults(), Counter[str](), 0
    for file in (each for pattern in _patterns(spec) for each in required(pattern, folder, key)):
        with faults.gather():
            table = read_table(Piece(file), spec, key)
            unwanted, kept = unwanted + table.unwanted, kept + len(table)
            results.append(read(table))
    faults.refuse()
    if unwanted and not kept:
        raise Refusal(Fault(f"keeps no row. The rows have {', '.join(list(unwanted)[:5])}", key=(*key, "where")))
    if left_out is not None:
        left_out[UNWANTED] += unwanted.total()
    return results


def stem(path: Path) -> str:
    """The name without its format: `BRK.B.csv.gz` is `BRK.B`."""
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")
    return unicodedata.normalize("NFC", path.name[: len(path.name) - len(suffix)])


def ticker_in(path: Path, pattern: str | None) -> str:
    """The part of a file's name that `{asset}` stands for in the pattern, or else the whole name."""
    expression = re.escape(pattern or "{asset}").replace(r"\*", ".*?").replace(r"\{asset\}", "(.+?)")
    match = re.fullmatch(expression, stem(path))
    return match[1] if match else stem(path)
