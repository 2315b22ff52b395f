"""Each probe is quiet on the product, and fails on a leak planted for it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from event_panel import register_function
from event_panel.arms import baselines
from event_panel.arms.base import Fit
from event_panel.dataset import building, daily, samples
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel.recipe.schema import DEFAULT_ARMS
from event_panel_tests.support import RULES, TRAINABLE, cli, refusal, study, trainable, walks


def leaks(made, training=False):
    return " | ".join(made.audit(training).query("audit == 'leaks'")["detail"])


@pytest.fixture
def functions():
    before = dict(FUNCTIONS)
    yield
    FUNCTIONS.clear()
    FUNCTIONS.update(before)


def test_the_product_passes_every_probe():
    label = {"horizon": 5, "up": 0.5, "down": -0.5, "scale": "volatility", "relative_to": "panel"}
    rules = RULES | {"log": {"when": "log(close) - lag(log(close)) > 0.02", "value": "log(close) - lag(log(close))"}}
    assert leaks(trainable(walks(4), arms=list(DEFAULT_ARMS), label=label, events=rules), training=True) == ""


@pytest.mark.parametrize(
    "rule", [{"when": "close > 50"}, {"when": "ret(close) > 0", "value": "close"}, {"cross": ["volume * close", 5e4]}]
)
def test_a_rule_that_reads_a_price_level_is_refused_before_training(rule):
    made = trainable(walks(2).assign(volume=1000), events={"level": rule})
    assert len(made.sequences)
    assert "events.level: the rule level gives other events when the prices or volumes" in refusal(made.run)
    assert "events.level" in refusal(lambda: made.run(validation_only=True))
    assert "the study leaks" in cli("audit", "study.yaml", "--no-training", status=1)
    assert not Path("study.lock").exists()


def test_a_raw_level_is_allowed():
    settings = TRAINABLE | {"events": {"level": {"when": "raw_close > 50"}}}
    assert study({"path": "p.csv", "adjusted": False}, {"p.csv": walks(2).assign(split=1)}, **settings).lock().exists()


@pytest.mark.parametrize("peek", [lambda x, n: np.append(x[1:], np.nan) / x, lambda x, n: x / np.nanmean(x)])
def test_a_function_that_reads_later_rows_is_refused(functions, peek):
    register_function("peek", peek)
    made = trainable(events=RULES | {"sly": {"when": "peek(close, 1) > 1.04"}})
    assert "events.sly: the rule sly takes other values" in refusal(made.lock)
    assert "is cut off" in leaks(made)
    assert "is rewritten" in leaks(made)


def test_a_sample_that_sees_later_events_is_found(monkeypatch):
    honest = samples.seen
    monkeypatch.setattr(
        samples, "seen", lambda known_at, instant: np.minimum(honest(known_at, instant) + 1, len(known_at))
    )
    assert "other samples" in leaks(trainable())


def test_an_asset_that_is_listed_later_is_no_leak():
    assert leaks(trainable(walks().query("asset != 'A0' or date > '2013-01-01'"))) == ""


def test_daily_returns_that_are_scaled_by_later_ones_are_found(monkeypatch):
    monkeypatch.setattr(daily, "standardised", lambda returns: (returns / np.nanstd(returns), np.ones(len(returns))))
    assert "the sampling gives other samples" in leaks(trainable())


def test_a_scaler_fitted_on_later_events_is_found(monkeypatch):
    honest = samples._tokens
    monkeypatch.setattr(
        samples,
        "_tokens",
        lambda own, counts: replace(honest(own, counts), in_training=np.ones(sum(map(len, own)), bool)),
    )
    assert "other scalers" in leaks(trainable())


def test_a_label_that_reads_past_its_end_is_found(monkeypatch):
    honest = building.make_labels

    def centred(*arguments):
        labels = honest(*arguments)
        return replace(labels, forward_return=labels.forward_return - np.nanmean(labels.forward_return))

    monkeypatch.setattr(building, "make_labels", centred)
    assert "other labels" in leaks(trainable())


def test_an_arm_that_looks_at_later_test_rows_is_found(monkeypatch):
    def fit(self, data, *settings):
        last = baselines.shares(data.test.trailing[data.test.date.argmax()])
        return Fit(np.tile(last, (len(data.validation), 1)), np.tile(last, (len(data.test), 1)))

    monkeypatch.setattr(baselines.Majority, "fit", fit)
    assert leaks(trainable()) == ""
    assert "the arm majority gives other predictions" in leaks(trainable(), training=True)
