"""The recipe: one strict, frozen description of a study."""

from event_panel.recipe.analysis import Grid, Inference, LossPart, OwnClaim, Training
from event_panel.recipe.effects import Effects
from event_panel.recipe.inputs import Attributes, Factors, Identifiers, Macro, Prices, Stream, Universe
from event_panel.recipe.load import load_recipe, salvage_recipe
from event_panel.recipe.rules import Rule
from event_panel.recipe.schema import Folds, Label, Recipe, Samples

__all__ = [
    "Attributes",
    "Effects",
    "Factors",
    "Folds",
    "Grid",
    "Identifiers",
    "Inference",
    "Label",
    "LossPart",
    "Macro",
    "OwnClaim",
    "Prices",
    "Recipe",
    "Rule",
    "Samples",
    "Stream",
    "Training",
    "Universe",
    "load_recipe",
    "salvage_recipe",
]
