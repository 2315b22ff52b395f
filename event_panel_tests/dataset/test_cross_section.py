from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel.dataset import cross_section
from event_panel.dataset.events.applying import AssetRules
from event_panel_tests.support import TRAINABLE, closes, days, refusal, sessions, study, walks

SECTORS = "Ticker,Sector\nA0,tech\nA1,tech\nA2,tech\nA3,oil\nA4,oil\n"
LISTED = "Symbol;Sector;Date added\nA0;tech;1999-01-04\n"
ATTRIBUTES = {"path": "a.csv", "unchanging": True}
DAYS = sessions(300, "2010-01-04")
RULES = {
    "leader": {"when": "cs_rank(ret(close, 5), sector) > 0.9"},
    "lone_fall": {"when": "ret(close) - cs_mean(ret(close)) < -0.02"},
    "late_fall": {"when": "ret(close) < -0.01 and since(leader) <= 10 and sector == 'tech'"},
    "rested": {"when": "cs_rank(since(late_fall)) > 0.7"},
    "news": {"release": "news", "value": "tone", "quantiles": 3, "when": "since(lone_fall) > 2"},
}
NEWS = pd.DataFrame([(f"A{at}", day) for at in range(5) for day in DAYS[at::7]], columns=["asset", "known_at"])


def with_sectors(prices=None, sectors=SECTORS, **settings):
    files = {"a.csv": sectors, "n.csv": NEWS.assign(tone=np.random.default_rng(0).normal(size=len(NEWS)))}
    settings = {"attributes": ATTRIBUTES, "streams": {"news": {"path": "n.csv"}}} | settings
    return study(walks(5, 300) if prices is None else prices, files, **settings)


def wide(made, expression):
    return made.evaluate(expression).pivot(index="date", columns="asset", values="value")


def test_ranks_and_means_are_over_the_days_members_and_within_an_attribute():
    prices = walks(6, 40).drop(index=[7, 50])
    universe = "asset,start,end\nA0,,\nA1,2010-01-20,\nA2,,\nA3,,2010-02-10\nA4,,\nA5,,\n"
    made = with_sectors(prices, universe=universe, streams={})
    member = made.prices.pivot(index="date", columns="asset", values="member").eq(True)
    has_bar, signs = wide(made, "close").notna(), wide(made, "sign(ret(close))")
    for columns, within in ((list(member), ""), (["A0", "A1", "A2"], ", sector"), (["A3", "A4"], ", sector")):
        values = signs.where(member)[columns]
        ranks = values.rank(axis=1, pct=True).mask(values.count(axis=1) < 2, axis=0)
        np.testing.assert_allclose(wide(made, f"cs_rank(sign(ret(close)){within})")[columns], ranks)
        means = has_bar[columns].where(has_bar).mul(values.mean(axis=1), axis=0).astype(float)
        np.testing.assert_allclose(wide(made, f"cs_mean(sign(ret(close)){within})")[columns], means)
    assert wide(made, "cs_mean(ret(close), sector)")["A5"].isna().all()


def test_since_counts_sessions_from_what_each_close_knows():
    news = "asset,known_at\nA,2021-03-02T15:00Z\nA,2021-03-05T22:00Z\n"  # Tuesday's session, and Friday evening
    events = {
        "news": {"release": "news"},
        "side": {"cross": ["ret(close)", 0]},
        "late": {"when": "since(news) >= 2"},
    }
    made = study(
        closes(A=[9, 10, 9, 9, 10, 11, 12]), {"n.csv": news}, streams={"news": {"path": "n.csv"}}, events=events
    )
    np.testing.assert_array_equal(made.evaluate("since(news)")["value"], [np.nan, 0, 1, 2, 3, 0, 1])
    np.testing.assert_array_equal(made.evaluate("since(side.down)")["value"], [np.nan, np.nan, 0, 1, 2, 3, 4])
    np.testing.assert_array_equal(made.evaluate("since(side)")["value"], [np.nan, np.nan, 0, 1, 0, 1, 2])
    assert days(made.sequences.query("event == 'late'")["known_at"]) == ["2021-03-04"]


def test_samples_are_taken_at_the_first_close_that_sees_each_event():
    made = with_sectors(events=RULES, samples={"at": ["lone_fall", "news.*"]})
    events = made.sequences.query("event == 'lone_fall' or event.str.startswith('news')")
    for asset, own in events.groupby("asset"):
        expected = sorted({day for day in days(own["session"]) if day <= str(DAYS[-3])})
        assert days(made.runner.dataset.samples(asset).date) == expected
    assert "only the first close that sees lone_fall or news.* is sampled" in made.explain("A0", DAYS[0])


