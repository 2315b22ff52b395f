"""Writes the table of stages into the architecture page: python -m event_panel_tests.stage_table"""

import re

from event_panel.pipeline.graph import STAGES
from event_panel_tests.support import ROOT

PAGE = ROOT / "docs" / "architecture.md"


def present_page():
    def names(each):
        return ", ".join(f"`{name}`" for name in each)

    def kept(stage):
        return "the store" if stage.cached else f"`{stage.published}/`" if stage.published else ""

    rows = [
        f"| `{name}` | {stage.by} | {names(stage.reads)} | {kept(stage)} | {stage.description} |\n"
        for name, stage in STAGES.items()
    ]
    table = "| Stage | By | Reads | Kept in | Holds |\n|---|---|---|---|---|\n" + "".join(rows)
    return re.sub(r"(?<=<!-- stages -->\n).*(?=<!-- end)", lambda _: f"\n{table}\n", PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(present_page())
