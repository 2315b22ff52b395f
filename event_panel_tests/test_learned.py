"""What a study says of what it learned: the tables, the report and `explain`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel_tests.support import TRAINABLE, closes, sessions, study, trainable

DAYS, ASSETS, HORIZON = 1300, 12, 5


def planted():
    """Prices drift by 500 bp over the five sessions after c: up if a came after b, and otherwise down."""
    random, days, prices, rows = np.random.default_rng(0), sessions(DAYS, "2009-01-02"), {}, []
    for asset in (f"A{number}" for number in range(ASSETS)):
        returns, last = random.normal(0, 0.012, DAYS + HORIZON + 1), {"a": -1, "b": -1}
        for day in np.flatnonzero(random.random(DAYS) < 0.2):
            last[kind := random.choice(list("abcd"))] = day
            sign = (kind == "c") * (1 if last["a"] > last["b"] else -1)
            returns[day + 1 : day + 1 + HORIZON] += sign * 0.05 / HORIZON
            rows.append((asset, f"{days[day]} 10:00", kind, day, sign))
        prices[asset] = 50 * np.exp(returns[:DAYS].cumsum())
    return closes("2009-01-02", **prices), pd.DataFrame(rows, columns=["asset", "known_at", "kind", "day", "sign"])


def test_a_planted_order_is_named_measured_and_explained():
    prices, news = planted()
    settings = {
        "streams": {"news": {"path": "news.csv", "known_at": "known_at"}},
        "events": {kind: {"release": "news", "when": f"kind == '{kind}'"} for kind in "abcd"},
        "arms": ["patterns", "transformer"],
        "samples": {"every": 1},
        "training": {"penalties": [0.1], "epochs": 8},
        "effects": {"in_run": False},
    }
    made = study(prices, {"news.csv": news[["asset", "known_at", "kind"]]}, **TRAINABLE | settings)
    made.runner.make("report")
    sequence = made.verdicts.set_index("claim").loc["sequence"]
    assert sequence[["verdict", "is_primary"]].tolist() == ["supported", True]

    returns = prices.pivot(index="date", columns="asset", values="close").pct_change().reset_index(drop=True)
    abnormal = returns - (returns.sum(axis=1).to_numpy()[:, None] - returns) / (ASSETS - 1)
    triggers = news[(news["sign"] > 0) & news["known_at"].str.startswith("2012")]
    by_hand = [abnormal[each.asset][each.day + 1 : each.day + 1 + HORIZON].sum() for each in triggers.itertuples()]
    pattern = made.table("patterns").set_index(["fold", "pattern"]).loc["2012-01-01", "c, when a came after b"]
    assert (pattern["events"], pattern["mean_bp"]) == (len(by_hand), pytest.approx(1e4 * np.mean(by_hand)))
    assert pattern["low_bp"] < pattern["chosen_bp"] < pattern["high_bp"]
    assert pattern["q_value"] < 0.001

    importance = made.table("importance").query("arm == 'transformer'")
    assert set(importance.query("low > 0")["event"]) == set(importance["event"][:3]) == set("abc")
    report = next(Path(made.runner.home).rglob("report.html"))
    assert f"c, when a came after b: {pattern['pooled_mean_bp']:+.0f} bp in the test years" in report.read_text()
    assert (report.parent / "figures" / "importance.svg").exists()
    assert "A linear screen first selects" in report.with_name("methods.tex").read_text()

    trigger = triggers.iloc[20]
    told = made.explain(trigger["asset"], trigger["known_at"][:10]).split("The events behind them")[1]
    assert f"c, last at {trigger['known_at']}" in told.split("  transformer\n")[1]


def test_a_study_that_learned_nothing_shows_no_figure_of_it():
    made = trainable(arms=["patterns"], effects={"in_run": False})
    made.runner.make("report")
    report = next(Path(made.runner.home).rglob("report.html"))
    assert made.table("patterns").empty
    assert "The search for patterns kept none." in report.read_text()
    assert not list(report.parent.glob("figures/importance*"))
