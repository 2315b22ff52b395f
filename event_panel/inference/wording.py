"""The words for results, shared by the terminal, Dagster and the report."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from event_panel.core.text import counted
from event_panel.recipe import OwnClaim

_CONTROL = "past volatility, returns and outcomes"
LADDER = {
    "events": f"Do events carry information about later returns, beyond {_CONTROL}?",
    "sequence": "Does their order add to that, beyond each type's recency and last value, and its counts and"
    " summed values over many windows?",
    "macro": "Does macro context add to what the Transformer makes of the asset's past and its events?",
}
# Under `control: none`, and for results of format 1.
BARE_LADDER = {
    "events": "Do events forecast later returns better than class frequencies, with nothing else held fixed?",
    "sequence": "Does a network add to a linear reading of the events, by their order or otherwise?",
    "macro": "Does macro context add to what the Transformer makes of the asset's events?",
}
SCOPE = "These are relations between patterns, for research. They make no causal claim and are no forecast of profit."


Row = Mapping[str, Any]  # of the verdicts. Results of format 1 lack the columns that are read with `get`


def own_question(claim: OwnClaim, holds_control: bool) -> str:
    outcome = {"all": "later returns", "move": "whether the price moves", "direction": "the direction of a move"}
    if claim.without:
        held = f"the other events and {_CONTROL}" if holds_control else "the other events"
        return (
            f"Do the events {', '.join(claim.without)} help {claim.arm} forecast {outcome[claim.part]}, beyond {held}?"
        )
    held = f"{_CONTROL} given to both" if holds_control else "nothing held fixed"
    return f"Does {claim.arm} forecast {outcome[claim.part]} better than {claim.against}, with {held}?"


def question(row: Row) -> str:
    return str(row.get("question") or BARE_LADDER[row["claim"]])


def is_primary(row: Row) -> bool:
    return bool(row.get("is_primary", row["claim"] == "macro"))


def verdict(row: Row) -> str:
    text = str(row["verdict"]).replace("_", " ")
    return f"{text} (exploratory)" if row.get("exploratory") else text


def figures(row: Row) -> str:
    """Empty where nothing was measured or learned: a narrow interval would then read as a bound on the effect."""
    if not is_known(row["gain"]) or (row.get("learned_folds") == 0 and row["verdict"] != "supported"):
        return ""
    text = f"Gain over {row['baseline']} {row['gain']:+.4f} nats"
    if is_known(row["p_value"]):
        chance = "p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.3f}"
        if "alpha" in row:
            chance += f", tested at {row['alpha']:.3g}"
        text += f" ({100 * row['level']:.4g}% interval {row['low']:+.4f} to {row['high']:+.4f}; {chance})"
    text += f". By fold: {' '.join(row['fold_signs'])}"
    if row["seeds"] > 1:
        text += f"; by seed {row['seed_low']:+.4f} to {row['seed_high']:+.4f}"
    if is_known(row.get("replication_gain")):
        text += f". Replication in later windows, which do not move the verdict: {row['replication_gain']:+.4f}"
    return f"{text}."


def reason(row: Row) -> str:
    """Why the verdict is what it is, what a supported gain is made of, and which look gave it."""
    # Format 1 went on to state a sensitivity that was not true of a real effect.
    sentences = [re.sub(r"; a true gain of .*", ".", row["reason"])]
    if row["verdict"] == "supported" and row.get("part", "all") == "all":
        share = min(max(row["move_gain"] / row["gain"], 0), 1)
        sentences.append(f"{share:.0%} of it is about whether the price moves, and {1 - share:.0%} about which way.")
    if earlier := row.get("earlier_verdict"):
        sentences.append(f'An earlier release\'s method gave the verdict "{earlier.replace("_", " ")}", which stands.')
    if row.get("look") and row["looks"] > 1:
        sentences.append(f"That was look {row['look']} of {row['looks']}.")
    return " ".join(sentences)


def looks(rows: Sequence[Row], asked: int) -> str:
    """What the verdicts allow for, as a footnote to all of them. `asked` counts the ledger's looks."""
    if "alpha" not in rows[0]:
        times = "once" if asked <= 1 else f"{asked} times"
        return f"The three claims have been tested {times}, and the p-values are corrected for neither count."
    primary = next(row["claim"] for row in rows if row["is_primary"])
    sentences = [f"The primary claim is {primary}, and the others are corrected as a family."]
    if rows[0]["looks"] > 1:
        sentences.append(
            f"Alpha is spent over {rows[0]['looks']} looks, up to the test samples before {rows[0]['final_look']}."
        )
    else:
        sentences.append(f"The one look takes in the test samples before {rows[0]['final_look']}.")
    if any(row["exploratory"] and not row.get("earlier_verdict") for row in rows):
        sentences.append("The study was locked or amended after results were seen, which no p-value allows for.")
        sentences.append(f"Its ledger records {counted(asked, 'look')} in all.")
    sentences.append("How large an effect could have been missed is measured by: event-panel power RECIPE.")
    return " ".join(sentences)


def params(text: str) -> str:
    return ", ".join(f"{name}={value}" for name, value in json.loads(text).items())


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if is_known(value) else "n/a"
    return "n/a" if value is None else str(value)


def is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)
