"""Rules -> events (6.2.1). Everything here is trailing: a value depends on no later row."""

from event_panel.dataset.events.functions import register_function
from event_panel.dataset.events.rules import CompiledRule, Vocabulary, asset_events, compile_rules, market_events

__all__ = ["CompiledRule", "Vocabulary", "asset_events", "compile_rules", "market_events", "register_function"]
