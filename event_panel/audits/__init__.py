"""The leak probes, and the five risks of 6.9."""

from event_panel.audits.finding import Audit, Finding, findings_table
from event_panel.audits.invariants import invariant_faults
from event_panel.audits.leaks import PROBES, leak_faults, refuse_leaky_rules
from event_panel.audits.risks import RISKS, audit

__all__ = [
    "PROBES",
    "RISKS",
    "Audit",
    "Finding",
    "audit",
    "findings_table",
    "invariant_faults",
    "leak_faults",
    "refuse_leaky_rules",
]
