"""Random sequences of edits, looks, amendments, kills and deletions, played with a warm store and with a cold one."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from event_panel import Refusal, Study
from event_panel.arms.experiment import Experiment
from event_panel.lock.ledger import is_look
from event_panel.pipeline import evaluation
from event_panel_tests.support import RULES, edited, walks, write

PRICES = walks(3, 420)
DAYS = PRICES["date"].unique()
SETTINGS = {
    "streams": {"news": {"path": "news.csv"}},
    "attributes": {"path": "kinds.csv"},
    "events": {"drop": RULES["drop"], "news": {"release": "news", "value": "tone"}},
    "label": {"horizon": 5, "up": 0.02, "down": -0.02},
    "folds": {"first_test": "2010-07-01", "test": "3m", "validation": "2m"},
    "arms": ["majority"],
}
EDITS = ["later data"] * 3 + ["price", "late row", "attribute", "universe", "seed", "cut", "rescaling"]
ACTIONS = ["lock", "amend", "amend", "effects", "results"]
DELETIONS = [None] * 6 + ["study.lock", "study.ledger"]


class Killed(BaseException):
    pass


class Files:
    """What a researcher and a vendor have made of the study so far."""

    def __init__(self):
        self.prices, self.today, self.scale, self.end, self.seed, self.cuts = PRICES, 220, 1, "", 0, []
        self.news = pd.DataFrame({"asset": "A0", "known_at": DAYS[5::21], "tone": 0.5})
        self.kinds = {("A0", DAYS[0]): "oil", ("A1", DAYS[0]): "gas", ("A2", DAYS[0]): "oil"}

    def edit(self, kind, random):
        day = DAYS[self.today - random.choice([random.integers(15), random.integers(15, 200)])]
        if kind == "later data":
            self.today += random.integers(1, 20)
        elif kind == "price":
            self.prices = edited(self.prices, "A1", day, 1.1)
        elif kind == "late row":
            self.news.loc[len(self.news)] = "A1", day, random.random()
        elif kind == "attribute":
            self.kinds["A0", day] = random.choice(["oil", "gas"])
        elif kind == "universe":
            self.end = f"{day:%F}"
        elif kind == "seed":
            self.seed += 1
        elif kind == "cut":
            self.cuts = [] if self.cuts else ["sector"]
        else:
            self.scale *= 0.9

    def study(self, folder):
        prices = self.prices[self.prices["date"] <= DAYS[self.today]]
        files = {
            "news.csv": self.news[self.news["known_at"] <= DAYS[self.today]].drop_duplicates(["asset", "known_at"]),
            "kinds.csv": pd.DataFrame(
                [(*key, each) for key, each in self.kinds.items()], columns=["asset", "start", "sector"]
            ),
        }
        settings = SETTINGS | {"seeds": [self.seed], "effects": {"by": self.cuts, "horizons": [5], "pairs": False}}
        universe = f"asset,start,end\nA0,,\nA1,,\nA2,,{self.end}\n"
        prices = prices.assign(close=(prices["close"] * self.scale).round(2))
        return Study(
            write(folder, files, prices=prices, universe=universe, **settings), home=folder / "home", progress=False
        )


def act(study, action, writes_left, monkeypatch):
    """Return how the action ended, and the looks that it took. It is killed after so many writes to the records."""
    looks, replace = [], Path.replace

    def replace_or_die(source, target):
        nonlocal writes_left
        if not {"store", "mlflow", "inputs"} & set(target.parts) and target.name != "cached.json":
            writes_left -= 1
        if writes_left < 0:
            raise Killed
        return replace(source, target)

    def watched(kind, work):
        def watch(*arguments):
            looks.append(kind)
            assert kind in [entry["kind"] for entry in Study(study.path, home=study.home).ledger()]
            return work(*arguments)

        return watch

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_die)
        patch.setattr(evaluation, "effect_tables", watched("effects", evaluation.effect_tables))
        patch.setattr(Experiment, "train", watched("scoring", Experiment.train))
        try:
            study.amend("why") if action == "amend" else study.runner.make(action)
        except (Refusal, Killed) as ending:
            return type(ending).__name__, looks
    return "done", looks


def lock_of(study):
    with suppress(FileNotFoundError):
        return {
            name: each
            for name, each in json.loads(study.path.with_suffix(".lock").read_text()).items()
            if name != "ledger"
        }


@pytest.mark.parametrize("seed", range(4))
def test_warm_and_cold_stores_give_one_lock_and_the_ledger_knows_of_every_look(seed, monkeypatch):
    random, files, has_looked = np.random.default_rng(seed), Files(), False
    for _ in range(14):
        files.edit(random.choice(EDITS), random)
        action, lost, writes = (
            random.choice(ACTIONS),
            random.choice(DELETIONS),
            random.choice([random.integers(9), 99, 99]),
        )
        warm, cold = files.study(Path("warm").absolute()), files.study(Path("cold").absolute())
        shutil.rmtree(cold.home / "store", ignore_errors=True)
        for study in (warm, cold) if lost else ():
            study.path.with_name(lost).unlink(missing_ok=True)
        before = len(warm.ledger())
        (ending, looks), in_cold = (act(study, action, writes, monkeypatch) for study in (warm, cold))

        assert (ending, looks, lock_of(warm)) == (*in_cold, lock_of(cold))
        assert [entry["kind"] for entry in warm.ledger()] == [entry["kind"] for entry in cold.ledger()]
        for entry in warm.ledger()[before:]:
            assert entry["kind"] != "amendment" or entry["test_seen"] is not None
            assert entry["kind"] != "amendment" or entry["test_seen"] or not has_looked
        has_looked |= bool(looks)
        assert any(map(is_look, warm.ledger())) or not has_looked
        state = warm.runner.records.read()
        assert not state.damage
        assert state.lock or not state.entries  # no kill loses the lock
        if ending == "done":
            assert "agrees with its lock" in warm.verify()
