"""These shapes of effect were written after the method was frozen and without sight of it.

They must not be used to tune it.
"""

import numpy as np

from event_panel.simulation.programs import A, B, C, D, E, Past, Program, Step

TRIGGERS_A_YEAR, REPORTS_A_YEAR = 6, 4


def uninterrupted_pair(random, types):
    """The last C followed a B with no D between the two, whatever has come since."""

    def score(past, _):
        then = _at_last(past, C)
        return then.age(B) < then.age(D)

    return _program(random, types, "uninterrupted pair", [Step(A, score, 0, _flat(20))], {B: 8, C: 6, D: 8})


def unanswered_warning(random, types):
    """Some B of the last 60 sessions went ten full sessions without a C to answer it."""

    def score(past, lookback):
        warnings = past.tracks[B].day
        lapsed = warnings[Past(past.tracks, warnings + 11).count(C, 10) == 0]
        return np.searchsorted(lapsed, past.day - 10) > np.searchsorted(lapsed, past.day - lookback)

    return _program(random, types, "unanswered warning", [Step(A, score, 60, _delayed(5, 20))], {B: 6, C: 14})


def range_breakout(random, types):
    """The trigger's value lies outside the range of the three triggers before it."""

    def score(past, _):
        earlier, own = _values(past, A, 3), past.own_value(A)
        return (own > earlier.max(axis=0)) | (own < earlier.min(axis=0))

    return _program(random, types, "range breakout", [Step(A, score, 0, _front_loaded(10))], {})


def year_on_year(random, types):
    """The last quarterly report beat the report of the same quarter a year before."""

    def score(past, _):
        return past.value(B) - past.value(B, 5)

    return _program(random, types, "year on year", [Step(A, score, 0, _flat(40))], {B: REPORTS_A_YEAR}, quarterly=[B])


def run_up_to_report(random, types):
    """A C came in the 20 sessions before the last quarterly report."""

    def score(past, lookback):
        return _at_last(past, B).count(C, lookback) > 0

    steps = [Step(A, score, 20, _humped(30))]
    return _program(random, types, "run-up to report", steps, {B: REPORTS_A_YEAR, C: 9}, quarterly=[B])


def first_mover(random, types):
    """The first C since the last B came ahead of any D since that B."""

    def score(past, _):
        start = _at_last(past, B).day
        return _first_after(past, C, start) < np.minimum(_first_after(past, D, start), past.day)

    return _program(random, types, "first mover", [Step(A, score, 0, _front_loaded(20))], {B: 3, C: 12, D: 9})


def back_and_forth(random, types):
    """The last four events among B and C changed type at least twice."""

    def score(past, _):
        ages = np.array([past.age(code, back) for code in (B, C) for back in (1, 2, 3, 4)])
        is_b = np.argsort(ages, axis=0, kind="stable")[:4] < 4
        return (is_b[1:] != is_b[:-1]).sum(axis=0) >= 2

    return _program(random, types, "back and forth", [Step(A, score, 0, _flat(10))], {B: 8, C: 8})


def overdue(random, types):
    """The wait since the last B is already longer than the wait between the last two."""

    def score(past, _):
        return past.age(B) > past.age(B, 2) - past.age(B)

    return _program(random, types, "overdue", [Step(A, score, 0, _humped(15))], {B: 7})


def loudest_news(random, types):
    """The largest in size of the last four B values was positive."""

    def score(past, _):
        values = _values(past, B, 4)
        return values.max(axis=0) + values.min(axis=0)

    return _program(random, types, "loudest news", [Step(A, score, 0, _delayed(3, 15))], {B: 10}, clustered=[B])


def tone_crossover(random, types):
    """With no trigger, the drift is up while the last two B values average more than the four before them."""

    def score(past, _):
        values = _values(past, B, 6)
        return values[:2].mean(axis=0) - values[2:].mean(axis=0)

    return _program(random, types, "tone crossover", [Step(None, score, 0, _flat(30))], {B: 8})


