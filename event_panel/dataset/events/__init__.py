"""Rules -> events (6.2.1). Everything here is trailing: a value depends on no later row."""

from event_panel.dataset.events.applying import AssetRules, market_events
from event_panel.dataset.events.functions import register_function
from event_panel.dataset.events.rules import CompiledRule, Vocabulary, compile_rules

__all__ = ["AssetRules", "CompiledRule", "Vocabulary", "compile_rules", "market_events", "register_function"]
