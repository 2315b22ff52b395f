import functools
import runpy
import sys
import threading
from pathlib import Path

import bottleneck as bn
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from event_panel import register_function
from event_panel.core.fingerprint import Fingerprint, fingerprint
from event_panel.dataset.events.functions import FUNCTIONS
from event_panel_tests.support import study, walks

HELPED = """
import functools
import numpy as np
SCALE = 2
@functools.cache
def weight(window):
    return window * SCALE
def f(values, window):
    return np.sqrt(values) * weight(window)
"""
NESTED_MEMOS = """
inner, outer = {}, {}
def square(x):
    return inner.setdefault(x, x * x)
def f(x):
    if x not in outer:
        outer[x] = square(x) + 1
    return outer[x]
"""
MEMO_AND_SETTINGS = """
settings, memo = {}, {}
def f(x):
    if x not in memo:
        memo[x] = x * settings.get("scale", 1)
    return memo[x]
"""


def loaded(text, name="mine.py"):
    Path(name).write_text(text)
    names = {"__name__": "mine"}
    exec(compile(text, str(Path(name).absolute()), "exec"), names)
    return names


@pytest.mark.parametrize(
    ("first", "second", "window"), [(np.log, np.log1p, False), (bn.move_min, bn.move_max, True)], ids=["log", "move"]
)
def test_another_function_under_one_name_gives_its_own_events(monkeypatch, first, second, window):
    monkeypatch.setitem(FUNCTIONS, "f", FUNCTIONS["lag"])  # so that it is removed afterwards
    made = study(
        walks(1, 60), events={"e": {"when": "ret(close) > 0", "value": "f(close, 3)" if window else "f(close)"}}
    )
    values = []
    for function in (first, second):
        register_function("f", function, window=window)
        values.append(made.sequences["value"].dropna())
    assert len(values[0]) > 5
    assert (values[0] < values[1]).all()


@pytest.mark.parametrize(
    ("old", "new"), [("SCALE = 2", "SCALE = 3"), ("window * SCALE", "window + SCALE"), ("np.sqrt", "np.cbrt")]
)
def test_code_constants_and_cached_helpers_count(old, new):
    assert fingerprint(loaded(HELPED)["f"]) != fingerprint(loaded(HELPED.replace(old, new), "other.py")["f"])


def test_comments_spacing_and_the_file_do_not_count():
    moved = "\n\n# a note" + HELPED.replace("* SCALE", "*  (SCALE)  # why")
    assert fingerprint(loaded(HELPED)["f"]) == fingerprint(loaded(moved, "other.py")["f"])


def test_it_is_the_same_under_every_python():
    """It is made of source text and names, so the constant holds for each minor version."""
    assert fingerprint(loaded(HELPED)["f"])[:16] == "8aec5b1e40fb0346"


def test_a_helper_redefined_after_registering_counts_and_a_filled_memo_does_not():
    names = loaded("memo = {}\nscale = [2]\ndef f(x):\n    return memo.setdefault(x, x * scale[0])\n")
    kept = Fingerprint(names["f"], sample=lambda: names["f"](2))
    before = str(kept)
    names["f"](1)
    assert str(kept) == before
    names["scale"][0] = 3
    assert str(kept) != before


def registered(text):
    """The names of some code, and the fingerprint of its `f` before that has run."""
    names = loaded(text)
    return names, Fingerprint(names["f"], sample=lambda: names["f"](2))


def test_two_nested_memos_do_not_count():
    names, kept = registered(NESTED_MEMOS)
    before = str(kept)
    for x in (1, 2, 3):  # the sample's own argument among them, for which the outer memo hides the inner
        names["f"](x)
        assert str(kept) == before
    assert (names["inner"], names["outer"]) == ({1: 1, 2: 4, 3: 9}, {1: 2, 2: 5, 3: 10})


@pytest.mark.parametrize("used", [1, 2], ids=["another argument", "the sample's argument"])
def test_settings_filled_after_registering_count_and_the_memo_beside_them_does_not(used):
    names, kept = registered(MEMO_AND_SETTINGS)
    found = {str(kept)}
    for scale in (3, 4):
        names["settings"]["scale"] = scale
        names["memo"].clear()
        before = str(kept)
        names["f"](used)
        assert str(kept) == before
        assert (names["settings"], names["memo"]) == ({"scale": scale}, {used: used * scale})
        found.add(before)
    assert len(found) == 3


def test_a_default_that_the_function_sets_does_not_count_until_the_user_overrides_it():
    names, kept = registered("settings = {}\ndef f(x):\n    return x * settings.setdefault('scale', 2)\n")
    before = str(kept)
    names["f"](1)
    assert str(kept) == before
    found = {before}
    for scale in (3, 4):
        names["settings"]["scale"] = scale
        found.add(str(kept))
        assert names["settings"] == {"scale": scale}
    assert len(found) == 3


def test_an_overridden_default_counts_even_where_a_memo_hides_it():
    names, kept = registered(MEMO_AND_SETTINGS.replace(".get(", ".setdefault("))
    before = str(kept)
    names["f"](2)
    assert str(kept) == before
    names["settings"]["scale"] = 3
    assert str(kept) != before  # the memo still holds the default's result
    names["memo"].clear()
    overridden = str(kept)
    names["f"](2)
    assert str(kept) == overridden != before


def test_a_file_edited_after_it_was_loaded_is_not_taken_for_what_runs():
    old, edited = loaded(HELPED)["f"], HELPED.replace("np.sqrt", "np.cbrt")
    new = loaded(edited)["f"]
    assert fingerprint(old) != fingerprint(new)


def test_two_lambdas_on_one_line_differ():
    first, second = loaded("pair = lambda x: x + 1, lambda x: x - 1")["pair"]
    assert fingerprint(first) != fingerprint(second)


def test_a_global_that_shares_an_attributes_name_or_cannot_be_pickled_does_no_harm():
    names = loaded("def f(x):\n    with guard:\n        return x.mean()\n")
    function = names["f"]
    function.__globals__["guard"] = threading.Lock()
    before = fingerprint(function)
    function.__globals__["mean"] = np.array([object(), {1: 2}])
    assert fingerprint(function) == before


def test_helpers_in_the_researchers_other_modules_count(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("main.py").write_text("def f(x):\n    from aids import g\n    return g(x)\n")
    found = set()
    for factor in (2, 30):
        Path("aids.py").write_text(f"def g(x):\n    return x * {factor}\n")
        found.add(fingerprint(runpy.run_path("main.py")["f"]))
        del sys.modules["aids"]
    assert len(found) == 2


def test_settings_of_estimators_partials_and_own_classes_count():
    def own(width):
        return loaded(f"class Net:\n    width = {width}\n    def __init__(self):\n        super().__init__()\n")["Net"]

    for make in (lambda n: LogisticRegression(C=n), lambda n: functools.partial(np.round, decimals=n), own):
        assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))
