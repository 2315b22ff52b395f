"""The report's section on what the arms learned: their patterns, and the event types that they rely on."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from event_panel.core.text import counted
from event_panel.report.style import COLOURS, figure, labels
from event_panel.report.tables import Contents

MOST_NAMED, MOST_DRAWN = 8, 30


def learned_tables(contents: Contents) -> dict[str, pd.DataFrame]:
    """Results of an earlier method have neither table."""
    stored = contents.results.about["files"] if contents.results else ()
    if "importance.parquet" not in stored:
        return {}
    patterns, importance = contents.table("patterns"), contents.table("importance")
    by_fold = patterns.drop(columns=patterns.filter(like="pooled_").columns)
    return {"patterns": by_fold, "importance": importance[importance["gain"] != 0]}


def learned_sentences(contents: Contents) -> list[str]:
    if not learned_tables(contents):
        return []
    return [*_pattern_sentences(contents), *_reliance_sentences(contents.table("importance"))]


def _pattern_sentences(contents: Contents) -> Iterator[str]:
    recipe, patterns = contents.experiment.recipe, contents.table("patterns")
    if patterns.empty and "patterns" in contents.arms:
        yield "The search for patterns kept none."
    alpha = recipe.inference.alpha
    for words, rows in patterns.sort_values("pooled_q_value", kind="stable").groupby("pattern", sort=False):
        row = rows.iloc[0]
        if not row["pooled_events"]:
            yield f"{words}: chosen in training, and not seen in the test years."
            continue
        detail = f"{counted(row['pooled_events'], 'event')} in {counted(len(rows), 'test window')}"
        if pd.isna(row["pooled_q_value"]):
            detail += ", too few for a test"
        else:
            detail += f"; {1 - alpha:.0%} interval {row['pooled_low_bp']:+.0f} to {row['pooled_high_bp']:+.0f}"
            holds = row["pooled_q_value"] <= alpha and row["pooled_mean_bp"] * rows["chosen_bp"].mean() > 0
            detail += "; confirmed" if holds else "; not confirmed"
        yield f"{words}: {row['pooled_mean_bp']:+.0f} bp in the test years ({detail})."


def _reliance_sentences(importance: pd.DataFrame) -> Iterator[str]:
    unclear = []
    for arm, rows in importance.groupby("arm", sort=False):
        if (clear := rows[rows["low"] > 0]).empty:
            unclear.append(str(arm))
            continue
        named = (f"{row['event']} ({row['gain']:.2g} nats)" for row in clear[:MOST_NAMED].to_dict("records"))
        more = f", and {len(clear) - MOST_NAMED} more" if len(clear) > MOST_NAMED else ""
        yield f"The {arm} arm relies on {', '.join(named)}{more}."
    if unclear:
        yield f"No event type clearly helps {'this arm' if len(unclear) == 1 else 'these arms'}: {', '.join(unclear)}."


def importance_figures(tables: dict[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    """Only the types whose interval lies above 0 are drawn, so an arm that learned nothing has no figure."""
    if "importance" not in tables or (rows := tables["importance"].query("low > 0")).empty:
        return
    rows = rows.nlargest(MOST_DRAWN, "gain").sort_index()
    axes = (drawn := figure(0.9 + 0.2 * len(rows))).subplots()
    colours = [COLOURS[number % len(COLOURS)] for number in pd.factorize(rows["arm"])[0]]
    axes.hlines(range(len(rows)), rows["low"], rows["high"], colours)
    axes.scatter(rows["gain"], range(len(rows)), 18, colours)
    axes.set_yticks(range(len(rows)), labels(rows["arm"] + ": " + rows["event"]), fontsize=8.5)
    axes.set(xlabel="test gain lost (nats)", ylim=(len(rows) - 0.4, -0.6), xlim=(0, None))
    yield "importance", drawn
