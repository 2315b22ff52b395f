"""The words for effects, shared by the terminal, Dagster and the report."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from event_panel.core.text import counted, first_few
from event_panel.inference.effects.diagnostics import ONE_DAY
from event_panel.inference.effects.measuring import NOT_A_MEMBER
from event_panel.recipe import Recipe

Row = Mapping[str, Any]  # of `effects` or `window_effects`. Those of earlier methods lack what is read with `get`
Grid = tuple[list[str], list[list[Any]]]  # a table's header and cells
KINDS = {
    "reaction": "Reactions: these windows start before the event could be traded on, so they predict nothing",
    "drift": "Drifts: returns after the first close that sees the event",
}


def _definition(recipe: Recipe) -> str:
    spec = recipe.effects
    ticker = spec.benchmark or recipe.label.benchmark
    market = f"the return of {ticker}" if ticker else "the mean return of the day's other members"
    fitted = f"estimated over days {spec.estimation[0]} to {spec.estimation[1]}"
    normal = {
        "panel": "the mean return of the day's other members",
        "benchmark": market,
        "factors": f"the risk-free rate and each factor's return times the asset's loading on it, {fitted}",
    }.get(spec.against[0], f"its beta times {market}, with beta {fitted}")
    text = (
        "An effect is the abnormal return in basis points (bp), summed over some sessions and averaged over events."
        " Days count from the event's own session, day 0, and a horizon from the first close that sees the event."
        f" An asset's abnormal return is its own less {normal}."
    )
    text += " Unlike the textbook CAR, the effect is corrected for any bid-ask bounce"
    text += ", and has no intercept subtracted." if spec.against[0] in ("market_model", "factors") else "."
    if recipe.macro:
        text += " For a macro event it is the panel's mean return less its average over all days."
    return text


def is_found(q_value: float | None, alpha: float) -> bool:
    return q_value is not None and q_value <= alpha


def is_confirmed(row: Row, alpha: float) -> bool:
    """Whether a level differs from the rest. A pair must do so the same way as when it was chosen."""
    is_turned = row["cut"] == "after" and (row["chosen_bp"] or 0) * (row["difference_bp"] or 0) <= 0
    return is_found(row.get("difference_q"), alpha) and not is_turned


def is_like_other_days(row: Row) -> bool:
    """Whether what the same assets gave on other days is over half of a tested effect, or lies in its interval."""
    usual = row["other_days_bp"]
    return bool(usual / row["mean_bp"] > 0.5 or row["low_bp"] <= usual <= row["high_bp"])


def found_tests(row: Row, alpha: float) -> set[tuple[object, ...]]:
    """What a row finds, of its effect and its difference, each with its sign."""
    place = event_name(row), span(row), row["cut"], row["level"]
    passes = {"mean_bp": is_found(row.get("q_value"), alpha), "difference_bp": is_confirmed(row, alpha)}
    return {(*place, column, row[column] > 0) for column in passes if passes[column]}


def kind(row: Row) -> str:
    return str(row.get("kind", "drift"))


def event_name(row: Row) -> str:
    return f"macro: {row['event']}" if row["scope"] == "macro" else str(row["event"])


def span(row: Row) -> str:
    if "horizon" in row:
        return counted(row["horizon"], "session")
    return f"day {row['day_to']}" if row["day_from"] == row["day_to"] else f"days {row['day_from']} to {row['day_to']}"


def title(row: Row) -> str:
    return f"{event_name(row)}, {'over ' * ('horizon' in row)}{span(row)}"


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


class Findings:
    """What the tables of one event study say."""

    def __init__(self, tables: Mapping[str, pa.Table], recipe: Recipe) -> None:
        self.recipe, self.alpha = recipe, recipe.inference.alpha
        self.windows = tables["window_effects"].to_pylist() if "window_effects" in tables else []  # of every model
        first = [row for row in self.windows if row["against"] == recipe.effects.against[0]]
        self.rows: list[Row] = first + tables["effects"].to_pylist()
        self.whole = [row for row in self.rows if row["cut"] == "all"]
        self.primary = next((row for row in self.whole if row.get("is_primary")), None)
        self.is_exploratory = any(row.get("exploratory") for row in self.rows)
        self.is_of_an_earlier_method = "window_effects" not in tables

    def definition(self) -> str:
        if self.is_of_an_earlier_method:
            return (
                "An effect is the abnormal return in basis points (bp) after the first close that sees an event. An"
                " earlier release measured these, by a method that has since been corrected. To measure them again,"
                " run `event-panel lock RECIPE --amend` and then `event-panel effects RECIPE`."
            )
        return _definition(self.recipe)

    def families(self) -> Iterator[tuple[str, set[str], set[str]]]:
        """For each family of tests that has any: its name, the events with a finding, and all that were tested."""
        others = [row for row in self.whole if row is not self.primary and row["p_value"] is not None]
        for name in KINDS:
            if tested := [row for row in others if kind(row) == name]:
                found = [row for row in tested if is_found(row["q_value"], self.alpha)]
                yield name, set(map(event_name, found)), set(map(event_name, tested))
        if tested := [row for row in self.rows if row["difference_p"] is not None]:
            found = [row for row in tested if is_confirmed(row, self.alpha)]
            yield "difference", set(map(event_name, found)), set(map(event_name, tested))

    def headline(self) -> str:
        """What was found, in a few words."""
        found = [f"a {name} for {counted(len(events), 'event type')}" for name, events, _ in self.families() if events]
        primary = f"The primary effect was {self.primary_verdict()}. " if self.primary else ""
        if not found:
            return (
                f"{primary}No {'other ' * bool(primary)}effect {'was found' if any(self.families()) else 'was tested'}."
            )
        opening = ("Other findings" if primary else "Found") + " (exploratory)" * self.is_exploratory
        return f"{primary}{opening}: {', '.join(found)}."

    def summary(self) -> str:
        if not self.whole:
            return "The study has no events to measure."
        sentences = [f"Returns through {self.whole[0]['through']}."]
        if families := sorted(self.families(), key=lambda family: not family[1]):
            named = {"difference": "difference by era, macro state, attribute or earlier event"}
            counts = "; ".join(
                f"a {named.get(name, name)} for {len(found) or 'none'} of {counted(len(tested), 'event type')} tested"
                for name, found, tested in families
            )
            opening = "Apart from the primary effect, at" if self.primary else "At"
            rate = f"{100 * self.alpha:g}%{'' if self.is_of_an_earlier_method else ' for each kind'}"
            sentences.append(f"{opening} a false-discovery rate of {rate}, the tests find {counts}.")
        measured = {event_name(row) for row in self.whole if row["mean_bp"] is not None}
        if untested := measured - {event_name(row) for row in self.whole if row["p_value"] is not None}:
            sentences.append(f"Too rare or too bunched in time to test: {counted(len(untested), 'type')}.")
        if self.is_exploratory:
            sentences.append(
                "What is marked exploratory rests on settings or a method that were not fixed before results were"
                " seen, which no p-value allows for."
            )
        return " ".join(sentences)

    def sentences(self) -> list[str]:
        """The primary effect, and each event type's clearest reaction, drift, and difference in each cut."""
        effects = [row for row in self.whole if is_found(row["q_value"], self.alpha) and row is not self.primary]
        differences = [row for row in self.rows if is_confirmed(row, self.alpha)]
        sentences: dict[tuple[str, ...], str] = {}
        for row in sorted(effects, key=lambda row: (kind(row) == "reaction", row["p_value"])):
            sentences.setdefault((event_name(row), kind(row)), self.effect(row))
        for row in sorted(differences, key=lambda row: (row["difference_q"], -row["difference_bp"])):
            key = event_name(row), kind(row), row["cut"], row["level"] if row["cut"] == "after" else ""
            sentences.setdefault(key, " ".join([self._difference(row), *self._beside(row)]))
        primary = [f"Primary effect, {self.primary_verdict()}. {self.effect(self.primary)}"] if self.primary else []
        return [*primary, *sentences.values()]

    def primary_verdict(self) -> str:
        assert self.primary is not None
        verdict = "found" if is_found(self.primary["q_value"], self.alpha) else "not found"
        return ("not tested" if self.primary["p_value"] is None else verdict) + mark(self.primary)

    def effect(self, row: Row) -> str:
        """An effect, with what a reader needs in order to judge it."""
        if row["mean_bp"] is None:
            return f"{title(row)}: {row['reason']}."
        chance = _chance("p" if row is self.primary else "q", row["q_value"]) if row["q_value"] is not None else None
        text = f"{title(row)}: {with_interval(row)} bp, from {counted(row['events'], 'event')}"
        sentences = [f"{text}; {chance or row['reason']}{mark(row)}.", *self._beside(row)]
        if row is self.primary and self.recipe.effects.primary:
            sentences.append(self.recipe.effects.primary.note or "")
        return " ".join(filter(None, sentences))

    def cautions(self) -> list[str]:
        """The event types of which nothing was measured, and the other means that one day decides."""
        measured = {event_name(row) for row in self.whole if row["mean_bp"] is not None}
        lines: dict[str, str] = {}
        for row in self.whole:
            if (name := event_name(row)) not in measured:
                remedy = " To measure those, set effects.members_only: false." * (NOT_A_MEMBER in row["reason"])
                lines.setdefault(name, f"{title(row)}: {row['reason']}.{remedy}")
            elif (row.get("decided_by") or "").startswith(ONE_DAY) and not is_found(row["q_value"], self.alpha):
                lines.setdefault(name, f"{title(row)}: {with_interval(row)} bp. {_decided(row)}")
        return first_few(list(lines.values()), 10)

    def grid(self, of_kind: str, cell: Callable[[Row], str] = with_interval) -> Grid:
        """Each event type's most events in any span, and its effect over each. * marks a finding."""
        rows = [row for row in self.whole if kind(row) == of_kind]
        spans = list(dict.fromkeys(span(row) for row in sorted(rows, key=lambda row: "horizon" in row)))
        cells: dict[str, list[Any]] = {}
        for row in rows:
            line = cells.setdefault(event_name(row), [event_name(row), 0, *[""] * len(spans)])
            star = f" *{mark(row)}" if is_found(row["q_value"], self.alpha) else ""
            line[1], line[2 + spans.index(span(row))] = max(line[1], row["events"]), cell(row) + star
        return ["event", "events", *spans], list(cells.values())

    def by_model(self, cell: Callable[[Row], str] = with_interval) -> Grid:
        """Each asset event's effect over each window under every model. It is empty with one model."""
        cells: dict[tuple[str, str], list[Any]] = {}
        for row in self.windows if len(self.recipe.effects.against) > 1 else ():
            if (row["cut"], row["scope"]) == ("all", "asset"):
                cells.setdefault((row["event"], span(row)), [row["event"], span(row), kind(row)]).append(cell(row))
        return ["event", "window", "kind", *self.recipe.effects.against], list(cells.values())

    def _beside(self, row: Row) -> Iterator[str]:
        if kind(row) == "reaction":
            yield "This is a reaction: its window starts before the news could be traded on."
        if row.get("median_bp") is not None:
            mean, median = basis_points(row["car_bp"]), basis_points(row["median_bp"])
            if row["event"] in self.recipe.effects.contrasts:
                yield f"The two sides' CARs differ by {mean} bp in the mean and by {median} bp in the median."
            else:
                yield f"The CAR has a mean of {mean} and a median of {median} bp."
            yield f"Left out: {row['left_out_why'] or 'none'}."
        if (usual := row.get("other_days_bp")) is not None:
            is_doubtful = is_found(row["q_value"], self.alpha) and is_like_other_days(row)
            doubt = ", so the choice of assets may explain it" * is_doubtful
            yield f"On other days the same assets give {basis_points(usual)} bp over as many sessions{doubt}."
        if row.get("decided_by"):
            yield _decided(row)

    def _difference(self, row: Row) -> str:
        level, cut, own = row["level"], row["cut"], basis_points(row["mean_bp"])
        rest = basis_points(row["mean_bp"] - row["difference_bp"])
        apart = "without it" if self.is_of_an_earlier_method else "from the two events apart"
        text = {
            "era": f"in the era {level}, against {rest} bp at other times",
            "macro": f"when the macro state is {level}, against {rest} bp in other states",
            "after": f"soon after {level}, against {rest} bp {apart}, in the later returns alone",
        }.get(cut, f"where {cut} is {level}, against {rest} bp elsewhere")
        chance = f"from {counted(row['events'], 'event')}; {_chance('q', row['difference_q'])}{mark(row)}."
        return f"{title(row)}: {own} bp {text}, {chance}"


def _decided(row: Row) -> str:
    return f"Of that mean, {basis_points(row['decided_bp'])} bp come from {row['decided_by']} alone."


def mark(row: Row) -> str:
    return " (exploratory)" if row.get("exploratory") else ""


def _chance(name: str, value: float) -> str:
    return f"{name} < 0.001" if value < 0.001 else f"{name} = {value:.3f}"
