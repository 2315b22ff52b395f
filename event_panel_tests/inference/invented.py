"""Forecasts with a known standing, made without training."""

from types import SimpleNamespace

import numpy as np

from event_panel.arms.lineup import recipe_arms
from event_panel.dataset.sequences import make_events
from event_panel.inference.claims import study_claims
from event_panel.inference.evidence import Gains
from event_panel.inference.judge import AnalysisPlan, MacroContext
from event_panel.inference.looks import Looks
from event_panel.inference.losses import Forecasts
from event_panel.inference.verdicts import Standing, evaluate
from event_panel.pipeline.scoring import final_rulings
from event_panel.recipe import Recipe

ARMS = ("majority", "control", "logistic", "trees", "counts", "transformer", "transformer_macro")
FIRST_DAY = np.datetime64("2010-01-04")


def softmax(logits):
    odds = np.exp(logits)
    return odds / odds.sum(axis=-1, keepdims=True)


class Panel:
    """Weekly labels in two folds, drawn from logits with a part of each asset's own and a common part."""

    def __init__(self, dates=200, assets=20, own=0.0, common=0.0, seed=0):
        self.random = np.random.default_rng(seed)
        day = np.tile(np.arange(dates), assets)
        self.date = FIRST_DAY + 7 * day
        self.asset = np.repeat(np.arange(assets), dates).astype(str).astype(object)
        self.fold = np.where(day < dates // 2, "first", "second").astype(object)
        self.flat = np.zeros((len(day), 3))
        self.truth = own * self.random.normal(size=self.flat.shape)
        self.truth += common * self.random.normal(size=(dates, 3))[day]
        self.target = (self.truth + self.random.gumbel(size=self.flat.shape)).argmax(axis=1).astype(np.int8)

    def noise(self, size):
        return size * self.random.normal(size=self.flat.shape)

    def forecasts(self, **logits):
        """The arms of the claims know nothing unless given logits. None leaves an arm out."""
        arms = dict.fromkeys(ARMS, self.flat) | logits
        by_seed = {arm: softmax(np.array(each, ndmin=3)) for arm, each in arms.items() if each is not None}
        return Forecasts(self.fold, self.asset, self.date, self.target, by_seed)


def meetings(count=100):
    days = np.datetime64("2000-01-03T19:00") + np.arange(count) * np.timedelta64(45, "D")
    return make_events(np.resize(["hike"] * 8 + ["cut"] * 8, count), days, macro=True)


def recipe(**settings):
    label, events = {"horizon": 20, "up": 0.05, "down": -0.05}, {"beat": {"when": "close > 0"}}
    given = {"name": "study", "prices": {"path": "prices.csv"}, "label": label, "events": events}
    return Recipe.model_validate(given | {"macro": {"calendar": "us"}} | settings)


def looks_after(*dates, final=None, whole=10_000):
    """A look after each count of weekly dates, in a plan that runs to `final` of them."""
    final = final or dates[-1]
    ends = tuple(FIRST_DAY + 7 * each for each in dates)
    planned = len(dates) + (final not in dates)
    return Looks(ends, tuple(each / final for each in dates), planned, FIRST_DAY + 7 * final, FIRST_DAY + 7 * whole)


def judge(forecasts, placebo=None, calendar=100, looks=None, through=None, standing=None, **settings):
    """Without `placebo`, the macro arm learns nothing from a placebo calendar."""
    given = recipe(**settings)

    def learns_nothing(arm, calendars, folds):
        return [forecasts.probabilities("transformer")] * len(calendars)

    placebo = placebo or learns_nothing
    covered = set(forecasts.fold) - set(forecasts.fold[forecasts.date > through] if through else ())
    claims, macro = study_claims(given, recipe_arms(given)), MacroContext(meetings(calendar), through, covered)
    gains = Gains(forecasts, 4, bool(given.samples.at))
    plan = AnalysisPlan(claims, looks or looks_after(10_000), given.inference, macro)
    return evaluate(
        gains, plan, final_rulings(SimpleNamespace(under_calendars=placebo), gains, plan), standing or Standing()
    )


def row(evaluation, claim):
    return evaluation.verdicts.set_index("claim", drop=False).loc[claim]
