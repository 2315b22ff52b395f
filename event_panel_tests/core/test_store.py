from pathlib import Path

import pandas as pd
import pytest

from event_panel import Study
from event_panel.core.files import atomic
from event_panel.core.store import Store
from event_panel.dataset.sequences import make_events
from event_panel_tests.support import RULES, TRAINABLE, cli, refusal, study, trainable, walks


def stored():
    return {file: file.stat().st_mtime_ns for file in Path(".event_panel/store").rglob("*.arrow")}


def written_by(action):
    before = stored()
    action()
    kinds = [file.parent.name for file, time in stored().items() if before.get(file) != time]
    return {
        kind: kinds.count(kind) for kind in ("bars", "asset_events", "sequences", "labels", "outcome") if kind in kinds
    }


def test_a_change_redoes_only_what_it_touches():
    prices = walks(3, 200)
    assert written_by(study(prices, events=RULES).build) == {"bars": 3, "asset_events": 3, "sequences": 3, "labels": 3}
    assert written_by(study(prices, events=RULES).build) == {}
    assert written_by(study(prices, events={"drop": RULES["drop"]}).build) == {"asset_events": 3, "sequences": 3}
    assert written_by(study(prices, events=RULES, label={"horizon": 9, "up": 1, "down": -1}).build) == {"labels": 3}
    prices.loc[5, "close"] += 1
    assert written_by(study(prices, events=RULES).build) == {"bars": 3, "asset_events": 1, "sequences": 1, "labels": 1}


def test_stale_partitions_never_pass_as_current():
    trainable(walks(2)).build()
    changed = trainable(walks(2), label=TRAINABLE["label"] | {"horizon": 10})
    changed.runner.make("labels", ["A0"])
    clean = Study(changed.path, home="elsewhere").runner.dataset
    assert changed.runner.dataset.fold_data("2012-01-01").digest == clean.fold_data("2012-01-01").digest
    assert (changed.samples["end_date"] - changed.samples["date"]).min() >= pd.Timedelta(days=14)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:60] + bytes(8) + b[68:]])
def test_damaged_files_are_made_again(damage):
    made = trainable(walks(2))
    before = made.labels, made.sequences
    for file in stored():
        file.write_bytes(damage(file.read_bytes()))
    pd.testing.assert_frame_equal(Study(made.path).labels, before[0])
    pd.testing.assert_frame_equal(Study(made.path).sequences, before[1])


def test_a_damaged_fit_is_made_again_and_no_other():
    made = trainable(walks(2))
    made.runner.make("results")
    before = made.predictions
    next(Path(".event_panel/store/v2/outcome").iterdir()).write_bytes(b"PAR1")
    assert written_by(lambda: made.runner.output("arms")) == {"outcome": 1}
    next(Path(".event_panel/store/v2/bytes").iterdir()).write_bytes(b"{}")
    assert written_by(lambda: made.runner.output("arms")) == {"outcome": 1}
    pd.testing.assert_frame_equal(made.predictions, before)


def test_a_full_disk_leaves_the_old_file_and_a_clear_message():
    Path("file").write_text("old")

    def write():
        with atomic(Path("file")) as temporary:
            temporary.symlink_to("/dev/full")
            temporary.write_text("new")

    assert "No space left on device" in refusal(write)
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("file", "old")]


def test_an_object_comes_back_whole(tmp_path):
    events, store = (make_events(["b", "a"], ["2020-01-01", "2021-01-01"], [1.5, float("nan")]), Store(tmp_path))
    again = store.get(type(events), store.put(None, events))
    assert (again.event.tolist(), again.known_at.tolist(), again.value[0]) == (
        ["b", "a"],
        events.known_at.tolist(),
        1.5,
    )


def test_many_assets_give_the_same_hashes_under_any_number_of_workers():
    files = {f"p/{name}.csv": rows.drop(columns="asset") for name, rows in walks(45, 60).groupby("asset")}
    path = study({"path": "p"}, files, events=RULES).path
    one, two = (Study(path, home=f"home{count}", workers=count).hashes for count in (1, 2))
    assert one["sequence_hash"].nunique() == 45
    pd.testing.assert_frame_equal(one, two)


def test_pruning_keeps_all_that_a_lock_refers_to():
    trainable(label={"horizon": 3, "up": 0.1, "down": -0.1}).run(validation_only=True)
    made = trainable()
    made.runner.make("results")
    before = [file.parent.name for file in stored()]
    assert "No lock refers to" in cli("store")
    assert "Freed" in cli("store", "--prune")
    after = [file.parent.name for file in stored()]
    pruned = {kind: before.count(kind) - after.count(kind) for kind in ("bars", "sequences", "labels", "outcome")}
    assert pruned == {"bars": 0, "sequences": 0, "labels": 6, "outcome": 4}  # the other labels, and the exploring fits
    assert written_by(lambda: (Study(made.path).runner.output("arms"), Study(made.path).labels)) == {}
