"""Users' files -> validated tables."""

from event_panel.sources.announcements import MacroTable, read_macro
from event_panel.sources.attributes import read_attributes
from event_panel.sources.factors import FactorTable, read_factors
from event_panel.sources.files import input_files, other_files, price_files
from event_panel.sources.prices import PriceSummary, read_prices
from event_panel.sources.streams import StreamTable, read_stream

__all__ = [
    "FactorTable",
    "MacroTable",
    "PriceSummary",
    "StreamTable",
    "input_files",
    "other_files",
    "price_files",
    "read_attributes",
    "read_factors",
    "read_macro",
    "read_prices",
    "read_stream",
]
