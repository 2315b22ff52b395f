"""The leak probes, and the five risks of 6.9."""

from event_panel.audits.finding import Audit, Finding, findings_table
from event_panel.audits.leaks import PROBES, leak_findings, refuse_leaky_rules
from event_panel.audits.risks import RISKS, audit

__all__ = ["PROBES", "RISKS", "Audit", "Finding", "audit", "findings_table", "leak_findings", "refuse_leaky_rules"]
