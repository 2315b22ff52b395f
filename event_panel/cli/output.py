"""Results as text for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from event_panel.audits import Audit
from event_panel.core.text import counted, first_few
from event_panel.inference import wording
from event_panel.inference.effects.wording import KINDS, Findings
from event_panel.lock.ledger import lock_entries
from event_panel.lock.published import Folder
from event_panel.lock.records import State
from event_panel.study import Ledger

if TYPE_CHECKING:
    import pandas as pd

    from event_panel.simulation.power import Power

SHOWN_ROWS, SHOWN_FINDINGS = 200, 25
EFFECTS_IN_BRIEF, EFFECTS_IN_FULL = 5, 40
PLANTS = {
    "drift": "over {sessions} that is up after one kind of event, and down after another",
    "cycle": "over {sessions} after signed events, which turns round with the macro cycle",
    "program": "whose sign is set by a random program over the earlier events",
    "macro_program": "whose sign is set by a random program over the earlier events, times the macro cycle",
}


def grid(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return a table as aligned text, with numbers on the right."""
    rows = list(rows)
    columns = []
    for at, name in enumerate(header):
        cells = [name, *(wording.cell(row[at]) for row in rows)]
        justify = str.rjust if any(isinstance(row[at], int | float) for row in rows) else str.ljust
        width = max(map(len, cells))
        columns.append([justify(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def preview(table: pa.Table) -> str:
    columns = [
        [f"{cell:.8g}" if isinstance(cell, float) else cell for cell in column.to_pylist()]
        for column in table[:SHOWN_ROWS].columns
    ]
    more = f"\n... {len(table):,} rows in all. Pipe the output to get them as CSV." * (len(table) > SHOWN_ROWS)
    return grid(table.column_names, zip(*columns, strict=True)) + more


def results(published: Folder, report: Path, asked: int, effects: str = "") -> str:
    scores: dict[str, dict[str, float]] = {}
    for row in published.table("scores").to_pylist():
        if row["fold"] == "all":
            scores.setdefault(row["arm"], {})[row["metric"]] = row["value"]
    metrics = list(next(iter(scores.values())))
    parts = [
        "Out-of-sample scores, over all test windows",
        grid(["arm", *metrics], ([arm, *each.values()] for arm, each in scores.items())),
    ]
    verdicts = published.table("verdicts").to_pylist()
    for row in verdicts:
        reason = f"{wording.reason(row)} {wording.figures(row)}"
        body = textwrap.fill(reason, 100, initial_indent="  ", subsequent_indent="  ")
        parts.append(f"{row['claim']}: {wording.verdict(row)}. {wording.question(row)}\n{body}")
    parts.append(textwrap.fill(f"{wording.looks(verdicts, asked)} {wording.SCOPE}", 100))
    return "\n\n".join(filter(None, [*parts, effects, f"Report: {report}"]))


def effects_in_brief(findings: Findings, most: int = EFFECTS_IN_BRIEF) -> str:
    sentences = [*first_few(findings.sentences(), most), *findings.cautions()]
    return "\n".join([textwrap.fill(f"Effects: {findings.summary()}", 100), *map(_item, sentences)])


def _item(text: str) -> str:
    """The first sentence on a line of its own, so that it can be searched for, and the others below it."""
    first, stop, rest = text.partition(". ")
    return (
        f"  {first}{stop.strip()}\n{textwrap.fill(rest, 100, initial_indent='    ', subsequent_indent='    ')}".rstrip()
    )


def effects_in_full(findings: Findings) -> str:
    tables = {title: findings.grid(kind) for kind, title in KINDS.items()} | {"By model": findings.by_model()}
    more = " `window_effects` has the same for the windows, and `event_returns` has each event's return."
    notes = (
        f"Intervals have a level of {100 * (1 - findings.alpha):g}%, and * marks a finding. The table `effects` has the"
        " horizons' p-values, the cuts, and the reason for each missing test."
        f"{'' if findings.is_of_an_earlier_method else more} {wording.SCOPE}"
    )
    shown = [f"{title}\n{grid(header, cells)}" for title, (header, cells) in tables.items() if cells]
    opening, found = textwrap.fill(findings.definition(), 100), effects_in_brief(findings, EFFECTS_IN_FULL)
    return "\n\n".join([opening, *shown, found, textwrap.fill(notes, 100)])


def ledger(state: State, published: list[Folder]) -> str:
    lines = [repr(Ledger(state.entries)), *(each["detail"] for each in state.pending if "results" in each)]
    through = {each["lock"][:16]: each["through"] for each in lock_entries(state.entries)}
    if published:
        lines += ["", "Results, the oldest first:"]
    for each in published:
        place = each.page if each.kind == "report" else f"the {each.kind} are in {each.path}"
        lines.append(f"  lock {each.lock}, data through {through[each.lock]}: {place}")
    return "\n".join(lines)


def exploration(trials: "pd.DataFrame") -> str:
    means = trials.groupby(["arm", "params", "fitted_with"], sort=False).agg(
        loss=("validation_loss", "mean"), chosen=("selected", "any")
    )
    notes = {"every seed": "", "first seed": "dropped after one seed", "no seed": "dropped unfitted"}
    rows = (
        [arm, wording.params(params), loss, "selected" if chosen else notes[fitted_with]]
        for (arm, params, fitted_with), loss, chosen in means.itertuples()
    )
    return (
        f"Validation log loss, on labels that end before {trials['fold'].iloc[0]}. Nothing was locked or tested.\n\n"
        + grid(["arm", "settings", "validation_loss", ""], rows)
    )


def audits(found: dict[str, Audit]) -> str:
    parts = []
    for name, audit in found.items():
        count = len(audit.findings)
        lines = [f"{name}: {count or 'no'} finding{'s' * (count != 1)}. {audit.summary}"]
        for detail, asset, date in audit.findings[:SHOWN_FINDINGS]:
            lines.append("  " + " ".join(filter(None, (asset, date, detail))))
        if count > SHOWN_FINDINGS:
            lines.append(f"  ... the table `findings` has all {count:,}")
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def rates(table: "pd.DataFrame") -> str:
    sizes = [f"{row.effect:g} {row.unit}" if row.effect else "" for row in table.itertuples()]
    shown = table.assign(effect=sizes).drop(columns="unit")
    lines = [grid(list(shown), shown.astype(object).to_numpy().tolist())]
    for (claim, world, unit), rows in table[table["measure"] == "power"].groupby(["claim", "world", "unit"]):
        if len(rows) > 1 and (found := rows[rows["rate"] >= 0.8]["effect"].tolist()):
            least = f"{min(found):g} {unit}"
            lines.append(f"{claim} in {world} worlds: the smallest of these found 80% of the time is {least}.")
    return "\n".join(lines)


def power(rows: "Iterable[Power]", horizon: int, rate: float | None) -> Iterator[str]:
    """A line at a time, as each size takes a while. `rate` is None where the samples' days have the events."""
    claim = None
    for row in rows:
        if row.claim != claim:
            claim = row.claim
            yield f"{claim}: a drift {PLANTS[row.shape].format(sessions=counted(horizon, 'session'))}"
        if row.obstacle:
            yield f"  No drift could be found. {row.obstacle}"
        else:
            yield f"  {row.drift_bp:6g} bp: found in {row.found} of {counted(row.draws, 'draw')}"
    added = f"invented events, with {rate:g} triggers an asset a year," if rate else "an invented event at each sample"
    yield "\n" + textwrap.fill(
        f"Each draw adds {added} to the study's own. Returns in the test windows are "
        "drawn from the years before, so no test outcome was used and nothing was locked. Arms are fitted with the "
        "first seed and the first point of the grid. An effect of another shape or rate may be found less often.",
        100,
    )


def size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"


def sizes(home: Path, by_folder: dict[str, int]) -> str:
    rows = [*by_folder.items(), ("total", sum(by_folder.values()))]
    return "\n".join([str(home), *(f"  {name:<10}{size(count):>12}" for name, count in rows)])
