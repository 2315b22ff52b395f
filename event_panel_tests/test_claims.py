"""Claims and looks in a whole study: the lock, the ledger and what is printed."""

import numpy as np
import pytest

from event_panel.cli import output
from event_panel_tests.support import TRAINABLE, cli, refusal, trainable, walks

MINE = {"drops": {"arm": "logistic", "without": ["drop"], "part": "direction", "primary": True}}


def verdicts(study):
    return study.runner.make("results").table("verdicts").to_pandas().set_index("claim")


def test_a_study_keeps_its_final_look_until_an_amendment_makes_it_exploratory():
    prices, folds = walks(), TRAINABLE["folds"] | {"last": "partial"}
    first = verdicts(trainable(prices[prices["date"] < "2013-07-01"], claims=MINE, folds=folds))
    assert first["final_look"]["drops"] == "2013-06-24"
    assert first.loc["drops", ["baseline", "is_primary", "alpha"]].tolist() == ["logistic_without_drops", True, 0.05]

    study = trainable(prices, claims=MINE, folds=folds)
    later = verdicts(study)
    assert later["dates"].tolist() == first["dates"].tolist()
    np.testing.assert_allclose(later["gain"], first["gain"], atol=1e-9)
    assert not later["exploratory"].any()
    roles = study.fold_gains.query("claim == 'drops'")["role"].tolist()
    assert roles == ["verdict", "verdict", "replication", "provisional"]

    study = trainable(prices, claims={"drops": MINE["drops"] | {"part": "all"}}, folds=folds)
    assert 'claims.drops.part: is locked as "direction"' in refusal(study.run)
    study.amend("Direction showed nothing")
    assert study.run()["exploratory"].all()
    assert "(exploratory). Do the events drop help logistic" in output.results(
        study.runner.make("results"), study.report(), 2
    )
    assert "(exploratory)" in study.report().read_text()
    assert "Exploratory verdicts on 3 test windows" in cli("ledger", "study.yaml")


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"x": {"arm": "logistic"}}, "give either against"),
        ({"x": {"arm": "logistic", "against": "logistic"}}, "cannot beat itself"),
        ({"events": MINE["drops"]}, "is a built-in claim"),
        ({"a": MINE["drops"], "b": dict(MINE["drops"])}, "only one can be"),
        ({"x": {"arm": "logistic", "without": ["dorp"]}}, "Did you mean 'drop'"),
        ({"x": {"arm": "logistic", "without": ["rate_cut"]}}, "fits no event that logistic is given"),
    ],
)
def test_a_claim_that_cannot_be_tested_is_refused(claims, words):
    assert words in refusal(lambda: trainable(walks(1), claims=claims).lock())


def test_a_final_look_that_would_see_no_window_is_refused():
    message = refusal(trainable(walks(1), inference={"final_look": "2012-06-01"}).lock)
    assert "inference.final_look" in message
    assert "2013-01-01" in message
