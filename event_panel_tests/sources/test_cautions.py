"""What `init`, `check` and `run` say of data that has no fault."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from event_panel import Study
from event_panel.inspection.overview import before_run
from event_panel_tests.sources.test_doubtful_prices import DAY, jumped
from event_panel_tests.sources.test_known_at import TWICE
from event_panel_tests.sources.test_streams import stream
from event_panel_tests.support import TRAINABLE, cli, sessions, trainable, walks


def test_trusted_dates_are_in_the_risk_appendix():
    found = stream(TWICE, trust_known_at=True).findings.query("audit == 'regimes'")
    assert "the stream s is taken as known on its dates" in found["detail"].item()


def test_check_counts_rows_of_one_instant():
    assert "s: 1 row with the asset and instant of another" in repr(stream(TWICE).check())


def test_check_and_run_name_a_doubtful_jump_until_it_is_settled():
    made = jumped(4, 1)
    for told in (repr(made.check()), "\n".join(before_run(made.runner))):
        assert f"A0 on {DAY}: the close moves -75% in a day" in told
        assert "No faults" not in told
    assert "No faults" in repr(jumped(4, 1, jumps={"A0": {DAY: "real"}}).check())


def test_check_says_that_a_beat_after_a_beat_is_missed():
    def told(step, rule):
        dates = pd.date_range("2021-03-02", periods=5, freq=step)
        return repr(stream(pd.DataFrame({"asset": "A", "known_at": dates, "x": [-1, 1, 1, 1, -1]}), rule).check())

    assert "misses 2 of the 3 rows of s that pass it" in told("30D", {"when": "s.x > 0"})
    assert 'write {release: s, when: "s.x > 0"}' in told("30D", {"when": "s.x > 0"})
    assert "events    3 of 1 types" in told("30D", {"release": "s", "when": "s.x > 0"})
    assert "misses" not in told("1D", {"when": "s.x > 0"})


def test_before_the_first_lock_run_names_claims_without_a_verdict_and_unused_data():
    settings = {"folds": {"first_test": "2026-01-01", "test": "6m", "validation": "6m"}, "macro": {"calendar": "uk"}}
    made = trainable(walks(6, 700, "2024-01-02"), **settings, arms=["majority", "transformer", "transformer_macro"])
    told = "\n".join(before_run(made.runner))
    assert "events cannot get a verdict: the test windows hold 24 sampled dates" in told
    assert "macro cannot get a verdict: the test windows that the macro calendar covers (to 2026-03-31) hold 0" in told
    assert "No fold samples the data from 2026-07-01 to 2026-10-15, in which 70 trading days have labels" in told
    made.lock()
    assert [line.split()[0] for line in before_run(made.runner)] == ["macro"]


@pytest.mark.parametrize(
    ("exchange", "calendar", "through"), [("XNYS", "us", "2026-09-30"), ("XLON", "uk", "2026-03-31")]
)
def test_prices_through_2026_get_a_macro_verdict_with_no_edit(exchange, calendar, through):
    days = sessions(1100, "2023-01-03", exchange)
    days = days[days <= np.datetime64("2026-12-31")]
    steps = np.random.default_rng(0).normal(0, 0.015, (len(days), 5))
    pd.DataFrame(50 * np.exp(steps.cumsum(0)), pd.Index(days, name="date"), list("ABCDE")).round(2).to_csv("p.csv")
    note = f"covers announcements through {through}, and the prices run to 2026-12-31"
    assert note in cli("init", "p.csv")
    assert f"macro: {{calendar: {calendar}}}" in Path("study.yaml").read_text()
    checked = cli("check", "study.yaml")
    assert note in checked
    assert "cannot get a verdict" not in checked
    # Only the cost of training is cut.
    recipe = yaml.safe_load(Path("study.yaml").read_text())
    recipe |= {name: TRAINABLE[name] for name in ("training", "grid", "seeds")}
    recipe["arms"] = ["majority", "logistic", "transformer", "transformer_macro"]
    Path("study.yaml").write_text(yaml.safe_dump(recipe))
    assert note in cli("run", "study.yaml")
    study = Study("study.yaml")
    assert study.verdicts.set_index("claim")["verdict"]["macro"] == "not_detected"
    assert note in study.report().read_text()
