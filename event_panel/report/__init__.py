"""The report: one HTML file, with its tables and figures exported beside it."""

from event_panel.report.contents import Contents
from event_panel.report.page import write_report

__all__ = ["Contents", "write_report"]
