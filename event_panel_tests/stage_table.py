"""Writes the table of stages into the architecture page: python -m event_panel_tests.stage_table"""

import re

from event_panel.stages.catalog import STAGES
from event_panel.stages.stage import Cached
from event_panel_tests.support import ROOT

PAGE = ROOT / "docs" / "architecture.md"


def present_page():
    def names(each):
        return ", ".join(f"`{name}`" for name in each)

    rows = [
        f"| `{name}` | {'cached' if isinstance(stage, Cached) else 'step'}, by {stage.by} | {names(stage.reads)} |"
        f" {names(stage.settings)} | {stage.description} |\n"
        for name, stage in STAGES.items()
    ]
    table = "| Stage | Kind | Reads | Recipe sections | Holds |\n|---|---|---|---|---|\n" + "".join(rows)
    return re.sub(r"(?<=<!-- stages -->\n).*(?=<!-- end)", lambda _: f"\n{table}\n", PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(present_page())
