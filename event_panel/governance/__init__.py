"""The lock and the ledger (6.7, 6.8): what a study promised, and what has happened to it since."""

from event_panel.governance.ledger import Entry
from event_panel.governance.record import Record
from event_panel.governance.rescaling import with_locked_past
from event_panel.governance.settings import frozen_settings
from event_panel.governance.snapshot import snapshot

__all__ = ["Entry", "Record", "frozen_settings", "snapshot", "with_locked_past"]
