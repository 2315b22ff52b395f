"""The words for effects, shared by the terminal, Dagster and the report. Each function takes rows of `effects`."""

from collections.abc import Mapping, Sequence
from typing import Any

from event_panel.core.text import counted
from event_panel.dataset.returns import BETA_WINDOW
from event_panel.recipe import Recipe

Row = Mapping[str, Any]


def definition(recipe: Recipe) -> str:
    spec = recipe.effects
    ticker = None if spec.against == "panel" else spec.benchmark or recipe.label.benchmark
    market = f"that of {ticker}" if ticker else "the mean of the day's other members"
    if spec.against == "beta":
        market = f"its {BETA_WINDOW}-session beta times {market}"
    text = (
        "An effect is the abnormal return in basis points (bp), summed over the sessions after the first close that"
        f" sees the event, and averaged over events. An asset's abnormal return is its own less {market}."
    )
    if recipe.macro:
        text += " For a macro event it is the panel's mean return less its average over all days."
    return text


def is_found(q_value: float | None, alpha: float) -> bool:
    return q_value is not None and q_value <= alpha


def is_confirmed(row: Row, alpha: float) -> bool:
    """Whether a level differs from the rest. A pair must do so the same way as when it was chosen."""
    is_turned = row["cut"] == "after" and (row["chosen_bp"] or 0) * (row["difference_bp"] or 0) <= 0
    return is_found(row["difference_q"], alpha) and not is_turned


def basis_points(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{round(value):+,}" if round(value) else "0"


def with_interval(row: Row) -> str:
    if row["mean_bp"] is None:
        return "n/a"
    if row["low_bp"] is None:
        return f"{basis_points(row['mean_bp'])} (no test)"
    return f"{basis_points(row['mean_bp'])} ({basis_points(row['low_bp'])} to {basis_points(row['high_bp'])})"


def event_name(row: Row) -> str:
    return f"macro: {row['event']}" if row["scope"] == "macro" else str(row["event"])


def overview(rows: Sequence[Row], alpha: float) -> tuple[list[str], list[list[Any]]]:
    """A table's header and cells: each event type's count at the shortest horizon, and its effect at each."""
    whole = [row for row in rows if row["cut"] == "all"]
    cells: dict[str, list[Any]] = {}
    for row in whole:
        mark = " *" if is_found(row["q_value"], alpha) else ""
        cells.setdefault(event_name(row), [event_name(row), row["events"]]).append(with_interval(row) + mark)
    horizons = dict.fromkeys(counted(row["horizon"], "session") for row in whole)
    return ["event", "events", *horizons], list(cells.values())


def summary(rows: Sequence[Row], alpha: float) -> str:
    whole = [row for row in rows if row["cut"] == "all"]
    if not whole:
        return "The study has no events to measure."
    tested = {event_name(row) for row in whole if row["p_value"] is not None}
    found = {event_name(row) for row in whole if is_found(row["q_value"], alpha)}
    untested = len(set(map(event_name, whole)) - tested)
    text = f"Returns through {whole[0]['through']}."
    if tested:
        text += (
            f" An effect was found for {len(found) or 'none'} of {counted(len(tested), 'event type')} tested, at a"
            f" false-discovery rate of {100 * alpha:g}% over all the tests."
        )
    if untested:
        text += f" Too rare or too bunched in time to test: {counted(untested, 'type')}."
    return text


def findings(rows: Sequence[Row], alpha: float) -> list[str]:
    """A sentence for each event type's clearest effect, and for its clearest difference in each cut."""
    effects = [row for row in rows if row["cut"] == "all" and is_found(row["q_value"], alpha)]
    differences = [row for row in rows if is_confirmed(row, alpha)]
    sentences: dict[tuple[str, ...], str] = {}
    for row in sorted(effects, key=lambda row: row["p_value"]):
        text = f"{_opening(row)} {with_interval(row)} bp, from {counted(row['events'], 'event')}"
        sentences.setdefault((event_name(row),), f"{text}; {_q(row['q_value'])}.")
    for row in sorted(differences, key=lambda row: (row["difference_q"], -row["difference_bp"])):
        key = event_name(row), row["cut"], row["level"] if row["cut"] == "after" else ""
        sentences.setdefault(key, _difference(row))
    return list(sentences.values())


def _opening(row: Row) -> str:
    return f"{event_name(row)}, over {counted(row['horizon'], 'session')}:"


def _difference(row: Row) -> str:
    level, cut = row["level"], row["cut"]
    where = {
        "era": (f"in the era {level}", "at other times"),
        "macro": (f"when the macro state is {level}", "in other states"),
        "after": (f"soon after {level}", "without it, in the later returns alone"),
    }.get(cut, (f"where {cut} is {level}", "elsewhere"))
    own, rest = basis_points(row["mean_bp"]), basis_points(row["mean_bp"] - row["difference_bp"])
    return f"{_opening(row)} {own} bp {where[0]}, against {rest} bp {where[1]}; {_q(row['difference_q'])}."


def _q(value: float) -> str:
    return "q < 0.001" if value < 0.001 else f"q = {value:.3f}"
