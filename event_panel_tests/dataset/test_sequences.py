import hashlib
import struct
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from event_panel.dataset.sequences import broken_invariants, combine, make_events, sequence_hash
from event_panel_tests.support import trainable

NOON, END = np.datetime64("2020-01-02T12:00", "us"), np.datetime64("2021-01-01", "us")


def test_ties_have_one_order_and_one_hash():
    events = [make_events(["b"], [NOON], [1.0]), make_events(["a"], [NOON]), make_events(["z"], [NOON], macro=True)]
    merged = [combine(combine(first, second), third) for first, second, third in permutations(events)]
    assert {tuple(each.event) for each in merged} == {("z", "a", "b")}
    assert len(set(map(sequence_hash, merged))) == 1


def test_the_hash_is_the_documented_form_whatever_the_types():
    def record(seconds, name, value):
        return struct.pack("<q", seconds * 10**6) + hashlib.sha256(f"asset:{name}".encode()).digest()[:8] + value

    by_hand = record(1577966400, "a", struct.pack("<f", 0.3)) + record(1609459200, "b", bytes.fromhex("0000c07f"))
    hashes = {
        sequence_hash(make_events(pd.Series(["a", "b"], dtype=kind), np.array([NOON, END], unit), [value, np.nan]))
        for kind in ("str", "category", object)
        for unit in ("M8[us]", "M8[ns]")
        for value in (0.3, 0.1 + 0.2)
    }
    assert (
        hashes
        == {hashlib.sha256(by_hand).hexdigest()}
        == {"0e710b21a879f8d84a49176b56bd11e4a3b23b3d93fab53fb91de7bc31f1c1b1"}
    )


def test_each_invariant_can_fail():
    macro = make_events(["m"], [NOON], macro=True)
    sequence = combine(make_events(["a"], [NOON + 5]), macro)
    assert broken_invariants(sequence, macro, END) == {}
    assert [*broken_invariants(replace(sequence, known_at=sequence.known_at - [0, 9]), macro, END)] == ["time_order"]
    assert [*broken_invariants(sequence.take([1]), macro, END)] == ["same_macro"]
    assert [*broken_invariants(combine(make_events(["a"], [END + 1]), macro), macro, END)] == ["no_retroactive"]


def test_every_asset_has_the_same_macro_events_in_time_order():
    groups = [rows for _, rows in trainable().sequences.groupby("asset")]
    macro = {tuple(rows[rows["scope"] == "macro"][["known_at", "event"]].itertuples(index=False)) for rows in groups}
    assert len(macro) == 1
    assert (pd.Timestamp("2008-12-16 19:15Z"), "rate_cut") in macro.pop()
    assert all(
        rows["known_at"].is_monotonic_increasing and rows["position"].tolist() == [*range(len(rows))] for rows in groups
    )
