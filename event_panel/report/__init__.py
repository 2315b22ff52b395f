"""The report: one HTML file, with its tables and figures exported beside it."""

from event_panel.report.material import Material
from event_panel.report.page import write_report

__all__ = ["Material", "write_report"]
