"""What a person sees: in a notebook, on a phone and on paper."""

import re

import pytest

import event_panel
from event_panel.report.style import labels
from event_panel_tests.browser import page_in_chromium
from event_panel_tests.effects.worlds import after, marks, world
from event_panel_tests.support import TRAINABLE, refusal, trainable, walks

BEAT, MISS = (f"quarterly_earnings_against_consensus_{end}" for end in ("beat", "miss"))
A4_TEXT_WIDTH = 687  # pixels, within the page's margins
AS_IN_MLFLOW = """html => {
    const address = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.innerHTML = `<iframe sandbox="allow-scripts" src="${address}" width="680" height="900"></iframe>`;
}"""


def test_names_that_differ_anywhere_get_different_labels():
    assert labels([BEAT, MISS, "a"]) == [
        "quarterly_earni\u2026t_consensus_beat",
        "quarterly_earni\u2026t_consensus_miss",
        "a",
    ]
    assert len(set(labels(f"{BEAT}_{number}_{MISS}" for number in range(3)))) == 3


def test_a_notebook_shows_text_as_lines_and_has_the_explored_trials():
    made = trainable(walks(2, 800), arms=["majority"])
    assert {"Study", "simulate"} <= set(dir(event_panel))
    assert "has no trials" in refusal(lambda: made.trials)
    trials = made.run(validation_only=True)
    assert made.query("FROM trials")["validation_loss"].tolist() == trials["validation_loss"].tolist()
    assert re.search(r"rules +drop, trend\n.*ledger +Not locked yet", repr(made), re.DOTALL)
    made.lock()
    assert re.fullmatch(r"\S+  \w{12}  Locked, with data through .*", repr(made.ledger()))
    for text in (made.verify(), made.explain("A0", "2011-06-01")):
        assert repr(text).splitlines() == text.splitlines()
    assert refusal(lambda: made.evaluate("ret(clos)")).startswith("there is no column 'clos'")


@pytest.mark.system
def test_the_report_reads_well_on_a_phone_and_on_paper():
    def made(**changes):
        folds = {"first_test": "2009-01-01", "test": "1y", "validation": "1y"}
        settings = {"label": TRAINABLE["label"], "folds": folds, "arms": ["logistic"], "training": {"penalties": [1]}}
        settings["effects"] = {"horizons": [1, 2, 3, 4, 5, 10, 20, 60]}
        return world(0.01 * after(marks(0), 1, 5), **{BEAT: marks(0), MISS: marks(1)} | settings | changes)

    made(folds=None).effects()
    amended = made(claims={"mine": {"arm": "logistic", "without": [BEAT], "primary": True}})
    amended.amend("To test a claim.")
    report = amended.runner.make("report").page
    assert amended.verdicts["exploratory"].all()
    with page_in_chromium(360, 640) as page:
        page.goto(report.as_uri())
        assert [page.locator(each).bounding_box()["y"] < 600 for each in (".warning", "#claim-mine strong")] == [
            True
        ] * 2
        overflows = "all => all.filter(each => each.getBoundingClientRect().right > innerWidth).length"
        assert page.locator("img").evaluate_all(overflows) == 0
        assert page.locator("h2").first.get_attribute("id") == "effects"
        assert not page.locator("#table-trials").is_visible()
        assert page.locator(".card").evaluate_all("all => all.map(each => each.id)") == ["claim-mine", "claim-events"]
        assert page.locator("img").evaluate_all("all => all.every(each => each.naturalWidth < 1.25 * each.width)")

        page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
        page.emulate_media(media="print")
        assert page.locator("table, img").evaluate_all(overflows) == 0
        assert page.locator("table").evaluate_all("all => all.every(each => each.checkVisibility())")
        text = page.locator("body").inner_text()

        page.emulate_media(media="screen")
        page.goto(report.with_name("methods.txt").as_uri())
        page.evaluate(AS_IN_MLFLOW, report.read_text())
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="Methods").click()
        assert 0 <= frame.locator("#methods").evaluate("each => each.getBoundingClientRect().top") + 1 < 900
    assert len(set(re.findall(r"samples before (\d{4}-\d\d-\d\d)", text))) == 1
    assert f"{BEAT}, over 5 sessions: +" in text
    assert "< 0.0001" in text
    assert re.findall(r"\.\.|\b1 (?:test windows|assets|types|rules)|random arm|placebo|gate", text) == []