def test_a_label_spans_few_sampled_dates_if_events_are_rare_and_a_filling_window_waits_for_one():
    news = "asset,known_at\n" + "".join(f"A0,{day}\n" for day in DAYS[10:240:10])
    settings = {
        "streams": {"news": {"path": "n.csv"}},
        "events": {"news": {"release": "news"}},
        "samples": {"at": ["news"]},
        "label": TRAINABLE["label"] | {"horizon": 20},
        "folds": {"first_test": "2010-07-01", "test": "6m", "validation": "3m", "last": "partial"},
    }
    dataset = study(walks(1, 300), {"n.csv": news}, **settings).runner.dataset
    assert (dataset.label_span, [fold.name for fold in dataset.folds]) == (2, ["2010-07-01"])


def test_a_dated_attribute_holds_from_its_start_and_cuts_the_effects():
    sectors = "asset,start,sector\nA0,2010-01-06,tech\nA0,2010-06-01,oil\nA1,2009-01-01,oil\n"
    events = {"fall": {"when": "ret(close) < -0.01"}, "moved": {"state": "sector"}}
    settings = {"attributes": {"path": "a.csv"}, "effects": {"horizons": [1], "by": ["Sector"]}}
    made = with_sectors(sectors=sectors, events=events, **settings)
    assert wide(made, "sector")["A0"].fillna("").tolist()[:3] == ["", "", "tech"]
    assert days(made.sequences.query("event == 'moved.oil'")["known_at"]) == ["2010-06-01"]
    assert "the attributes of A2, A3, A4" in str(made.build())
    falls = made.sequences.query("event == 'fall' and session < @DAYS[-1]")
    tech = len(falls.query("asset == 'A0' and '2010-01-06' <= session < '2010-06-01'"))
    cut = made.effects().query("event == 'fall' and cut == 'Sector'").set_index("level")
    assert (cut.index.tolist(), cut["events"]["tech"], cut["events"].sum()) == (
        ["oil", "tech", "unknown"],
        tech,
        len(falls),
    )
    assert cut["difference_bp"]["oil"] == pytest.approx(cut["mean_bp"]["oil"] - cut["mean_bp"]["tech"])

    later = with_sectors(sectors=sectors + "A1,2011-03-10,tech\n", events=events, **settings)
    assert later.lock().exists()
    changed = with_sectors(sectors=sectors.replace("2009-01-01,oil", "2009-01-01,gas"), events=events, **settings)
    assert "A1: its sector differs" in refusal(changed.lock)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attributes": {"path": "a.csv"}, "events": {"e": RULES["leader"]}}, "attributes.unchanging: true"),
        ({"attributes": {"path": "a.csv"}, "sectors": LISTED, "events": {"e": RULES["leader"]}}, "without a start"),
        ({"sectors": SECTORS + "A0,oil\n"}, "a.csv:7: A0 has another row with other values"),
        ({"events": {"e": {"when": "cs_rank(ret(close), close) > 0.5"}}}, "cs_rank(x, ATTRIBUTE)"),
        ({"events": {"e": {"when": "cs_rank(close) > 0.5"}}}, "reads a level"),
        ({"events": {"e": {"when": "since(e) > 5"}}}, "e counts from e"),
        ({"events": RULES | {"e": {"when": "since(news.q4) > 5"}}}, "gives the event 'news.q4'"),
        ({"events": RULES, "samples": {"at": ["leadr"]}}, "Did you mean 'leader'?"),
        ({"events": RULES, "samples": {"at": ["leader"], "every": 2}}, "at takes the place of every"),
    ],
)
def test_what_would_leak_or_names_nothing_is_refused(settings, message):
    assert message in refusal(with_sectors(**settings).check)


def test_a_changed_ticker_redoes_only_the_tickers_whose_cross_section_it_touches():
    def built(prices):
        with_sectors(prices, events={"leader": RULES["leader"]}).build()
        return len(list(Path(".event_panel").glob("store/*/asset_events/*")))

    prices = walks(5, 300)
    assert built(prices) == 5
    assert built(prices.assign(close=prices["close"] * np.where(prices.index // 10 == 100, 2, 1))) == 7  # A3 and A4


def leaks(**settings):
    dated = "asset,start,sector\n" + "".join(
        f"A{at % 5},{DAYS[at * 9]},{'tech' if at % 3 else 'oil'}\n" for at in range(30)
    )
    made = with_sectors(sectors=dated, events=RULES, label=TRAINABLE["label"], **settings)
    assert len(set(made.sequences["event"])) == 7
    return " | ".join(made.findings.query("audit == 'leaks'")["detail"])


def test_rules_across_assets_and_events_pass_the_leak_probes():
    assert leaks(samples={"at": ["leader"]}) == ""


def test_the_probes_find_a_cross_section_or_a_count_that_reads_ahead(monkeypatch):
    across, since = cross_section._across, AssetRules._since
    monkeypatch.setattr(cross_section, "_across", lambda *given: across(*given) + np.nanmean(given[3]) / 1e4)
    monkeypatch.setattr(AssetRules, "_since", lambda self, event, at: since(self, event, at + np.timedelta64(9, "D")))
    found = leaks()
    assert [name for name in RULES if f"the rule {name} takes other values" not in found] == []
