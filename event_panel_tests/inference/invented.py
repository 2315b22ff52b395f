"""Forecasts with a known standing, made without training."""

import numpy as np

from event_panel.dataset.sequences import make_events
from event_panel.inference.forecasts import Forecasts


def softmax(logits):
    odds = np.exp(logits)
    return odds / odds.sum(axis=-1, keepdims=True)


class Panel:
    """Weekly labels in two folds, drawn from logits with a part of each asset's own and a common part."""

    def __init__(self, dates=200, assets=20, own=0.0, common=0.0, seed=0):
        self.random = np.random.default_rng(seed)
        day = np.tile(np.arange(dates), assets)
        self.date = np.datetime64("2010-01-04") + 7 * day
        self.asset = np.repeat(np.arange(assets), dates).astype(str).astype(object)
        self.fold = np.where(day < dates // 2, "first", "second").astype(object)
        self.flat = np.zeros((len(day), 3))
        self.truth = own * self.random.normal(size=self.flat.shape)
        self.truth += common * self.random.normal(size=(dates, 3))[day]
        self.target = (self.truth + self.random.gumbel(size=self.flat.shape)).argmax(axis=1).astype(np.int8)

    def noise(self, size):
        return size * self.random.normal(size=self.flat.shape)

    def forecasts(self, **logits):
        """The four arms of the claims know nothing unless given logits. None leaves an arm out."""
        arms = dict.fromkeys(["majority", "logistic", "transformer", "transformer_macro"], self.flat) | logits
        by_seed = {arm: softmax(np.array(each, ndmin=3)) for arm, each in arms.items() if each is not None}
        return Forecasts(self.fold, self.asset, self.date, self.target, by_seed)


def meetings(count=100):
    days = np.datetime64("2000-01-03T19:00") + np.arange(count) * np.timedelta64(45, "D")
    return make_events(np.resize(["hike"] * 8 + ["cut"] * 8, count), days, macro=True)
