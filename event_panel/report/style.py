"""One look for every figure."""

import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F7F7F", "#000000", "#B8A800")
MARKERS = "osD^vP*Xd<>"
GREY = "#9AA0A6"
WIDTH, NARROW = 7.4, 4.0  # inches: for a page, and for a phone
LONGEST = 32
SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "event_panel",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#E8EAED",
    "legend.frameon": False,
    "legend.handlelength": 1.3,
    "legend.handletextpad": 0.4,
    "date.converter": "concise",
}


@contextmanager
def styled(width: float = WIDTH) -> Iterator[None]:
    """Figures that are made in this block have the report's look, and this width."""
    with mpl.rc_context(SETTINGS | {"figure.figsize": (width, 1)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG leaves the choice of font to its reader
        yield


def figure(height: float) -> Figure:
    return Figure((mpl.rcParams["figure.figsize"][0], height), layout="constrained")


def is_narrow() -> bool:
    return bool(mpl.rcParams["figure.figsize"][0] < WIDTH)


def add_legend(drawn: Figure, marks: Sequence[Any] = (), names: Sequence[str] = ()) -> None:
    """Put a legend above a figure, in as many columns as fit, and make room. By default it has what is labelled."""
    if not marks:
        labelled = [pair for axes in drawn.axes for pair in zip(*axes.get_legend_handles_labels(), strict=True)]
        marks, names = [mark for mark, _ in labelled], [name for _, name in labelled]
    for columns in range(min(len(marks), 6), 0, -1):
        legend = drawn.legend(marks, labels(names), loc="outside upper left", ncols=columns, columnspacing=1)
        width, height = (each / drawn.dpi for each in legend.get_window_extent().size)
        if width < drawn.get_figwidth() - 0.15 or columns == 1:
            return drawn.set_figheight(drawn.get_figheight() + height)
        legend.remove()


def short(name: str) -> str:
    """A long name loses its middle, since names that are alike mostly differ at an end."""
    name = "".join(each if each.isprintable() else " " for each in name)
    return name if len(name) <= LONGEST else f"{name[: LONGEST // 2 - 1]}\u2026{name[-LONGEST // 2 :]}"


def labels(names: Iterable[str]) -> list[str]:
    """Short names, no two alike. Those that would be are given in full, over several lines."""
    names = list(names)
    counts = Counter(map(short, set(names)))
    return [short(name) if counts[short(name)] == 1 else wrapped(name) for name in names]


def wrapped(name: str) -> str:
    return textwrap.fill(name, LONGEST)
