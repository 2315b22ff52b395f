import numpy as np
import pytest

from event_panel.dataset.folds import Fold
from event_panel_tests.support import closes, days, refusal, study, trainable, walks


def test_labels_are_purged_at_both_borders():
    day = np.datetime64("2021-01-01") + np.arange(31)
    fold, number = Fold(day[0], day[10], day[20], day[30]), np.arange(1, 31)
    kept = {part: number[fold.holds(part, day[:30], day[:30] + 3)].tolist() for part in ("train", "validation", "test")}
    assert kept == {"train": [*range(1, 8)], "validation": [*range(11, 18)], "test": [*range(21, 31)]}


@pytest.mark.parametrize(("train", "starts"), [("expanding", ["2010-01-04"] * 2), ("1y", ["2010-07-01", "2011-07-01"])])
def test_fold_borders(train, starts):
    folds = trainable(folds={"first_test": "2012-01-01", "test": "1y", "validation": "6m", "train": train}).folds
    assert folds["fold"].tolist() == ["2012-01-01", "2013-01-01"]
    assert days(folds["train_start"]) == starts
    assert days(folds["validation_start"]) == ["2011-07-01", "2012-07-01"]
    assert days(folds["test_stop"]) == ["2013-01-01", "2014-01-01"]


def test_a_fold_exists_once_its_last_label_is_known():
    prices = walks()  # the fifth session after 2013-12-31 is 2014-01-08
    counts = [len(trainable(prices[prices["date"] <= day]).folds) for day in ("2014-01-07", "2014-01-08")]
    assert counts == [1, 2]


def test_parts_follow_each_other_and_all_assets_share_their_dates():
    prices = walks()
    samples = trainable(prices[(prices["asset"] != "A1") | (prices["date"] > "2010-03-03")]).samples
    for _, rows in samples.groupby("fold"):
        train, validation, test = (rows[rows["part"] == part] for part in ("train", "validation", "test"))
        assert train["end_date"].max() < validation["date"].min()
        assert validation["end_date"].max() < test["date"].min()
    assert set(samples["date"]) <= set(prices["date"][:1030:5])


def test_a_sample_sees_the_afternoon_announcement_and_not_its_own_close():
    macro = "announced_at,event,source\n2021-03-03 14:00,early,s\n2021-03-03 16:00,bell,s\n2021-03-03,dated,s\n"
    made = study(
        closes(A=[10, 10, 12, 12, 12, 12, 12]),
        {"macro.csv": macro},
        events={"jump": {"when": "ret(close) > 0.1"}},
        macro={"path": "macro.csv", "timezone": "America/New_York"},
        samples={"every": 1},
    )
    first = np.datetime64("2021-03-01")
    rows = made.runner.dataset.fold_data(Fold(first, first, first, first + 30)).test
    assert (rows.own_seen.tolist(), rows.macro_seen.tolist()) == ([0, 0, 0, 1, 1], [0, 0, 1, 3, 3])


def test_training_without_a_fold_is_refused_with_the_dates_of_the_data():
    message = refusal(trainable(walks(2, 300)).lock)
    assert "no fold has matured" in message
    assert "2010-01-04 to 2011-03-11" in message