def build_up_and_confirmation(random, types):
    """A pays if two or more B came since the last C, and E pays if its value has the sign of the last D."""

    def build_up(past, _):
        return past.age(B, 2) < past.age(C)

    def confirmation(past, _):
        return past.own_value(E) * past.value(D) > 0

    steps = [Step(A, build_up, 0, _humped(25)), Step(E, confirmation, 0, _front_loaded(8))]
    return _program(random, types, "build-up and confirmation", steps, {B: 12, C: 5, D: 7})


def good_news_then_silence(random, types):
    """The last B value was positive, and no C came in the last 15 sessions."""

    def score(past, lookback):
        return (past.value(B) > 0) & (past.count(C, lookback) == 0)

    return _program(random, types, "good news then silence", [Step(A, score, 15, _flat(5))], {B: 6, C: 4})


def two_good_quarters(random, types):
    """Neither of the last two quarterly reports was a bad miss."""

    def score(past, _):
        return _values(past, B, 2).min(axis=0)

    steps = [Step(A, score, 0, _delayed(10, 40))]
    return _program(random, types, "two good quarters", steps, {B: REPORTS_A_YEAR}, quarterly=[B])


def beat_and_last_word(random, types):
    """A pays if its value beats the last B value, and E pays if the last C came after the last D."""

    def beat(past, _):
        return past.own_value(A) - past.value(B)

    def last_word(past, _):
        return past.age(C) < past.age(D)

    steps = [Step(A, beat, 0, _front_loaded(30)), Step(E, last_word, 0, _flat(15))]
    return _program(random, types, "beat and last word", steps, {B: 8, C: 5, D: 5})


def quickening_pair(random, types):
    """The last wait between B events was the shorter of two, and a C came in the last 90 sessions."""

    def score(past, lookback):
        is_quicker = past.age(B, 2) - past.age(B) < past.age(B, 3) - past.age(B, 2)
        return is_quicker & (past.count(C, lookback) > 0)

    return _program(random, types, "quickening pair", [Step(A, score, 90, _humped(20))], {B: 9, C: 5})


SHAPES = [
    uninterrupted_pair,
    unanswered_warning,
    range_breakout,
    year_on_year,
    run_up_to_report,
    first_mover,
    back_and_forth,
    overdue,
    loudest_news,
    tone_crossover,
    build_up_and_confirmation,
    good_news_then_silence,
    two_good_quarters,
    beat_and_last_word,
    quickening_pair,
]
# Each entry is the `Program.name` of a shape that uses an operator outside those already known.
NEW_OPERATORS = (
    "uninterrupted pair",
    "unanswered warning",
    "range breakout",
    "year on year",
    "run-up to report",
    "first mover",
    "back and forth",
    "overdue",
    "loudest news",
    "tone crossover",
    "build-up and confirmation",
)


def _program(random, types, name, steps, read, quarterly=(), clustered=()):
    """Give the triggers and the types in `read` their rates, and make every other type a distractor."""
    fixed = read | {step.trigger: TRIGGERS_A_YEAR for step in steps if step.trigger is not None}
    rates = [float(fixed.get(code, rate)) for code, rate in enumerate(random.uniform(2, 15, types))]
    distractors = [code for code in range(types) if code not in fixed]
    return Program(name, steps, rates, tuple(quarterly), (*clustered, *distractors[1::3]))


def _at_last(past, code):
    """Return the past as it stood on the day of the last event of a type."""
    return Past(past.tracks, past.day - past.age(code))


def _first_after(past, code, start):
    """Return the day of the first event after each start. It may lie in the future, so callers must cap it."""
    days = past.tracks[code].day
    return np.append(days, np.inf)[np.searchsorted(days, start, side="right")]


def _values(past, code, count):
    """Return the last values of a type, with the newest in the first row."""
    return np.array([past.value(code, back) for back in range(1, count + 1)])


def _flat(sessions):
    return np.ones(sessions)


def _front_loaded(sessions):
    return np.exp(-4 * np.arange(sessions) / sessions)


def _delayed(wait, sessions):
    return (np.arange(sessions) >= wait).astype(float)


def _humped(sessions):
    return np.sin(np.linspace(0, np.pi, sessions + 2)[1:-1])
