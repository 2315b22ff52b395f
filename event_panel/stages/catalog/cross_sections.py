"""Works out what the rules need from all tickers together."""

from typing import TYPE_CHECKING

from event_panel.dataset.cross_section import CrossSections, cross_sections
from event_panel.stages.stage import Cached, Selection, Shown

if TYPE_CHECKING:
    from event_panel.stages.pipeline import Pipeline


def show(pipeline: "Pipeline", selection: Selection) -> Shown:
    found: CrossSections = pipeline.outputs.output("cross_sections")
    return {
        "rows": len(found.values),
        "series": [{"expression": text} for text in found.of(pipeline.dataset.assets[0])],
    }


STAGE = Cached(
    name="cross_sections",
    description="One row is a ticker's value of a `cs_rank`, a `cs_mean` or a quantile. Empty if no rule has one.",
    reads=("raw_streams",),
    settings=("events",),
    compute=lambda given: cross_sections(given.raw_streams),
    output=CrossSections,
    part=CrossSections.of,
    show=show,
)
